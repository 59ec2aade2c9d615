//! The other objects that an adopted service is built from. An edit of one ends its adoption.

use std::collections::{BTreeMap, BTreeSet};

use salver_api::Kind;
use salver_api::json::compact;
use salver_api::llm::AppliedConfig;
use serde_json::{Value, json};

use crate::core::edition::Edition;
use crate::core::live::{project, projections};
use crate::core::{Key, View, digest};
use crate::graph;

pub(super) const KINDS: [Kind; 4] = [
    Kind::ServingRuntime,
    Kind::ClusterServingRuntime,
    Kind::LlmConfig,
    Kind::InferenceService,
];

projections! {
    struct Status {
        serving_runtime_name: Option<String>,
        cluster_serving_runtime_name: Option<String>,
        applied_configs: Vec<AppliedConfig>,
    }

    struct GraphSpec {
        nodes: BTreeMap<String, Node>,
    }

    struct Node {
        steps: Vec<Step>,
    }

    struct Step {
        service_name: Option<String>,
    }
}

/// The runtime, the configs or the called services of `service`, by both its live status and the
/// `planned` one.
pub(super) fn of(namespace: &str, service: &Value, planned: Option<&Value>) -> BTreeSet<Key> {
    let here = |kind, name: Option<String>| Some(Key::new(kind, namespace, &name?));
    let mut inputs = BTreeSet::new();
    for status in [&service["status"]].into_iter().chain(planned) {
        let status: Status = project(status);
        inputs.extend(here(Kind::ServingRuntime, status.serving_runtime_name));
        inputs.extend(here(
            Kind::ClusterServingRuntime,
            status.cluster_serving_runtime_name,
        ));
        inputs.extend(status.applied_configs.iter().map(Key::of_applied));
    }
    let GraphSpec { nodes } = project(&service["spec"]);
    let steps = nodes.into_values().flat_map(|node| node.steps);
    inputs.extend(steps.filter_map(|step| here(Kind::InferenceService, step.service_name)));
    inputs
}

/// Neither a missing input nor a new edition of a built-in one is a reason to restart anything.
pub(super) fn is_unedited(key: &Key, digest: &str, view: &View) -> bool {
    let edition = || Edition::of(&*view.get(key)?);
    digest_of(key, view).is_none_or(|now| now == digest)
        || edition().is_some_and(|it| it.is_built_in && key.kind != Kind::InferenceService)
}

pub(super) fn digest_of(key: &Key, view: &View) -> Option<String> {
    Some(digest(compact(&match key.kind {
        Kind::InferenceService => {
            json!(graph::endpoint::url(&key.namespace, &key.name, view).ok()?)
        }
        _ => view.get(key)?.decode::<Value>().ok()?["spec"].take(),
    })))
}
