//! A parsed document that remembers its lines.
//!
//! A `serde_json::Value` spends over 600 bytes on the smallest mapping, so a file stays in this
//! form, and only the objects that are needed become values, one at a time.

use std::sync::Arc;

use serde_json::{Number, Value};

use crate::field::{Path, Step};

/// A clone shares its content, which is how a YAML alias costs nothing.
#[derive(Clone, Debug)]
pub(super) struct Node {
    /// For a value in a mapping, the line of its key.
    pub line: u64,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Null,
    Bool(bool),
    Number(Number),
    String(Arc<str>),
    /// A plain `<<`, which merges when it is a key.
    Merge,
    List(Arc<[Node]>),
    /// Sorted by key, with no key twice.
    Map(Arc<[Entry]>),
}

pub(super) type Entry = (Arc<str>, Node);

impl Content {
    /// Of several entries with one key, the last wins.
    pub fn map(mut entries: Vec<Entry>) -> Content {
        entries.reverse();
        entries.sort_by(|one, other| one.0.cmp(&other.0));
        entries.dedup_by(|one, other| one.0 == other.0);
        Content::Map(entries.into())
    }

    pub fn scalar(value: Value) -> Content {
        match value {
            Value::Bool(flag) => Content::Bool(flag),
            Value::Number(number) => Content::Number(number),
            Value::String(text) => Content::String(text.into()),
            _ => Content::Null,
        }
    }
}

impl Node {
    pub fn get(&self, key: &str) -> Option<&Node> {
        let Content::Map(entries) = &self.content else {
            return None;
        };
        let index = entries.binary_search_by(|entry| (*entry.0).cmp(key)).ok()?;
        Some(&entries[index].1)
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Bool(flag) => Value::Bool(*flag),
            Content::Number(number) => Value::Number(number.clone()),
            Content::String(text) => (**text).into(),
            Content::Merge => "<<".into(),
            Content::List(items) => items.iter().map(Node::to_value).collect(),
            Content::Map(entries) => entries
                .iter()
                .map(|(key, node)| (&**key, node.to_value()))
                .collect(),
        }
    }

    /// A lower bound on its length as JSON.
    pub fn json_size(&self) -> usize {
        match &self.content {
            Content::String(text) => text.len() + 2,
            Content::List(items) => {
                1 + items.iter().map(|item| item.json_size() + 1).sum::<usize>()
            }
            Content::Map(entries) => {
                let size = |(key, node): &Entry| key.len() + 4 + node.json_size();
                1 + entries.iter().map(size).sum::<usize>()
            }
            _ => 1,
        }
    }

    /// The line of `path`, or of as much of it as exists.
    pub fn line_of(&self, path: &Path) -> u64 {
        let mut node = self;
        for step in path.steps() {
            let child = match (&node.content, step) {
                (Content::List(items), Step::Index(index)) => items.get(*index),
                (_, Step::Key(key)) => node.get(key),
                _ => None,
            };
            let Some(child) = child else { break };
            node = child;
        }
        node.line
    }
}
