//! The built-in runtimes and presets.

use salver_api::{Kind, manifest};
use serde_json::Value;

use crate::core::Installation;

/// The runtimes and presets that a fresh install has.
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
