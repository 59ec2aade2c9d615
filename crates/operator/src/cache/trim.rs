//! Cuts an object down to what plans and drift checks read. A change to the rest then wakes nobody.

use std::sync::Arc;

use salver_api::{Kind, keys};
use salver_plan::Object;
use serde_json::{Value, json};

use crate::api::MANAGER;

/// Stands in a trimmed workload for the one fact that we need from its managed fields.
pub(crate) const OWNS_REPLICAS: &str = "salverOwnsReplicas";

pub(crate) fn trimmed(kind: Kind, mut value: Value) -> Arc<Object> {
    // The items of a list do not repeat their type, so no cached object has one.
    take(Some(&mut value), "apiVersion");
    take(Some(&mut value), "kind");
    let managers = take(value.get_mut("metadata"), "managedFields");
    take(value.pointer_mut("/metadata/annotations"), keys::LAST_APPLIED);
    let owns_replicas =
        |entry: &Value| entry["manager"] == MANAGER && entry["fieldsV1"]["f:spec"].get("f:replicas").is_some();
    let is_llm = value["metadata"]["labels"][keys::PART_OF_LLM.0] == keys::PART_OF_LLM.1;
    match kind {
        Kind::Deployment | Kind::LeaderWorkerSet => {
            if managers.as_array().is_some_and(|all| all.iter().any(owns_replicas)) {
                value[OWNS_REPLICAS] = true.into();
            }
        }
        Kind::KnativeService | Kind::HttpRoute | Kind::InferencePool | Kind::AlphaInferencePool => {}
        // The rest changes with every heartbeat.
        Kind::Node => {
            let mut conditions = value["status"]["conditions"].as_array().into_iter().flatten();
            let is_ready = conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
            keep(Some(&mut value), &["metadata"]);
            keep(value.get_mut("metadata"), &["name", "uid", "resourceVersion", "labels", "deletionTimestamp"]);
            if is_ready {
                value["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            }
        }
        Kind::Job => keep(value.get_mut("status"), &["succeeded", "failed", "ready"]),
        Kind::PersistentVolume => keep(value.get_mut("status"), &["phase"]),
        _ if Kind::OWNERS.contains(&kind) => {}
        // A listener's status counts its routes, and so changes with every service.
        Kind::Gateway => keep(value.get_mut("status"), &["addresses", "conditions"]),
        _ if kind.is_scaler() && is_llm => keep(value.get_mut("status"), &["conditions"]),
        Kind::Pod => {
            keep(Some(&mut value), &["metadata", "status"]);
            keep(
                value.get_mut("metadata"),
                &["name", "namespace", "uid", "resourceVersion", "labels", "creationTimestamp", "deletionTimestamp"],
            );
            let fields = ["podIPs", "phase", "conditions", "initContainerStatuses", "containerStatuses"];
            // Only an LLM's certificate names the addresses of its pods.
            keep(value.get_mut("status"), &fields[usize::from(!is_llm)..]);
        }
        _ => drop(take(Some(&mut value), "status")),
    }
    Arc::new(Object::new(kind, value))
}

fn take(object: Option<&mut Value>, field: &str) -> Value {
    object.and_then(|object| object.as_object_mut()?.remove(field)).unwrap_or_default()
}

fn keep(object: Option<&mut Value>, fields: &[&str]) {
    if let Some(Value::Object(object)) = object {
        object.retain(|field, _| fields.contains(&field.as_str()));
    }
}
