//! Parses YAML into a tree that remembers lines.
//!
//! An alias shares its anchor's nodes and is only weighed, so a bomb is refused before any of it is
//! expanded.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError};

use super::node::{Content, Node};
use super::{MAX_ALIAS_BYTES, MAX_ALIAS_NODES, MAX_DEPTH, scalar};

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the nesting is deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("its aliases expand past the limit of {MAX_ALIAS_NODES} nodes or {} MiB of text", MAX_ALIAS_BYTES >> 20)]
    TooLarge,
    #[error("invalid YAML: {0}")]
    Invalid(String),
}

/// What a node amounts to with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Weight {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Weight {
    fn add(&mut self, child: Weight) {
        self.nodes += child.nodes;
        self.bytes += child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

/// A collection whose end has not been read yet.
struct Open {
    line: u64,
    anchor: usize,
    children: Vec<Node>,
    weight: Weight,
}

#[derive(Default)]
struct Builder {
    documents: Vec<Node>,
    open: Vec<Open>,
    anchors: HashMap<usize, (Content, Weight)>,
    aliased: Weight,
}

/// The documents in `text`, or a fault and its line.
pub(super) fn parse(text: &str) -> Result<Vec<Node>, (u64, Fault)> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) =
            event.map_err(|error| (error.marker().line() as u64, scan_fault(&error)))?;
        let line = span.start.line() as u64;
        builder.take(event, line).map_err(|fault| (line, fault))?;
    }
    Ok(builder.documents)
}

fn scan_fault(error: &ScanError) -> Fault {
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Fault::TooDeep,
        _ => Fault::Invalid(error.info()),
    }
}

fn invalid(cause: &str) -> Fault {
    Fault::Invalid(cause.to_owned())
}

impl Builder {
    fn take(&mut self, event: Event<'_>, line: u64) -> Result<(), Fault> {
        match event {
            Event::SequenceStart {
                anchor_id: anchor, ..
            }
            | Event::MappingStart {
                anchor_id: anchor, ..
            } => {
                self.fit(1)?;
                let weight = Weight {
                    nodes: 1,
                    bytes: 0,
                    depth: 1,
                };
                self.open.push(Open {
                    line,
                    anchor,
                    children: Vec::new(),
                    weight,
                });
            }
            Event::SequenceEnd { .. } => self.close(|items| Ok(Content::List(items.into())))?,
            Event::MappingEnd { .. } => self.close(mapping)?,
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let content = match (tag, style) {
                    (Some(tag), _) => {
                        let name = tag.suffix_in_namespace("tag:yaml.org,2002:");
                        Content::scalar(scalar::tagged(&value, name.as_deref()).map_err(invalid)?)
                    }
                    (None, ScalarStyle::Plain { .. }) if value == "<<" => Content::Merge,
                    (None, ScalarStyle::Plain { .. }) => {
                        Content::scalar(scalar::plain(&value).map_err(invalid)?)
                    }
                    (None, _) => Content::String(value.as_ref().into()),
                };
                self.add(
                    line,
                    anchor_id,
                    content,
                    Weight {
                        nodes: 1,
                        bytes: value.len(),
                        depth: 0,
                    },
                );
            }
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(&anchor_id).cloned();
                let (content, weight) =
                    anchored.ok_or_else(|| invalid("an anchor holds an alias of itself"))?;
                self.fit(weight.depth)?;
                self.aliased.add(weight);
                if self.aliased.nodes > MAX_ALIAS_NODES || self.aliased.bytes > MAX_ALIAS_BYTES {
                    return Err(Fault::TooLarge);
                }
                self.add(line, 0, content, weight);
            }
            _ => {}
        }
        Ok(())
    }

    fn fit(&self, depth: usize) -> Result<(), Fault> {
        if self.open.len() + depth > MAX_DEPTH {
            Err(Fault::TooDeep)
        } else {
            Ok(())
        }
    }

    fn close(&mut self, build: fn(Vec<Node>) -> Result<Content, Fault>) -> Result<(), Fault> {
        if let Some(Open {
            line,
            anchor,
            children,
            weight,
        }) = self.open.pop()
        {
            self.add(line, anchor, build(children)?, weight);
        }
        Ok(())
    }

    /// The parser numbers anchors from 1.
    fn add(&mut self, line: u64, anchor: usize, content: Content, weight: Weight) {
        if anchor != 0 {
            self.anchors.insert(anchor, (content.clone(), weight));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.children.push(Node { line, content });
                parent.weight.add(weight);
            }
            None => self.documents.push(Node { line, content }),
        }
    }
}

/// As in kubectl, a later entry replaces an earlier one even when it comes from a merge key.
fn mapping(children: Vec<Node>) -> Result<Content, Fault> {
    let mut entries = Vec::new();
    for [key, value] in children.as_chunks().0 {
        let name = match &key.content {
            Content::String(name) => name.clone(),
            Content::Bool(name) => name.to_string().into(),
            Content::Number(name) => name.to_string().into(),
            Content::Merge => {
                let sources = match &value.content {
                    Content::List(items) => items,
                    _ => std::slice::from_ref(value),
                };
                for source in sources.iter().rev() {
                    let Content::Map(merged) = &source.content else {
                        return Err(invalid("`<<` takes mappings only"));
                    };
                    entries.extend_from_slice(merged);
                }
                continue;
            }
            _ => {
                return Err(invalid(
                    "a key is null, a list or a mapping; a value such as {{ x }} needs quotes",
                ));
            }
        };
        entries.push((
            name,
            Node {
                line: key.line,
                content: value.content.clone(),
            },
        ));
    }
    Ok(Content::map(entries))
}
