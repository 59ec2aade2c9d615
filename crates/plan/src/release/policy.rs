//! Finds a service's RolloutPolicy, and holds the rules for policies and for the annotation.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::field::Path;
use salver_api::release::{self, AUTO, Policy, RolloutPolicy};
use salver_api::{Kind, Reason};

use crate::core::metadata::MetadataExt;
use crate::core::{Findings, Key, PlanFailure, Result, View, names};

/// The stable version needs traffic too, to be compared with.
const LARGEST_STEP: i32 = 90;
const MOST_STEPS: usize = 10;

pub(crate) const NO_GATEWAY: &str = "it needs Salver's gateway, and a Service that can lead there";

pub(crate) fn find(name: &str, namespace: &str, view: &View) -> Result<Policy> {
    if name == AUTO {
        return Ok(Policy::default());
    }
    let Some(object) = view.get(&Key::new(Kind::RolloutPolicy, namespace, name)) else {
        let message = format!("this namespace has no RolloutPolicy {name:?}");
        return Err(PlanFailure::new(Reason::RolloutPolicyNotFound, message));
    };
    let (policy, mut findings) = (object.typed::<RolloutPolicy>()?, Findings::default());
    validate(&policy, &mut findings);
    match findings.errors.first() {
        Some(error) => Err(PlanFailure::invalid(format!("{}: {error}", object.key))),
        None => Ok(policy.spec),
    }
}

pub(crate) fn validate(policy: &RolloutPolicy, findings: &mut Findings) {
    let (spec, path) = (&policy.spec, Path::of("spec"));
    if policy.name() == AUTO {
        let rule = "is taken: `salver.dev/rollout: auto` means the default policy";
        findings.reject(&Path::of("metadata.name"), rule);
    }
    let steps = spec.steps.as_deref().unwrap_or_default();
    if steps.len() > MOST_STEPS {
        let rule = format!("may have at most {MOST_STEPS} entries");
        findings.reject(&path.key("steps"), rule);
    } else if spec.steps().is_empty() {
        let rule = "may be empty only in a policy with copies";
        findings.reject(&path.key("steps"), rule);
    } else if !steps.is_sorted_by(|one, next| one < next)
        || steps.iter().any(|it| !(1..=LARGEST_STEP).contains(it))
    {
        let rule = format!(
            "must be rising percents from 1 to {LARGEST_STEP}; a version that passes the last \
             one is promoted"
        );
        findings.reject(&path.key("steps"), rule);
    }
    let copies = spec.copies.clone().unwrap_or_default();
    for (field, value, least, most) in [
        ("maxErrorIncrease", spec.max_error_increase, 0.0001, 0.5),
        ("maxSlowdown", spec.max_slowdown, 1.1, 1000.0),
        ("maxOutputShift", spec.max_output_shift, 0.01, 1.0),
        ("copies.minAgreement", copies.min_agreement, 0.01, 0.9999),
        ("copies.tolerance", copies.tolerance, 0.0, 1.0),
        ("copies.minCosine", copies.min_cosine, 0.0, 1.0),
    ] {
        if value.is_some_and(|value| !(least..=most).contains(&value)) {
            let path = Path::of(&format!("spec.{field}"));
            findings.reject(&path, format!("must be from {least} to {most}"));
        }
    }
    if copies.judge.is_some_and(|it| !names::is_subdomain(&it)) {
        let rule = "must be the name of an InferenceService in the policy's namespace";
        findings.reject(&path.key("copies").key("judge"), rule);
    }
}

/// `obstacle` is why the service could have no release.
pub(crate) fn check_annotation(
    metadata: &ObjectMeta,
    obstacle: Option<&str>,
    view: &View,
    findings: &mut Findings,
) {
    let Some(name) = metadata.annotation(release::ROLLOUT) else {
        return;
    };
    let path = Path::annotation(release::ROLLOUT);
    let namespace = metadata.namespace.as_deref().unwrap_or("default");
    if !names::is_subdomain(name) {
        let rule = "must be auto, or the name of a RolloutPolicy in this service's namespace";
        findings.reject(&path, rule);
    } else if let Some(obstacle) = obstacle {
        findings.reject(&path, format!("cannot be used here: {obstacle}"));
    } else if let Err(failure) = find(name, namespace, view) {
        findings.warn(&path, format!("holds every edit back while {failure}"));
    }
}

/// An edit must not go out untried because its service cannot have a release.
pub(crate) fn unsupported(obstacle: &str) -> PlanFailure {
    PlanFailure::invalid(format!(
        "{} cannot be used here: {obstacle}",
        release::ROLLOUT
    ))
}
