//! What nodes must satisfy for every request to end, and to cost a bounded amount. Admission and
//! the router share it.

use std::collections::BTreeMap;

use super::{Node, Nodes, ROOT, RouterType};
use crate::field::{FieldError, Path, nearest};

/// How many nodes a request may be inside at once.
pub const MAX_DEPTH: usize = 64;
/// How many steps one request may run. A few nodes that each name the next twice would otherwise
/// run millions.
pub const MAX_STEPS: usize = 4096;
/// Looking for a misspelling in each of thousands of steps, among thousands of nodes, would be
/// slow.
const MAX_HINTS: usize = 10;

/// Why a router cannot run these nodes.
pub fn faults(nodes: &Nodes) -> Vec<FieldError> {
    let (all, mut faults) = (Path::of("spec.nodes"), Vec::new());
    if !nodes.contains_key(ROOT) {
        faults.push(all.error("needs a node named `root`, at which requests start"));
    }
    for (name, node) in nodes {
        let steps = all.key(name).key("steps");
        for (index, step) in node.steps.iter().enumerate() {
            if !step.node_name.is_empty() && !nodes.contains_key(&step.node_name) {
                let others = nodes
                    .keys()
                    .map(String::as_str)
                    .filter(|_| faults.len() < MAX_HINTS);
                let hint = nearest(&step.node_name, others)
                    .map(|meant| format!("; did you mean `{meant}`?"));
                let message = format!(
                    "there is no node {:?}{}",
                    step.node_name,
                    hint.unwrap_or_default()
                );
                faults.push(steps.index(index).key("nodeName").error(message));
            }
        }
        if node.router_type == RouterType::Splitter {
            faults.extend(weights(node, &steps).err());
        }
    }
    let mut walk = Walk {
        nodes,
        inside: Vec::new(),
        sizes: BTreeMap::new(),
    };
    faults.extend(
        nodes
            .keys()
            .try_for_each(|name| walk.size(name).map(drop))
            .err(),
    );
    faults
}

fn weights(splitter: &Node, steps: &Path) -> Result<(), FieldError> {
    let mut total = 0;
    for (index, step) in splitter.steps.iter().enumerate() {
        match step.weight {
            Some(weight @ 0..=100) => total += weight,
            Some(_) => {
                return Err(steps
                    .index(index)
                    .key("weight")
                    .error("must be from 0 to 100"));
            }
            None => {
                return Err(steps
                    .index(index)
                    .key("weight")
                    .error("is required in a Splitter"));
            }
        }
    }
    if total == 100 {
        Ok(())
    } else {
        Err(steps.error(format!("the weights add up to {total}, and must make 100")))
    }
}

/// The most that a request can do from a node on.
#[derive(Clone, Copy, Default)]
struct Size {
    depth: usize,
    steps: usize,
}

struct Walk<'a> {
    nodes: &'a Nodes,
    inside: Vec<&'a str>,
    sizes: BTreeMap<&'a str, Size>,
}

impl<'a> Walk<'a> {
    fn size(&mut self, name: &'a str) -> Result<Size, FieldError> {
        let Some(node) = self.nodes.get(name) else {
            return Ok(Size::default());
        };
        if let Some(size) = self.sizes.get(name) {
            return Ok(*size);
        }
        let refuse =
            |name: &str, message: String| Err(Path::of("spec.nodes").key(name).error(message));
        let too_deep = |name| refuse(name, format!("nests more than {MAX_DEPTH} nodes deep"));
        if let Some(start) = self.inside.iter().position(|outer| *outer == name) {
            return refuse(
                name,
                format!(
                    "is part of a cycle: {} -> {name}",
                    self.inside[start..].join(" -> ")
                ),
            );
        }
        if self.inside.len() == MAX_DEPTH {
            return too_deep(self.inside[0]);
        }
        self.inside.push(name);
        let mut size = Size { depth: 1, steps: 0 };
        for step in &node.steps {
            let inner = if step.node_name.is_empty() {
                Size::default()
            } else {
                self.size(&step.node_name)?
            };
            size.depth = size.depth.max(inner.depth + 1);
            size.steps = match node.router_type {
                RouterType::Sequence | RouterType::Ensemble => {
                    size.steps.saturating_add(inner.steps + 1)
                }
                RouterType::Splitter | RouterType::Switch => size.steps.max(inner.steps + 1),
            };
        }
        self.inside.pop();
        if size.depth > MAX_DEPTH {
            return too_deep(name);
        }
        if size.steps > MAX_STEPS {
            return refuse(
                name,
                format!(
                    "may run {} steps for one request; the limit is {MAX_STEPS}",
                    size.steps
                ),
            );
        }
        self.sizes.insert(name, size);
        Ok(size)
    }
}
