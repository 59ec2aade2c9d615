//! A multi-node predictor: how many nodes it needs, and what its head and workers are told.

use salver_api::inference_service::{Component, FailureReason, Role, Worker};
use salver_api::{Reason, keys};

use super::model::over_runtime;
use super::{Base, InjectionAnnotations};
use crate::core::gpu::GpuTypes;
use crate::core::pod::{ContainerExt, PodExt};
use crate::core::{PlanFailure, Result};
use crate::inference_service::{Context, names};
use crate::runtime::Chosen;
use crate::workload::{Settings, Workload};

struct Layout {
    nodes: i64,
    head_gpus: i64,
    worker_gpus: i64,
}

pub(super) struct Spread {
    pub head: Workload,
    pub workers: Workload,
}

/// Spreads the predictor `spec` over `head` and the workers that it needs.
pub(super) fn spread(
    cx: &Context,
    mut head: Workload,
    spec: &Component,
    own: &Worker,
    chosen: &Chosen,
    notes: &InjectionAnnotations,
) -> Result<Spread> {
    let invalid = |cause: &str| {
        PlanFailure::of_model(
            FailureReason::InvalidPredictorSpec,
            format!("the workerSpec of {}: {cause}", chosen.key),
        )
    };
    let runtime = chosen
        .runtime
        .spec
        .worker_spec
        .as_deref()
        .ok_or_else(|| invalid("it is missing"))?;
    let own_container = own.pod.containers.first().cloned().unwrap_or_default();
    let (mut pod, mut worker) = over_runtime(
        &runtime.pod,
        &own.pod,
        keys::WORKER_CONTAINER,
        &own_container.into(),
    )
    .map_err(|failure| invalid(&failure.message))?;
    let pipeline = own
        .pipeline_parallel_size
        .or(runtime.pipeline_parallel_size)
        .unwrap_or(1)
        .max(1);
    let tensor = own
        .tensor_parallel_size
        .or(runtime.tensor_parallel_size)
        .unwrap_or(1)
        .max(1);
    let gpus = GpuTypes::new(Some(&head.annotations), cx.view).map_err(PlanFailure::invalid)?;
    // As in KServe, a type that only the annotation names has no say in the layout.
    let counted = GpuTypes::new(None, cx.view).map_err(PlanFailure::invalid)?;
    let server = head
        .pod
        .container_mut(keys::MAIN_CONTAINER)
        .ok_or_else(|| invalid("the head has no server"))?;
    let backend = chosen
        .runtime
        .spec
        .pod
        .annotations
        .as_ref()
        .and_then(|all| all.get("multinode/executor-backend"));
    let layout = match backend.map(String::as_str) {
        Some("mp") => Layout {
            nodes: pipeline,
            head_gpus: tensor,
            worker_gpus: tensor,
        },
        _ => ray_layout(
            pipeline.saturating_mul(tensor),
            counted.requested(server),
            counted.requested(&worker),
        )?,
    };
    let (name, variant) = (cx.service.name(), cx.service.spec.predictor.variant());
    let generation = cx.service.metadata.generation.unwrap_or_default();

    server.set_var("PIPELINE_PARALLEL_SIZE", pipeline);
    server.set_var("TENSOR_PARALLEL_SIZE", tensor);
    server.set_var("RAY_NODE_COUNT", layout.nodes);
    server.set_var("REQUEST_GPU_COUNT", layout.head_gpus);
    server.set_var("MODEL_NAME", name);
    server.set_var("MODEL_DIR", keys::MODEL_DIR);
    gpus.assign(server, layout.head_gpus);

    worker.set_var("RAY_NODE_COUNT", layout.nodes);
    worker.set_var("REQUEST_GPU_COUNT", layout.worker_gpus);
    worker.set_var("PIPELINE_PARALLEL_SIZE", pipeline);
    worker.set_var("TENSOR_PARALLEL_SIZE", tensor);
    worker.set_var("ISVC_NAME", name);
    worker.set_var(
        "HEAD_SVC",
        names::headless(name, variant, "head", generation),
    );
    worker.set_var(
        "WORKER_SVC",
        names::headless(name, variant, "workers", generation),
    );
    gpus.assign(&mut worker, layout.worker_gpus);
    pod.containers = vec![worker];

    let base = Base {
        labels: runtime.pod.labels.clone().unwrap_or_default(),
        annotations: runtime.pod.annotations.clone().unwrap_or_default(),
    };
    let replicas = (layout.nodes - 1).try_into().unwrap_or(i32::MAX);
    let mut workers = Workload {
        name: names::workers(name),
        settings: Settings {
            min_replicas: Some(replicas),
            ..Settings::default()
        },
        ..super::workload(cx, Role::Predictor, spec, pod, base, notes)
    };
    for labels in [&mut workers.labels, &mut head.labels] {
        labels.insert(keys::GENERATION_LABEL.to_owned(), generation.to_string());
    }
    Ok(Spread { head, workers })
}

/// Spreads `total` GPUs over nodes, given how many the head and a worker ask for; 0 leaves that
/// open.
fn ray_layout(total: i64, head: i64, worker: i64) -> Result<Layout> {
    if worker <= 0 {
        let head_gpus = head.max(1);
        return Ok(Layout {
            nodes: 1 + (total - head_gpus).max(0),
            head_gpus,
            worker_gpus: 1,
        });
    }
    if worker >= total || head >= total {
        return Ok(Layout {
            nodes: 1,
            head_gpus: total,
            worker_gpus: 0,
        });
    }
    let workers = (total - 1) / worker;
    let left = total - workers * worker;
    if (1..left).contains(&head) {
        let message = format!(
            "the model needs {total} GPUs, but the head has {head} and its workers {}",
            workers * worker
        );
        return Err(PlanFailure::new(Reason::InvalidGpuAllocation, message));
    }
    Ok(Layout {
        nodes: workers + 1,
        head_gpus: if head > 0 { head } else { left },
        worker_gpus: worker,
    })
}
