//! `workerSpec`, on a service and on a runtime.

use k8s_openapi::api::core::v1::Container;
use salver_api::field::Path;
use salver_api::inference_service::{InferenceService, Mode};
use salver_api::keys;
use salver_api::storage_uri::{Scheme, StorageUri};

use crate::View;
use crate::admit::Findings;
use crate::gpu::GpuTypes;
use crate::pod::ContainerExt;

/// Far above any real cluster, and low enough that no product of two overflows a replica count.
const MAX_PARALLEL: i64 = 32_768;

pub(crate) struct Shape<'a> {
    pub head: Option<(Path, &'a Container)>,
    pub workers: &'a [Container],
    pub pipeline: Option<i64>,
    pub tensor: Option<i64>,
}

impl Shape<'_> {
    pub fn validate(&self, path: &Path, gpus: Result<GpuTypes, String>, findings: &mut Findings) {
        if self.workers.len() > 1 {
            findings.refuse(&path.key("containers"), "may hold only one container");
        }
        for (field, size) in [
            ("pipelineParallelSize", self.pipeline),
            ("tensorParallelSize", self.tensor),
        ] {
            if size.is_some_and(|size| !(1..=MAX_PARALLEL).contains(&size)) {
                findings.refuse(
                    &path.key(field),
                    format!("must be from 1 to {MAX_PARALLEL}"),
                );
            }
        }
        let gpus = match gpus {
            Ok(gpus) => gpus,
            Err(message) => return findings.refuse(path, message),
        };
        for (index, worker) in self.workers.iter().enumerate() {
            findings.check(
                &path.key("containers").index(index).key("resources"),
                gpus.check(worker),
            );
        }
        let Some((path, head)) = &self.head else {
            return;
        };
        findings.check(&path.key("resources"), gpus.check(head));
        for name in ["PIPELINE_PARALLEL_SIZE", "TENSOR_PARALLEL_SIZE"]
            .into_iter()
            .filter(|name| head.var(name).is_some())
        {
            findings.refuse(
                &path.key("env"),
                format!("{name} may not be set; it comes from workerSpec"),
            );
        }
    }
}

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
        return findings.refuse(&path, "needs a `model`, whose runtime supplies the workers");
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
        findings.refuse(
            &Path::of("spec.predictor.model.storageUri"),
            "must be pvc:// or oci:// in a multi-node service",
        );
    }
    if service.annotation(keys::AUTOSCALER_CLASS) != Some("none") {
        findings.refuse(
            &Path::annotation(keys::AUTOSCALER_CLASS),
            "must be `none` in a multi-node service",
        );
    }
}
