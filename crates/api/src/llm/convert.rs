//! Conversion between v1alpha1 and v1alpha2.
//!
//! It works on JSON and touches only what differs, so a field that these types do not know passes
//! through. What one version has no place for travels in an annotation. Both versions have the same
//! status.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::Kind;

pub const OLD_API_VERSION: &str = "serving.kserve.io/v1alpha1";

const CRITICALITY: &str = "internal.serving.kserve.io/model-criticality";
const ADAPTER_CRITICALITIES: &str = "internal.serving.kserve.io/lora-criticalities";
pub(crate) const CRITICALITIES: [&str; 3] = ["Critical", "Standard", "Sheddable"];
/// Seen only in v1alpha1: the values of the fields that it lacks, by JSON pointer.
const NEWER_FIELDS: &str = "salver.dev/v1alpha2-fields";

pub(crate) const POOL: &str = "/spec/router/scheduler/pool/spec";
const PORTS: &str = "/spec/router/scheduler/pool/spec/targetPorts";
const PROTOCOL: &str = "/spec/router/scheduler/pool/spec/appProtocol";
pub(crate) const ADAPTERS: &str = "/spec/model/lora/adapters";
pub(crate) const NEWER: [&str; 5] = [
    "/spec/runtime",
    "/spec/trustRemoteCode",
    "/spec/kvCacheOffloading",
    "/spec/prefill/kvCacheOffloading",
    "/spec/model/confidential",
];

/// Rewrites `object` as `api_version`.
pub fn convert(object: &mut Value, api_version: &str) -> Result<(), String> {
    let (from, current) = (
        object["apiVersion"].as_str().unwrap_or_default(),
        Kind::LlmService.api_version(),
    );
    match (from, api_version) {
        _ if !object["metadata"].is_object() => return Err("the object has no metadata".to_owned()),
        _ if from == api_version => return Ok(()),
        (OLD_API_VERSION, to) if to == current => upgrade(object),
        (from, OLD_API_VERSION) if from == current => downgrade(object),
        _ => return Err(format!("cannot convert {from:?} to {api_version:?}")),
    }
    object["apiVersion"] = json!(api_version);
    Ok(())
}

fn upgrade(object: &mut Value) {
    if let Some(Value::String(criticality)) = take(object, "/spec/model/criticality") {
        annotate(object, CRITICALITY, criticality);
    }
    let count = object
        .pointer(ADAPTERS)
        .and_then(Value::as_array)
        .map_or(0, Vec::len);
    let criticalities: Map<_, _> = (0..count)
        .filter_map(|index| {
            Some((
                index.to_string(),
                take(object, &format!("{ADAPTERS}/{index}/criticality"))?,
            ))
        })
        .collect();
    if !criticalities.is_empty() {
        annotate(
            object,
            ADAPTER_CRITICALITIES,
            json!(criticalities).to_string(),
        );
    }
    if let Some(pool) = object.pointer_mut(POOL) {
        upgrade_pool(pool);
    }
    let Some(newer) = annotation::<BTreeMap<String, Value>>(object, NEWER_FIELDS) else {
        return;
    };
    unannotate(object, NEWER_FIELDS);
    for (pointer, mut value) in newer {
        // The first port is the one that v1alpha1 shows, and it may have been edited there.
        if let (PORTS, Some(first)) = (pointer.as_str(), value.get_mut(0)) {
            *first = object
                .pointer(PORTS)
                .map_or(Value::Null, |ports| ports[0].clone());
        }
        if NEWER
            .iter()
            .chain(&[PORTS, PROTOCOL])
            .any(|known| *known == pointer)
        {
            put(object, &pointer, value);
        }
    }
}

