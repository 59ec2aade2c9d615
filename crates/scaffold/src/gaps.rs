//! What `salver serve` does for a model, and a cluster's built-in runtime does not.

use crate::{Format, Model, manifest};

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

pub(crate) fn of(model: &Model) -> Vec<String> {
    let paths = || model.files.iter().map(|file| &*file.path);
    let is_flat = paths().any(|path| path.ends_with(".onnx") && !path.contains('/'));
    let gaps = [
        requirements_gap(paths()).filter(|_| !model.is_generative()),
        manifest::needs_v2(model).then(|| v1_gap(&model.name)),
        (model.format == Format::Onnx && is_flat).then(|| {
            let name = &model.name;
            format!("on a cluster, Triton needs a folder that holds {name}/1/model.onnx")
        }),
    ];
    gaps.into_iter().flatten().collect()
}
