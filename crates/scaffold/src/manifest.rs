//! The shortest service for a model.

use serde_json::{Value, json};

use crate::{Format, Model, Task};

pub(crate) fn of(model: &Model, uri: &str) -> Value {
    let metadata = json!({"name": model.name});
    if model.is_generative() {
        return json!({
            "apiVersion": "serving.kserve.io/v1alpha2",
            "kind": "LLMInferenceService",
            "metadata": metadata,
            "spec": {"model": {"uri": uri, "name": model.name}, "router": {"route": {}}},
        });
    }
    let mut spec = json!({"modelFormat": {"name": model.format.name()}, "storageUri": uri});
    if needs_v2(model) {
        spec["protocolVersion"] = "v2".into();
    }
    // By its class alone, KServe's server may take an embedding model for one that fills masks.
    if model.task == Some(Task::Embedding) {
        spec["args"] = json!(["--task=text_embedding"]);
    }
    json!({
        "apiVersion": "serving.kserve.io/v1beta1",
        "kind": "InferenceService",
        "metadata": metadata,
        "spec": {"predictor": {"model": spec}},
    })
}

/// Only MLServer reads that file, and only servers that speak V2 alone load those formats.
pub(crate) fn needs_v2(model: &Model) -> bool {
    let has_settings = model
        .files
        .iter()
        .any(|it| it.path == "model-settings.json");
    has_settings || matches!(model.format, Format::MlFlow | Format::Onnx)
}
