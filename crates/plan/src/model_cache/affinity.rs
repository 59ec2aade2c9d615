//! Which nodes are in a group: those that the scheduler would let use its volumes.

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use salver_api::model_node::NodeGroup;

use crate::core::live::Node;

pub(super) fn selector(group: &NodeGroup) -> Option<&NodeSelector> {
    group
        .spec
        .persistent_volume_spec
        .node_affinity
        .as_ref()?
        .required
        .as_ref()
}

/// A group with no affinity has no nodes.
pub(super) fn includes(group: &NodeGroup, node: &Node) -> bool {
    selector(group).is_some_and(|selector| {
        selector
            .node_selector_terms
            .iter()
            .any(|term| selects(term, node))
    })
}

fn selects(term: &NodeSelectorTerm, node: &Node) -> bool {
    let label = |key: &str| node.metadata.labels.as_ref()?.get(key);
    let field = |key: &str| {
        node.metadata
            .name
            .as_ref()
            .filter(|_| key == "metadata.name")
    };
    let labels = term
        .match_expressions
        .iter()
        .flatten()
        .map(|rule| holds(rule, label(&rule.key)));
    let fields = term
        .match_fields
        .iter()
        .flatten()
        .map(|rule| holds(rule, field(&rule.key)));
    // An empty term selects nothing.
    labels
        .chain(fields)
        .reduce(|all, one| all && one)
        .unwrap_or(false)
}

fn holds(rule: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = number(value).zip(number(values.first()));
    match rule.operator.as_str() {
        "In" => value.is_some_and(|value| values.contains(value)),
        "NotIn" => value.is_none_or(|value| !values.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn terms_select_as_the_schedulers_do() {
        let node = from_value(json!({"metadata": {"name": "a", "labels": {"gpus": "4"}}})).unwrap();
        let rule =
            |key, operator, value| json!({"key": key, "operator": operator, "values": [value]});
        for (term, is_selected) in [
            (json!({}), false),
            (
                json!({"matchExpressions": [rule("gpus", "In", "4"), rule("zone", "NotIn", "x")]}),
                true,
            ),
            (
                json!({"matchExpressions": [rule("gpus", "Gt", "3"), rule("zone", "DoesNotExist", "")]}),
                true,
            ),
            (
                json!({"matchExpressions": [rule("gpus", "Exists", ""), rule("gpus", "Lt", "4")]}),
                false,
            ),
            (
                json!({"matchExpressions": [rule("gpus", "Gt", "many")]}),
                false,
            ),
            (
                json!({"matchFields": [rule("metadata.name", "In", "a")]}),
                true,
            ),
            (
                json!({"matchFields": [rule("metadata.name", "NotIn", "a")]}),
                false,
            ),
        ] {
            assert_eq!(
                selects(&from_value(term.clone()).unwrap(), &node),
                is_selected,
                "{term}"
            );
        }
    }
}
