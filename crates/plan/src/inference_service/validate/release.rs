//! Which services can have `salver.dev/rollout`.

use salver_api::config::Agent;
use salver_api::field::Path;
use salver_api::inference_service::InferenceService;
use salver_api::keys;
use salver_api::release::{Policy, ROLLOUT};

use crate::core::{Findings, PlanFailure, View};
use crate::release::policy;

pub(super) fn validate(
    service: &InferenceService,
    old: Option<&InferenceService>,
    has_gateway: bool,
    view: &View,
    findings: &mut Findings,
) {
    let obstacle = obstacle(service, has_gateway);
    policy::check_annotation(&service.metadata, obstacle, view, findings);
    if let Some(name) = service.annotation(ROLLOUT)
        && let Ok(policy) = policy::find(name, service.namespace(), view)
        && let Some(failure) = copies_would_be_logged(service, &policy, view)
    {
        let effect = format!("holds every edit back while {failure}");
        findings.warn(&Path::annotation(ROLLOUT), effect);
    }
    let is_renamed =
        |old: &InferenceService| old.spec.predictor.variant() != service.spec.predictor.variant();
    if service.annotation(ROLLOUT).is_some() && old.is_some_and(is_renamed) {
        let rule = format!(
            "cannot change under {ROLLOUT}, since it would replace the stable version untried"
        );
        findings.reject(&Path::of("spec.predictor.name"), rule);
    }
}

/// Only Salver's sidecar can tell a copy from a caller's request.
pub(in crate::inference_service) fn copies_would_be_logged(
    service: &InferenceService,
    policy: &Policy,
    view: &View,
) -> Option<PlanFailure> {
    let is_logged = service.components().any(|(_, it)| it.logger.is_some());
    (policy.copies.is_some() && is_logged && !view.config::<Agent>().image.is_empty()).then(|| {
        PlanFailure::invalid(
            "the policy asks for copies, which the configuration's agent.image would log as \
             callers' requests; clear that key, or take `copies` out of the policy",
        )
    })
}

/// Why an edit could not run beside the stable version.
pub(in crate::inference_service) fn obstacle(
    service: &InferenceService,
    has_gateway: bool,
) -> Option<&'static str> {
    let mut components = service.components();
    if !has_gateway {
        Some(policy::NO_GATEWAY)
    } else if components.any(|(_, it)| it.canary_traffic_percent.is_some()) {
        Some("a release sets its own shares, so remove canaryTrafficPercent")
    } else if !service.canaries().is_empty() {
        Some("a release sets its own shares, so remove spec.canary")
    } else if service.spec.predictor.worker_spec.is_some() {
        Some("a predictor with a workerSpec cannot run twice")
    } else if service.annotation(keys::DISABLE_AUTO_UPDATE) == Some("true") {
        Some("serving.kserve.io/disable-auto-update keeps every edit from the pods")
    } else {
        None
    }
}
