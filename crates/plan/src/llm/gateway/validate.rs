//! What admission says of an LLM's part in the gateway.

use salver_api::config::Salver;
use salver_api::field::Path;
use salver_api::llm::{LlmService, published};
use salver_api::release::ROLLOUT;
use salver_api::{Kind, gateway};

use super::scheduling::has_own_pool;
use super::{has_tls, history, sleeps};
use crate::core::state::State;
use crate::core::{Findings, Tag, View};
use crate::gateway::{
    History, NO_REDIRECT, check_annotations, is_protected, number, serves, warn_of_fallback,
};
use crate::llm::release;
use crate::release::policy;

pub(in crate::llm) fn service(
    service: &LlmService,
    old: Option<&LlmService>,
    view: &View,
    findings: &mut Findings,
) {
    annotations(service, findings);
    warn_of_shared_names(service, old, view, findings);
    let status = old.and_then(|old| old.status.as_ref());
    let can_redirect = serves(
        &service.metadata,
        status.map_or(History::None, history),
        view,
    ) && !has_tls(view);
    warn_of_fallback(
        Kind::LlmService,
        &service.metadata,
        can_redirect,
        view,
        findings,
    );
    let obstacle = release::obstacle(&service.spec, can_redirect);
    policy::check_annotation(&service.metadata, obstacle, view, findings);
    if service.annotation(ROLLOUT).is_some()
        && old.is_some_and(|old| old.model_name() != service.model_name())
    {
        let rule =
            format!("cannot change under {ROLLOUT}, since both versions get the same requests");
        findings.reject(&Path::of("spec.model.name"), rule);
    }
    if can_redirect {
        warn_of_scheduler(service, view, findings);
        warn_of_maximum(service, findings);
        return;
    }
    if service.annotation(gateway::SCHEDULER) == Some("gateway") {
        findings.warn(&Path::annotation(gateway::SCHEDULER), NO_REDIRECT);
    }
    if service.annotation(gateway::MAX_REPLICAS).is_some() {
        findings.warn(&Path::annotation(gateway::MAX_REPLICAS), NO_REDIRECT);
    }
}

/// The merged spec is checked by this too.
pub(super) fn annotations(service: &LlmService, findings: &mut Findings) {
    check_annotations(Kind::LlmService, &service.metadata, findings);
    if let Some(field) = autoscaler(service).filter(|_| sleeps(service)) {
        let rule = format!("is for a service with no other autoscaler, and this one has {field}");
        findings.reject(&Path::annotation(gateway::SCALE_TO_ZERO), rule);
    }
}

/// The field that gives it an HPA or a ScaledObject.
fn autoscaler(service: &LlmService) -> Option<&'static str> {
    let prefill = service.spec.prefill.as_ref();
    (service
        .spec
        .workload
        .scaling
        .as_ref()
        .map(|_| "spec.scaling"))
    .or(prefill.and_then(|it| it.scaling.as_ref().map(|_| "spec.prefill.scaling")))
}

fn warn_of_scheduler(service: &LlmService, view: &View, findings: &mut Findings) {
    let (path, choice) = (
        Path::annotation(gateway::SCHEDULER),
        service.annotation(gateway::SCHEDULER),
    );
    let needs_gateway = sleeps(service) || is_protected(&service.metadata, view);
    let had_no_pools = || {
        State::of(&service.metadata).is_scheduled_by_gateway == Some(true)
            || !view.serves(Kind::InferencePool)
    };
    match choice {
        Some("llm-d") if needs_gateway => {
            findings.warn(
                &path,
                "has no effect on a service that sleeps or is protected",
            );
        }
        Some("gateway") if has_own_pool(&service.spec) => {
            let message = "leaves the pool in spec.router.scheduler unused: the gateway sends \
                           requests to port 8000 of this service's own pods";
            findings.warn(&path, message);
        }
        Some("gateway") => {}
        _ if needs_gateway || service.spec.scheduler().is_none() => {}
        None if had_no_pools() => {}
        _ => {
            let keys = [
                gateway::FALLBACK,
                gateway::EXPLAIN_PICKS,
                gateway::MAX_REPLICAS,
            ];
            for key in keys
                .into_iter()
                .filter(|key| service.annotation(key).is_some())
            {
                let message = format!(
                    "needs requests to pass Salver's gateway, and llm-d's scheduler sends them \
                     straight to the pods; add {}: gateway",
                    gateway::SCHEDULER
                );
                findings.warn(&Path::annotation(key), message);
            }
        }
    }
}

fn warn_of_maximum(service: &LlmService, findings: &mut Findings) {
    let maximum = number(&service.metadata, gateway::MAX_REPLICAS);
    let Some(maximum) = maximum.filter(|_| !sleeps(service)) else {
        return;
    };
    let path = Path::annotation(gateway::MAX_REPLICAS);
    if let Some(field) = autoscaler(service) {
        findings.warn(&path, format!("has no effect on a service with {field}"));
    } else if service.spec.workload.replicas > Some(maximum as i32) {
        findings.warn(
            &path,
            "is below spec.replicas, which is the least that it runs",
        );
    }
}

/// Warns if another namespace already serves a model of this name, and gives the qualified name
/// that callers must use.
fn warn_of_shared_names(
    service: &LlmService,
    old: Option<&LlmService>,
    view: &View,
    findings: &mut Findings,
) {
    if !view.installation().has_gateway {
        return;
    }
    let namespace = service.namespace();
    let is_new = |name: &str| old.is_none_or(|old| old.model_names().all(|it| it != name));
    for (index, name) in service.model_names().enumerate() {
        let mut others = view.peek(&Tag::PlainModel(name.to_owned()));
        let cause = match view.config::<Salver>().pinned_models.get(name) {
            _ if !is_new(name) => continue,
            Some(owner) if owner != namespace => "is pinned to another namespace",
            None if others.any(|other| other.key.namespace != namespace) => {
                "is also served in another namespace, so the gateway will refuse that plain name \
                 for both"
            }
            _ => continue,
        };
        let path = match index.checked_sub(1) {
            None => Path::of("spec.model"),
            Some(adapter) => Path::of("spec.model.lora.adapters").index(adapter),
        };
        let qualified = published(namespace, name);
        let message = format!("{name:?} {cause}; ask for {qualified:?}, or choose another name");
        findings.warn(&path.key("name"), message);
    }
}
