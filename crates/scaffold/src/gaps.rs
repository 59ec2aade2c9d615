//! What `salver serve` does for a model, and a cluster's built-in runtime does not.

use crate::{Format, Model, detect, manifest};

/// Set if the paths of a model's files have one that only `serve` installs.
pub fn requirements_gap<'a>(mut files: impl Iterator<Item = &'a str>) -> Option<String> {
    files.any(|path| path == "requirements.txt").then(|| {
        "only `salver serve` installs the model's requirements.txt; on a cluster, the runtime's \
         image must have those libraries"
            .to_owned()
    })
}

/// For a service whose runtime speaks only V2.
pub fn v1_gap(name: &str) -> String {
    format!(
        "its runtime speaks only V2, and only `salver serve` translates :predict; on a cluster, \
         call /v2/models/{name}/infer"
    )
}

pub(crate) fn of(model: &Model, runtime: Option<&str>) -> Vec<String> {
    // Nothing is known of what another runtime's image has, or does.
    if runtime.is_some_and(|name| !name.starts_with("kserve-")) {
        return Vec::new();
    }
    let (name, paths) = (&model.name, || model.files.iter().map(|it| &*it.path));
    let lacks_version = |format, depth| {
        let is_versioned = |path: &str| {
            let folder = path.rsplit('/').nth(1).unwrap_or_default();
            folder.parse::<u64>().is_ok() && path.split('/').count() == depth
        };
        model.format == format && !model.files.is_empty() && !paths().any(is_versioned)
    };
    let is_v2_only = matches!(runtime, Some("kserve-mlserver" | "kserve-tritonserver"));
    let gaps = [
        requirements_gap(paths()).filter(|_| !model.is_generative()),
        (is_v2_only || manifest::needs_v2(model)).then(|| v1_gap(name)),
        detect::misnamed(model.format, &model.files)
            .filter(|(path, _)| is_v2_only || path.ends_with(".txt"))
            .map(|(_, usual)| format!("on a cluster, its server finds the model only as {usual}; rename the file")),
        lacks_version(Format::Onnx, 3)
            .then(|| format!("on a cluster, Triton needs a folder that holds {name}/1/model.onnx")),
        lacks_version(Format::TensorFlow, 2).then(|| {
            "TensorFlow Serving loads only a folder that holds 1/saved_model.pb; arrange the files so"
                .to_owned()
        }),
        (model.format == Format::Gguf).then(|| {
            "on a cluster vLLM is given a folder, and loads no GGUF file from one; deploy the \
             model's safetensors, or name a runtime for GGUF with --runtime"
                .to_owned()
        }),
    ];
    gaps.into_iter().flatten().collect()
}
