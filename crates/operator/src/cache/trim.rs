//! Cuts an object down to what plans and drift checks read. A change to the rest then wakes nobody.

use std::sync::Arc;

use salver_api::{Kind, keys};
use salver_plan::Object;
use serde_json::Value;

use crate::api::MANAGER;

/// Stands in a trimmed Deployment for the one fact that we need from its managed fields.
pub(crate) const OWNS_REPLICAS: &str = "salverOwnsReplicas";

pub(crate) fn trimmed(kind: Kind, mut value: Value) -> Arc<Object> {
    // The items of a list do not repeat their type, so no cached object has one.
    take(Some(&mut value), "apiVersion");
    take(Some(&mut value), "kind");
    let managers = take(value.get_mut("metadata"), "managedFields");
    take(value.pointer_mut("/metadata/annotations"), keys::LAST_APPLIED);
    let owns_replicas =
        |entry: &Value| entry["manager"] == MANAGER && entry["fieldsV1"]["f:spec"].get("f:replicas").is_some();
    match kind {
        Kind::Deployment if managers.as_array().is_some_and(|all| all.iter().any(owns_replicas)) => {
            value[OWNS_REPLICAS] = true.into()
        }
        Kind::InferenceService | Kind::Deployment | Kind::KnativeService | Kind::HttpRoute => {}
        Kind::Pod => {
            keep(Some(&mut value), &["metadata", "status"]);
            keep(
                value.get_mut("metadata"),
                &["name", "namespace", "uid", "resourceVersion", "labels", "creationTimestamp", "deletionTimestamp"],
            );
            keep(value.get_mut("status"), &["phase", "conditions", "initContainerStatuses", "containerStatuses"]);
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