fn downgrade(object: &mut Value) {
    let mut newer: BTreeMap<_, _> = NEWER
        .into_iter()
        .filter_map(|at| Some((at, take(object, at)?)))
        .collect();
    newer.extend(
        take(object, PROTOCOL)
            .filter(|protocol| protocol != "http")
            .map(|protocol| (PROTOCOL, protocol)),
    );
    newer.extend(
        object
            .pointer(PORTS)
            .filter(|ports| ports.get(1).is_some())
            .map(|ports| (PORTS, ports.clone())),
    );
    if let Some(pool) = object.pointer_mut(POOL) {
        downgrade_pool(pool);
    }
    // An annotation that does not fit the spec stays an annotation.
    let is_valid = |value: &Value| CRITICALITIES.iter().any(|known| value == known);
    let criticality = object["metadata"]["annotations"][CRITICALITY].clone();
    if is_valid(&criticality) && put(object, "/spec/model/criticality", criticality) {
        unannotate(object, CRITICALITY);
    }
    let criticalities =
        annotation::<BTreeMap<usize, Value>>(object, ADAPTER_CRITICALITIES).unwrap_or_default();
    let fits = |(index, value)| {
        is_valid(value) && object.pointer(&format!("{ADAPTERS}/{index}")).is_some()
    };
    if !criticalities.is_empty() && criticalities.iter().all(fits) {
        unannotate(object, ADAPTER_CRITICALITIES);
        for (index, criticality) in criticalities {
            put(
                object,
                &format!("{ADAPTERS}/{index}/criticality"),
                criticality,
            );
        }
    }
    if !newer.is_empty() {
        annotate(object, NEWER_FIELDS, json!(newer).to_string());
    }
}

fn upgrade_pool(pool: &mut Value) {
    reshape(
        pool,
        "/selector",
        "/selector",
        |labels| json!({"matchLabels": labels}),
    );
    reshape(
        pool,
        "/targetPortNumber",
        "/targetPorts",
        |number| json!([{"number": number}]),
    );
    reshape(
        pool,
        "/extensionRef/portNumber",
        "/extensionRef/port",
        |number| json!({"number": number}),
    );
    reshape(pool, "/extensionRef", "/endpointPickerRef", |picker| picker);
}

fn downgrade_pool(pool: &mut Value) {
    take(pool, "/appProtocol");
    reshape(pool, "/selector", "/selector", |selector| {
        selector["matchLabels"].clone()
    });
    reshape(pool, "/targetPorts", "/targetPortNumber", |ports| {
        ports[0]["number"].clone()
    });
    reshape(pool, "/endpointPickerRef", "/extensionRef", |picker| picker);
    reshape(
        pool,
        "/extensionRef/port",
        "/extensionRef/portNumber",
        |port| port["number"].clone(),
    );
}

fn reshape(object: &mut Value, from: &str, to: &str, change: impl Fn(Value) -> Value) {
    if let Some(value) = take(object, from)
        .map(change)
        .filter(|value| !value.is_null())
    {
        put(object, to, value);
    }
}

fn parent<'a>(
    object: &'a mut Value,
    pointer: &'a str,
) -> Option<(&'a mut Map<String, Value>, &'a str)> {
    let (parent, field) = pointer.rsplit_once('/')?;
    Some((object.pointer_mut(parent)?.as_object_mut()?, field))
}

fn take(object: &mut Value, pointer: &str) -> Option<Value> {
    parent(object, pointer).and_then(|(parent, field)| parent.remove(field))
}

/// Returns false if the field's parent is not there.
fn put(object: &mut Value, pointer: &str, value: Value) -> bool {
    parent(object, pointer)
        .map(|(parent, field)| parent.insert(field.to_owned(), value))
        .is_some()
}

fn annotation<T: serde::de::DeserializeOwned>(object: &Value, key: &str) -> Option<T> {
    serde_json::from_str(object["metadata"]["annotations"][key].as_str()?).ok()
}

fn annotate(object: &mut Value, key: &str, text: String) {
    let annotations = &mut object["metadata"]["annotations"];
    if !annotations.is_object() {
        *annotations = json!({});
    }
    annotations[key] = json!(text);
}

fn unannotate(object: &mut Value, key: &str) {
    if let Some(annotations) = object["metadata"]["annotations"].as_object_mut() {
        annotations.remove(key);
        if annotations.is_empty() {
            take(object, "/metadata/annotations");
        }
    }
}
