//! The built-in runtimes.

use salver_api::manifest;
use serde_json::Value;

/// The ClusterServingRuntimes that a fresh install has.
pub fn runtimes() -> Vec<Value> {
    let documents = manifest::read("catalog/runtimes.yaml", include_bytes!("../../../catalog/runtimes.yaml"));
    documents.expect("the built-in catalogue is valid").into_iter().map(|document| document.value).collect()
}
