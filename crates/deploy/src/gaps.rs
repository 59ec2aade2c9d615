//! What works under `salver serve`, and not with a cluster's built-in runtimes.

use salver_scaffold::{Format, Model};

pub(crate) fn gaps(model: &Model, runtime: Option<&str>) -> Vec<String> {
    // Nothing is known of what another runtime's image has, or does.
    if runtime.is_some_and(|name| !name.starts_with("kserve-")) {
        return Vec::new();
    }
    let paths = || model.files.iter().map(|file| file.path.as_str());
    let is_version = |folder: &str| folder.parse::<u64>().is_ok();
    let has_version_at = |depth| {
        paths().any(|path| {
            path.rsplit('/').nth(1).is_some_and(is_version) && path.split('/').count() == depth
        })
    };
    let is_listed = !model.files.is_empty();
    let found = [
        (
            paths().any(|path| path == "requirements.txt"),
            "a cluster does not install the model's requirements.txt, as `salver serve` does; if the \
             runtime's image lacks those versions, name a runtime that has them with --runtime"
                .to_owned(),
        ),
        (
            model.format == Format::Onnx && is_listed && !has_version_at(3),
            format!(
                "on a cluster Triton serves ONNX, and loads only a folder that holds \
                 {}/1/model.onnx; arrange the files so",
                model.name
            ),
        ),
        (
            model.format == Format::TensorFlow && is_listed && !has_version_at(2),
            "TensorFlow Serving loads only a folder that holds 1/saved_model.pb; arrange the files so"
                .to_owned(),
        ),
        (
            model.format == Format::Gguf,
            "on a cluster vLLM is given a folder, and loads no GGUF file from one; deploy the \
             model's safetensors, or name a runtime for GGUF with --runtime"
                .to_owned(),
        ),
    ];
    let found = found.into_iter().filter(|(applies, _)| *applies);
    found.map(|(_, text)| text).collect()
}
