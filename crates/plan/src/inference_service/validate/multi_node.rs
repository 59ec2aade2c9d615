//! `workerSpec`, on a service.

use salver_api::field::Path;
use salver_api::inference_service::{InferenceService, Mode};
use salver_api::keys;
use salver_api::storage_uri::{Scheme, StorageUri};

use crate::core::gpu::GpuTypes;
use crate::core::{Findings, View};
use crate::runtime::multi_node::Shape;

pub(super) fn validate(
    service: &InferenceService,
    mode: Mode,
    view: &View,
    findings: &mut Findings,
) {
    let (path, predictor) = (
        Path::of("spec.predictor.workerSpec"),
        &service.spec.predictor,
    );
    let Some(worker) = &predictor.worker_spec else {
        return;
    };
    let Some(model) = &predictor.model else {
        return findings.reject(&path, "needs a `model`, whose runtime supplies the workers");
    };
    if mode != Mode::Standard {
        findings.warn(&path, "starts no workers outside Standard mode");
    }
    super::component::pod(&worker.pod, &path, findings);
    let shape = Shape {
        head: Some((Path::of("spec.predictor.model"), &model.server.container)),
        workers: &worker.pod.containers,
        pipeline: worker.pipeline_parallel_size,
        tensor: worker.tensor_parallel_size,
    };
    shape.validate(
        &path,
        GpuTypes::new(service.metadata.annotations.as_ref(), view),
        findings,
    );
    if !model
        .server
        .storage_uri
        .as_ref()
        .is_some_and(|uri| StorageUri::parse(uri).is_any_of(&[Scheme::Oci, Scheme::Pvc]))
    {
        findings.reject(
            &Path::of("spec.predictor.model.storageUri"),
            "must be pvc:// or oci:// in a multi-node service",
        );
    }
    if service.annotation(keys::AUTOSCALER_CLASS) != Some("none") {
        findings.reject(
            &Path::annotation(keys::AUTOSCALER_CLASS),
            "must be `none` in a multi-node service",
        );
    }
}
