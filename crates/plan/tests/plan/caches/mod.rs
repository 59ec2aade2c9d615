//! Model caches on the nodes.

mod admission;
mod downloads;
mod imports;
mod placement;

use salver_api::Kind;
use salver_plan::Plan;

use super::live::{Live, alpha, key};
use super::*;

/// The nodes that have a label of the group's name.
fn group(name: &str, limit: &str) -> String {
    let terms = format!("[{{matchExpressions: [{{key: {name}, operator: Exists}}]}}]");
    let volume = format!(
        "local: {{path: /{name}}}, nodeAffinity: {{required: {{nodeSelectorTerms: {terms}}}}}"
    );
    let spec = format!(
        "storageLimit: {limit}, persistentVolumeSpec: {{{volume}}}, persistentVolumeClaimSpec: \
         {{}}"
    );
    alpha("LocalModelNodeGroup", &format!("name: {name}"), &spec)
}

fn node(name: &str, labels: &str) -> String {
    let status = "{conditions: [{type: Ready, status: 'True'}]}";
    format!(
        "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {{{labels}}}}}, \
         status: {status}}}\n"
    )
}

/// A cache of 1 GiB. `rest` adds to its spec.
fn cache(name: &str, uri: &str, groups: &str, rest: &str) -> String {
    let spec = format!("sourceModelUri: '{uri}', modelSize: 1Gi, nodeGroups: [{groups}], {rest}");
    match name.split_once('/') {
        Some((namespace, name)) => alpha(
            "LocalModelNamespaceCache",
            &format!("name: {name}, namespace: {namespace}"),
            &spec,
        ),
        None => alpha("LocalModelCache", &format!("name: {name}"), &spec),
    }
}

/// A service as admission leaves it, once it has been matched with the cluster's cache `iris`.
fn consumer(namespace: &str, group: &str) -> String {
    let prefix = "internal.serving.kserve.io/localmodel";
    let notes =
        format!("labels: {{{prefix}: iris}}, annotations: {{{prefix}-pvc-name: iris-{group}}}");
    service(
        &format!("name: user, namespace: {namespace}, {notes}"),
        &format!("predictor: {{{MODEL}}}"),
    )
}

/// The node `a` in the group `gpu`, and `rest`.
fn one_node(rest: &str) -> Live {
    Live::new(&(group("gpu", "2Gi") + &node("a", "gpu: x, kubernetes.io/hostname: host-a") + rest))
}

fn names(plan: &Plan) -> Vec<String> {
    plan.children
        .iter()
        .map(|child| format!("{}/{}", child.key.namespace, child.key.name))
        .collect()
}
