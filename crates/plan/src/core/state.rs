//! The operator's decisions about a service that cannot be made again from its spec.
//!
//! They are stored in an annotation of the service itself. A backup leaves out statuses, and
//! restores other objects in any order, so nothing else is sure to be there when the service is
//! first planned.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::config::ServiceRules;
use salver_api::keys;
use salver_api::release::Release;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use crate::core::findings::FORBIDDEN_VARIABLE;
use crate::core::metadata::MetadataExt;
use crate::core::{PodTemplate, View, merge};

/// The value of [`keys::STATE`]. Later releases read it, so a field may be added but never renamed.
///
/// A tenant can write it, so what it names is looked up as the spec's names are, and its templates
/// go through [`State::confine`].
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct State {
    /// The ServingRuntime, or the ClusterServingRuntime, that was chosen for it.
    pub runtime: Option<String>,
    pub cluster_runtime: Option<String>,
    /// What the names of an LLM's presets start with, where that is no longer the operator's
    /// prefix.
    pub preset_prefix: Option<String>,
    /// By the name of the workload, the versions that are to run whatever the spec says.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stable: BTreeMap<String, Stable>,
    /// The release that is under way, or the last one.
    pub release: Option<Release>,
    /// Set under `disable-auto-update`.
    pub paused: Option<Paused>,
    /// Whether it was created while the gateway was there. One that was not may rely on its
    /// ingress's authentication, which the gateway would bypass.
    pub is_native: Option<bool>,
    /// Set once the gateway has taken an LLM's scheduler's place because the cluster had no
    /// InferencePool. Installing that kind later must not move its route or restart its pods.
    pub is_scheduled_by_gateway: Option<bool>,
    /// The hosts that another service had first, each with this service's UID when it last saw that
    /// one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub yielded_hosts: BTreeMap<String, String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stable {
    pub revision: Option<String>,
    pub template: PodTemplate,
    /// The digest of what was planned for that template.
    pub planned: Option<String>,
    /// Only for the workers of a multi-node predictor.
    pub replicas: Option<i32>,
    /// Only for a language model: the names that it responds to, its own first.
    pub models: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Paused {
    /// A digest of the spec that is not applied while the service is paused.
    pub spec: String,
    /// The `name` of the predictor that runs.
    pub predictor: Option<String>,
}

impl State {
    pub fn of(metadata: &ObjectMeta) -> State {
        let text = metadata.annotation(keys::STATE);
        let mut state: State = text
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        state.stable.retain(|_, stable| stable.template.is_whole());
        state
    }

    /// Takes out of the stored templates what the spec of the service `name` could not have put
    /// there.
    pub fn confine(&mut self, name: &str, view: &View) {
        for template in self
            .stable
            .values_mut()
            .map(|stable| stable.template.json_mut())
        {
            let rules = view.config::<ServiceRules>();
            let added = rules.service_annotation_disallowed_list.iter();
            let added = Vec::from_iter(
                added.filter(|key| !ServiceRules::ALWAYS_DISALLOWED.contains(&key.as_str())),
            );
            for (field, disallowed) in [
                ("annotations", added),
                (
                    "labels",
                    Vec::from_iter(&rules.service_label_disallowed_list),
                ),
            ] {
                let entries = template["metadata"]
                    .get_mut(field)
                    .and_then(Value::as_object_mut);
                entries
                    .into_iter()
                    .for_each(|all| all.retain(|key, _| !disallowed.contains(&key)));
            }
            merge::strategic(
                template,
                json!({"metadata": {"labels": {keys::SERVICE_LABEL: name}}}),
            );
            for list in ["containers", "initContainers"] {
                let containers = template["spec"]
                    .get_mut(list)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flatten();
                let lists =
                    containers.filter_map(|container| container.get_mut("env")?.as_array_mut());
                lists.for_each(|env| env.retain(|variable| variable["name"] != FORBIDDEN_VARIABLE));
            }
        }
    }

    /// The merge patch that stores it in `metadata`, unless it is there.
    pub fn patch(&self, metadata: &ObjectMeta) -> Option<Value> {
        let text = (*self != State::default()).then(|| json!(self).to_string());
        (*self != State::of(metadata)).then(|| json!({"annotations": {keys::STATE: text}}))
    }
}
