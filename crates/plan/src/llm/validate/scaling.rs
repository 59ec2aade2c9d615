//! Autoscaling.

use salver_api::field::Path;
use salver_api::llm::{Keda, Modifiers, Scaling, Spec, Workload, Wva};

use crate::core::Findings;
use crate::core::pod::given;

pub(super) fn scaling(workload: &Workload, path: &Path, findings: &mut Findings) {
    let (Some(scaling), path) = (&workload.scaling, path.key("scaling")) else {
        return;
    };
    let minimum = scaling.min_replicas.unwrap_or(1);
    if workload.replicas.is_some() {
        findings.reject(&path, "cannot be set together with replicas");
    }
    if minimum > scaling.max_replicas {
        findings.reject(
            &path.key("minReplicas"),
            format!("cannot be more than maxReplicas, {}", scaling.max_replicas),
        );
    }
    match (&scaling.wva, &scaling.keda) {
        (None, Some(own)) => keda(&own.settings, minimum, &path.key("keda"), findings),
        (
            Some(Wva {
                hpa: Some(_),
                keda: None,
                ..
            }),
            None,
        ) => {}
        (
            Some(Wva {
                hpa: None,
                keda: Some(settings),
                ..
            }),
            None,
        ) => {
            let path = path.then("wva.keda");
            keda(settings, minimum, &path, findings);
            let modifiers = settings
                .advanced
                .as_ref()
                .and_then(|advanced| advanced.scaling_modifiers.as_ref());
            let is_set = |m: &Modifiers| {
                [&m.formula, &m.target, &m.activation_target, &m.metric_type]
                    .into_iter()
                    .any(|text| given(text).is_some())
            };
            if modifiers.is_some_and(is_set) {
                findings.reject(
                    &path.then("advanced.scalingModifiers"),
                    "cannot be set, since WVA decides the count",
                );
            }
        }
        (Some(_), None) => findings.reject(&path.key("wva"), "needs exactly one of hpa and keda"),
        _ => findings.reject(&path, "needs exactly one of wva and keda"),
    }
}

fn keda(keda: &Keda, minimum: i32, path: &Path, findings: &mut Findings) {
    if keda.idle_replica_count.is_some_and(|idle| idle >= minimum) {
        findings.reject(
            &path.key("idleReplicaCount"),
            format!("must be less than minReplicas, {minimum}"),
        );
    }
    let hpa = keda
        .advanced
        .as_ref()
        .and_then(|advanced| advanced.horizontal_pod_autoscaler_config.as_ref());
    if hpa.is_some_and(|hpa| given(&hpa.name).is_some()) {
        findings.reject(
            &path.then("advanced.horizontalPodAutoscalerConfig.name"),
            "cannot be set",
        );
    }
}

/// Two autoscalers of different kinds would scale the two halves of one service out of step.
pub(super) fn same_mode(spec: &Spec, findings: &mut Findings) {
    let mode = |scaling: &Scaling| match &scaling.wva {
        None => "keda",
        Some(wva) if wva.hpa.is_some() => "wva.hpa",
        Some(_) => "wva.keda",
    };
    let prefill = spec
        .prefill
        .as_ref()
        .and_then(|prefill| prefill.scaling.as_ref());
    match (spec.workload.scaling.as_ref().map(mode), prefill.map(mode)) {
        (Some(decode), Some(prefill)) if decode != prefill => {
            findings.reject(
                &Path::of("spec.prefill.scaling"),
                format!("uses {prefill}, and must use {decode} as decode does"),
            );
        }
        _ => {}
    }
}
