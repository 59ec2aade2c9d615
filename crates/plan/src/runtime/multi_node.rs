//! The rules for a `workerSpec`, which a runtime and a service can both have.

use k8s_openapi::api::core::v1::Container;
use salver_api::field::Path;

use crate::core::Findings;
use crate::core::gpu::GpuTypes;
use crate::core::pod::ContainerExt;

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
            findings.reject(&path.key("containers"), "may hold only one container");
        }
        for (field, size) in [
            ("pipelineParallelSize", self.pipeline),
            ("tensorParallelSize", self.tensor),
        ] {
            if size.is_some_and(|size| !(1..=MAX_PARALLEL).contains(&size)) {
                findings.reject(
                    &path.key(field),
                    format!("must be from 1 to {MAX_PARALLEL}"),
                );
            }
        }
        let gpus = match gpus {
            Ok(gpus) => gpus,
            Err(message) => return findings.reject(path, message),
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
            findings.reject(
                &path.key("env"),
                format!("{name} may not be set; it comes from workerSpec"),
            );
        }
    }
}
