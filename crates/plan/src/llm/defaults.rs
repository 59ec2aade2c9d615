//! What admission fills in. It edits JSON, so that the patch holds nothing but the defaults.

use salver_api::convert::metadata_of;
use salver_api::keys;
use serde_json::{Value, json};

use crate::core::View;
use crate::core::metadata::set;
use crate::model_cache;

const PODS: [&str; 5] = [
    "/template",
    "/worker",
    "/prefill/template",
    "/prefill/worker",
    "/router/scheduler/template",
];

/// `service` must conform to its schema.
pub(crate) fn apply(service: &mut Value, view: &View) {
    let mut metadata = metadata_of(service);
    let spec = &mut service["spec"];
    let uri = spec["model"]["uri"].as_str().unwrap_or_default().to_owned();
    spec["model"]["uri"] = json!(uri);
    // With `generateName` there is no name yet, and plans fall back on the one that it gets.
    if let Some(name) = metadata
        .name
        .as_ref()
        .filter(|_| spec["model"]["name"].as_str().is_none_or(str::is_empty))
    {
        spec["model"]["name"] = json!(name);
    }
    for pointer in PODS {
        if let Some(Value::Object(pod)) = spec.pointer_mut(pointer) {
            pod.entry("containers").or_insert(json!([]));
        }
    }
    let group = spec
        .pointer("/router/route/group")
        .and_then(Value::as_str)
        .map(str::to_owned);
    set(&mut metadata.labels, keys::GROUP_LABEL, group);
    model_cache::note_match(&mut metadata, &uri, view);
    for (field, entries) in [
        ("labels", metadata.labels),
        ("annotations", metadata.annotations),
    ] {
        if let Some(entries) = entries {
            service["metadata"][field] = json!(entries);
        }
    }
}
