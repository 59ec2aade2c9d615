//! The built-in runtimes and presets.

use salver_api::json::compact;
use salver_api::{Kind, keys, manifest};
use serde_json::{Value, json};

use crate::admit;
use crate::core::edition::Edition;
use crate::core::{Installation, Object, View, digest};

/// The entries as this cluster is to store them, each with the digest of its spec.
pub fn for_cluster(view: &View) -> Vec<(Kind, Value)> {
    let fitted = |(kind, mut entry): (Kind, Value)| {
        if view.assigns_users() {
            drop_users(&mut entry);
        }
        admit::default(kind, &mut entry, view).expect("the built-in catalogue is valid");
        entry["metadata"]["annotations"][keys::CATALOG] = json!(digest(compact(&entry["spec"])));
        (kind, entry)
    };
    all(view.installation()).map(fitted).collect()
}

/// `live` with the spec of `entry`, if it is another edition of that entry, and nobody has edited it.
pub fn renewed(live: &Object, entry: &Value) -> Option<Value> {
    let mark = &entry["metadata"]["annotations"][keys::CATALOG];
    Edition::of(live).filter(|old| old.is_built_in && old.digest != *mark && !live.terminating)?;
    let mut object: Value = live.decode().ok()?;
    for field in ["apiVersion", "kind", "spec"] {
        object[field] = entry[field].clone();
    }
    object["metadata"]["annotations"][keys::CATALOG] = mark.clone();
    object["metadata"]["resourceVersion"] = json!(live.resource_version);
    Some(object)
}

fn drop_users(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_users),
        Value::Object(fields) => {
            fields.remove("runAsUser");
            fields.values_mut().for_each(drop_users);
        }
        _ => {}
    }
}

/// The runtimes and presets as they are written.
pub fn all(installation: &Installation) -> impl Iterator<Item = (Kind, Value)> + use<> {
    let runtimes = read(
        "catalog/runtimes.yaml",
        include_bytes!("../../../catalog/runtimes.yaml"),
    );
    let runtimes = runtimes
        .into_iter()
        .map(|runtime| (Kind::ClusterServingRuntime, runtime));
    runtimes.chain(
        presets(installation)
            .into_iter()
            .map(|preset| (Kind::LlmConfig, preset)),
    )
}

fn presets(installation: &Installation) -> Vec<Value> {
    let mut presets = read(
        "catalog/llm-presets.yaml",
        include_bytes!("../../../catalog/llm-presets.yaml"),
    );
    for metadata in presets.iter_mut().map(|preset| &mut preset["metadata"]) {
        let name = metadata["name"].as_str().unwrap_or_default().replacen(
            "kserve-",
            &installation.presets.prefix,
            1,
        );
        (metadata["name"], metadata["namespace"]) =
            (name.into(), installation.namespace.clone().into());
    }
    presets
}

fn read(name: &str, text: &[u8]) -> Vec<Value> {
    let documents = manifest::read(name, text).expect("the built-in catalogue is valid");
    documents
        .into_iter()
        .map(|document| document.to_value())
        .collect()
}
