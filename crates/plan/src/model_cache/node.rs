//! A Node's LocalModelNode: the models of every group that the node is in.

use std::collections::BTreeMap;

use salver_api::Kind;
use salver_api::model_node::{ModelNodeSpec, NodeGroup};

use super::{affinity, caches_of, entry, metadata};
use crate::core::live::Node;
use crate::core::{Child, Key, Obstacle, Plan, Result, View};

pub(crate) fn plan(
    key: &Key,
    node: &Node,
    view: &View,
    obstacle: Option<&Obstacle>,
) -> Result<Plan> {
    let mut groups = Vec::new();
    for group in view
        .list(Kind::NodeGroup, "")
        .iter()
        .filter(|group| !group.terminating)
    {
        if affinity::includes(&*group.shared::<NodeGroup>()?, node) {
            groups.push(group.key.name.clone());
        }
    }
    let mut plan = Plan {
        prune: true,
        failure: obstacle.map(|obstacle| obstacle.failure.clone()),
        ..Plan::default()
    };
    // A node that goes down keeps its list, or it would come back to delete its models.
    let is_listed = view
        .get(&Key::new(Kind::ModelNode, "", &key.name))
        .is_some();
    if groups.is_empty() || !(is_listed || node.is_ready()) {
        return Ok(plan);
    }
    let mut models = BTreeMap::new();
    for group in &groups {
        for (key, cache) in caches_of(group, view)? {
            // A node holds one copy, in the first of the cache's groups that it is in.
            if cache
                .spec
                .node_groups
                .iter()
                .find(|name| groups.contains(name))
                == Some(group)
            {
                models.insert(key.clone(), entry(&key, &cache, group));
            }
        }
    }
    let spec = ModelNodeSpec {
        local_models: models.into_values().collect(),
    };
    plan.children
        .push(Child::new(metadata(key, None, &key.name), spec));
    Ok(plan)
}
