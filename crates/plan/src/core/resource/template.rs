//! A workload's pod template, once it is built.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::Kind;
use salver_api::convert::{FromJson, ToJson, metadata_of};
use salver_api::extended::Extended;
use salver_api::json::compact;
use salver_api::keys::{self, internal};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::add_ons::{GroupTemplate, RevisionSettings};

/// A pod template or, in a LeaderWorkerSet, the pair of them.
///
/// It is JSON inside. A live template is repeated to the byte, with any field that our types lack,
/// since the least difference would restart its pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PodTemplate(Value);

impl PodTemplate {
    pub(crate) fn new(metadata: Option<&ObjectMeta>, pod: &Extended<PodSpec>) -> PodTemplate {
        let mut fields = Map::from_iter([("spec".to_owned(), pod.to_json())]);
        fields.extend(metadata.map(|metadata| ("metadata".to_owned(), metadata.to_json())));
        PodTemplate(fields.into())
    }

    pub(crate) fn of_group(group: &GroupTemplate) -> PodTemplate {
        PodTemplate(json!(group))
    }

    pub(crate) fn from_json(json: Value) -> PodTemplate {
        PodTemplate(json)
    }

    /// The field of a workload's spec that holds it.
    pub fn field(kind: Kind) -> Option<&'static str> {
        match kind {
            Kind::Deployment | Kind::KnativeService => Some("template"),
            Kind::LeaderWorkerSet => Some("leaderWorkerTemplate"),
            _ => None,
        }
    }

    pub(crate) fn json(&self) -> &Value {
        &self.0
    }

    pub(crate) fn json_mut(&mut self) -> &mut Value {
        &mut self.0
    }

    pub(crate) fn digest(&self) -> String {
        crate::core::digest(compact(&self.0))
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.0["metadata"].is_object() && self.0["spec"].is_object()
    }

    pub(crate) fn metadata(&self) -> ObjectMeta {
        metadata_of(&self.0)
    }

    pub(crate) fn pod(&self) -> Option<PodSpec> {
        Option::from_json(&self.0["spec"]).ok()?
    }

    /// The pod of a LeaderWorkerSet's `leader` or `worker`.
    pub(crate) fn member(&self, member: &str) -> Option<PodSpec> {
        Option::from_json(&self.0[format!("{member}Template")]["spec"]).ok()?
    }

    /// The JSON of each pod, with what tells a group's two apart in a name.
    pub(crate) fn pods(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        pods(&self.0)
    }

    /// The claim of the model cache that its pods mount.
    pub(crate) fn cache_claim(&self) -> Option<&str> {
        Some(PodTemplate::cache_claim_in(&self.0)?.0)
    }

    /// The same for a template that is still part of an object, with the pod that mounts it.
    pub(crate) fn cache_claim_in(template: &Value) -> Option<(&str, &Value)> {
        pods(template).find_map(|(_, pod)| {
            let claim = pod["metadata"]["annotations"][internal::CACHE_CLAIM].as_str()?;
            Some((claim, pod))
        })
    }

    /// A live template as a plan may repeat it. The annotation of `kubectl rollout restart` is left
    /// out, so that kubectl stays its owner.
    pub(crate) fn repeatable(mut self) -> PodTemplate {
        self.remove("/metadata/annotations", keys::RESTART_STAMP);
        self.remove("/metadata", "creationTimestamp");
        self
    }

    pub(crate) fn with_revision_settings(mut self, settings: &RevisionSettings) -> PodTemplate {
        if let (Value::Object(spec), Value::Object(settings)) =
            (&mut self.0["spec"], json!(settings))
        {
            spec.extend(settings);
        }
        self
    }

    /// Leaves the name of the first container to Knative.
    pub(crate) fn without_container_name(mut self) -> PodTemplate {
        self.remove("/spec/containers/0", "name");
        self
    }

    pub(crate) fn set_name(&mut self, name: &str) {
        self.0["metadata"]["name"] = name.into();
    }

    pub(crate) fn set_label(&mut self, key: &str, value: &str) {
        self.0["metadata"]["labels"][key] = value.into();
    }

    fn remove(&mut self, parent: &str, field: &str) {
        if let Some(Value::Object(fields)) = self.0.pointer_mut(parent) {
            fields.remove(field);
        }
    }
}

fn pods(template: &Value) -> impl Iterator<Item = (&'static str, &Value)> {
    let all = [
        ("", template),
        ("-leader", &template["leaderTemplate"]),
        ("-worker", &template["workerTemplate"]),
    ];
    all.into_iter()
        .filter(|(_, pod)| pod.get("spec").or(pod.get("metadata")).is_some())
}
