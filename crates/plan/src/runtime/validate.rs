//! What a runtime must satisfy.

use salver_api::field::Path;
use salver_api::runtime::{Runtime, RuntimeSpec, SupportedFormat};
use salver_api::{Kind, keys};

use super::multi_node;
use crate::core::gpu::GpuTypes;
use crate::core::{Findings, View};

pub(crate) fn validate(
    kind: Kind,
    runtime: &Runtime,
    old: Option<&Runtime>,
    view: &View,
    findings: &mut Findings,
) {
    let spec = &runtime.spec;
    if spec.is_disabled() {
        return;
    }
    findings.check_containers(&Path::of("spec.containers"), &spec.pod.containers);
    priorities(kind, runtime, view, findings);
    let path = Path::of("spec.workerSpec");
    let Some(worker) = &spec.worker_spec else {
        if old.is_some_and(|old| old.spec.worker_spec.is_some()) {
            findings.reject(
                &path,
                "cannot be removed, since multi-node services may be using it",
            );
        }
        return;
    };
    if worker.pod.containers.is_empty() {
        findings.reject(
            &path.key("containers"),
            format!("needs a container named {}", keys::WORKER_CONTAINER),
        );
    }
    let head = spec
        .pod
        .containers
        .iter()
        .enumerate()
        .find(|(_, container)| container.name == keys::MAIN_CONTAINER);
    let shape = multi_node::Shape {
        head: head.map(|(index, container)| (Path::of("spec.containers").index(index), container)),
        workers: &worker.pod.containers,
        pipeline: worker.pipeline_parallel_size,
        tensor: worker.tensor_parallel_size,
    };
    findings.check_containers(&path.key("containers"), &worker.pod.containers);
    shape.validate(
        &path,
        GpuTypes::new(spec.pod.annotations.as_ref(), view),
        findings,
    );
}

/// Automatic selection must never face a tie that the author did not mean.
fn priorities(kind: Kind, runtime: &Runtime, view: &View, findings: &mut Findings) {
    let spec = &runtime.spec;
    let competes = |other: &RuntimeSpec| {
        !other.is_disabled()
            && other.is_multi_model() == spec.is_multi_model()
            && other
                .protocols()
                .iter()
                .any(|protocol| spec.protocols().contains(protocol))
    };
    let others = view.list(
        kind,
        runtime.metadata.namespace.as_deref().unwrap_or_default(),
    );
    let others = others
        .iter()
        .filter_map(|object| object.shared::<Runtime>().ok());
    let rivals: Vec<_> = others
        .filter(|other| other.name() != runtime.name() && competes(&other.spec))
        .collect();
    let is_ranked = |format: &&SupportedFormat| format.is_automatic() && format.priority.is_some();
    for (index, format) in spec
        .formats()
        .iter()
        .enumerate()
        .filter(|(_, format)| is_ranked(format))
    {
        let path = Path::of("spec.supportedModelFormats")
            .index(index)
            .key("priority");
        let mut earlier = spec.formats()[..index].iter().filter(is_ranked);
        if earlier.any(|other| other.name == format.name && other.priority != format.priority) {
            findings.reject(
                &path,
                format!(
                    "every version of the format {:?} needs the same priority",
                    format.name
                ),
            );
        }
        let ties = |other: &SupportedFormat| {
            other.name.eq_ignore_ascii_case(&format.name)
                && other.version == format.version
                && other.priority == format.priority
        };
        if let Some(rival) = rivals
            .iter()
            .find(|rival| rival.spec.formats().iter().filter(is_ranked).any(ties))
        {
            findings.reject(
                &path,
                format!(
                    "{kind} {} has the same priority for the format {:?}; choose another",
                    rival.name(),
                    format.name
                ),
            );
        }
    }
}
