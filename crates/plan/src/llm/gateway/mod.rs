//! What an LLMInferenceService asks of the gateway.

mod scaling;
pub(super) mod scheduling;
pub(super) mod validate;

use salver_api::condition::Truth;
use salver_api::config::Ingress;
use salver_api::gateway::{self, Component, GroupMembership, Port, Scaling, ServiceRoute, Version};
use salver_api::llm::{LlmService, Status};
use salver_api::{Kind, Reason, keys};

use super::release::{self, Released};
use super::workload::{self, Engine, sidecar};
use super::{Context, Outcome, names, status};
use crate::core::conditions::Verdict;
use crate::core::{Child, Event, Findings, Pass, PlanFailure, Result, View};
use crate::gateway::{History, Routing, child_with_scaling, fault, is_redirected, redirect};

pub(super) const COMPONENT: &str = "engine";

fn sleeps(service: &LlmService) -> bool {
    service.annotation(gateway::SCALE_TO_ZERO) == Some("true")
}

/// The callers of its Service then speak TLS, which the gateway's ports for Services do not.
pub(super) fn has_tls(view: &View) -> bool {
    view.config::<Ingress>().llm_tls
}

fn can_redirect(cx: &Context, routing: &Routing) -> bool {
    routing.is_enabled && !has_tls(cx.view)
}

fn history(status: &Status) -> History<'_> {
    if status.conditions.is_empty() {
        return History::None;
    }
    History::Ran(Some(&status.annotations))
}

/// `is_combined` says whether the spec in `cx` is the merged one.
pub(super) fn routing<'a>(
    cx: &Context,
    written: &'a LlmService,
    is_combined: bool,
    pass: Pass<'a>,
) -> Routing<'a> {
    let routing = Routing::new(
        Kind::LlmService,
        &written.metadata,
        history(&cx.previous),
        pass,
    )
    .respecting_live_pods(&cx.live);
    // The route may be in a config that cannot be read just now.
    let may_inherit = !is_combined && written.spec.base_refs().next().is_some();
    let has_own_route = cx.spec().route().is_some() || (may_inherit && routing.was_public());
    routing.with_own_route(has_own_route)
}

/// Takes account of the pods that are about to be planned.
pub(super) fn for_running<'a>(cx: &Context, routing: Routing<'a>) -> Routing<'a> {
    let (main, prefill) = workload::engines(cx);
    let engines = || [&main].into_iter().chain(&prefill);
    let joins_another = routing.is_protecting()
        && engines().any(|engine| {
            let labels = engine.serving_labels(cx);
            labels
                .get(keys::NAME_LABEL)
                .is_some_and(|it| it != cx.service.name())
        });
    let pods = engines().flat_map(|it| it.spec.template.iter().chain(&it.spec.worker));
    let routing = pods.fold(routing, |routing, pod| routing.with_pod(pod));
    engines()
        .fold(routing, |routing, it| {
            routing.respecting_pod(|| it.serving_labels(cx))
        })
        .unprotectable_if(
            has_tls(cx.view),
            "with enableLLMInferenceServiceTLS, its Service cannot lead to the gateway",
        )
        .unprotectable_if(joins_another, "its pods are labelled as another service's")
}

/// The route, and `workloads` with their Service and replica counts adapted to it.
pub(super) fn plan(
    cx: &Context,
    routing: &Routing,
    mut workloads: Outcome,
    released: &Released,
) -> (Outcome, ServiceRoute) {
    if workloads.failure.is_some() {
        return (workloads, routing.unchanged_route());
    }
    let (main, prefill) = workload::engines(cx);
    let route = match route(cx, routing, &workloads, released) {
        Ok(route) => route,
        Err(failure) => {
            return (
                workloads.and(Outcome::failed(status::MAIN, failure)),
                routing.unchanged_route(),
            );
        }
    };
    let is_redirected = route.components.iter().any(is_redirected);
    let follows_load = is_redirected && scaling::follows_load(cx, routing);
    let service = cx.name(names::SERVICE_SUFFIX);
    let adapt = |(condition, mut child): (_, Child)| {
        if is_redirected {
            child = child.map_service(&service, redirect);
        }
        let mut engines = [&main].into_iter().chain(&prefill);
        let scaling = |engine| scaling::of(engine, cx).filter(|_| follows_load);
        if let Some(engine) = engines.find(|engine| engine.name(cx) == child.key.name) {
            let percent = 100 - released.percent.unwrap_or(0).min(100);
            let share = scaling(engine).map(|all| Scaling { percent, ..all });
            child = child_with_scaling(child, share, &cx.live);
        } else if let Some(percent) = released.sized_for
            && child.key.name == release::candidate_name(cx)
        {
            let share = scaling(&main).map(|all| all.for_candidate(percent));
            child = child_with_scaling(child, share, &cx.live);
        }
        (condition, child)
    };
    workloads.children = workloads.children.into_iter().map(adapt).collect();
    if let Some(idle) = prefill.and_then(|it| explain_idle_prefill(cx, routing, &it, &workloads)) {
        workloads = workloads.and(idle);
    }
    if let Some(outage) = routing.outage(&route) {
        workloads = workloads.and(Outcome::verdict(main.condition(), outage));
    }
    (workloads, route)
}

fn route(
    cx: &Context,
    routing: &Routing,
    workloads: &Outcome,
    released: &Released,
) -> Result<ServiceRoute> {
    // Admission has not seen what the configs add.
    let mut findings = Findings::default();
    validate::annotations(&cx.service, &mut findings);
    if let Some(error) = findings.errors.first() {
        return Err(PlanFailure::invalid(error.to_string()));
    }
    let (main, _) = workload::engines(cx);
    let is_scaled = scaling::follows_load(cx, routing);
    let engine = Component {
        name: COMPONENT.to_owned(),
        service: cx.name(names::SERVICE_SUFFIX),
        ports: vec![port(cx)],
        versions: versions(cx, released.percent),
        trial: released.progress.as_ref().and_then(|it| it.trial.clone()),
        is_scaled,
        fault: workloads
            .condition(main.condition())
            .and_then(fault)
            .filter(|_| is_scaled),
        ..Component::default()
    };
    let needs_redirect = is_scaled
        || cx.is_scheduled_by_gateway
        || released.percent.is_some()
        || (routing.fallback().is_some() && can_redirect(cx, routing));
    let engine = routing.connect(engine, needs_redirect, &[], &cx.live)?;
    let group = cx.spec().route().and_then(|route| {
        Some(GroupMembership {
            name: route.group.clone()?,
            weight: route.weight.unwrap_or(0).try_into().unwrap_or(0),
        })
    });
    let names = released.model_names(cx);
    Ok(ServiceRoute {
        base_model: names.first().filter(|_| names.len() > 1).cloned(),
        models: routing.claim_models(names.into_iter()),
        group,
        components: engine.into_iter().chain(prefill(cx, is_scaled)).collect(),
        ..ServiceRoute::default()
    })
}

/// With the `percent` of a release, its pods are the second version.
fn versions(cx: &Context, percent: Option<u32>) -> Vec<Version> {
    let name = cx.service.name();
    let stable = Version {
        percent: 100 - percent.unwrap_or(0).min(100),
        ..version(gateway::llm_pod_group(name), cx)
    };
    let candidate = percent.map(|percent| Version {
        percent,
        ..version(gateway::candidate_pod_group(name), cx)
    });
    [stable].into_iter().chain(candidate).collect()
}

fn is_split_by_gateway(cx: &Context) -> bool {
    cx.is_scheduled_by_gateway && cx.spec().prefill.is_some() && sidecar::is_present(cx)
}

/// If the engines have another protocol, it has no version, and the decode pods read their own
/// prompts. It still tells the gateway that no caller may name a host to those engines.
fn prefill(cx: &Context, is_scaled: bool) -> Option<Component> {
    let pods = version(gateway::prefill_pod_group(cx.service.name()), cx);
    is_split_by_gateway(cx).then(|| Component {
        name: gateway::PREFILL.to_owned(),
        ports: vec![port(cx)],
        versions: Vec::from_iter(sidecar::other_protocol(cx).is_none().then_some(pods)),
        is_scaled,
        ..Component::default()
    })
}

/// Says why the prefill pods get no requests, if they get none. The service works all the same, so
/// their condition stays true.
fn explain_idle_prefill(
    cx: &Context,
    routing: &Routing,
    prefill: &Engine,
    workloads: &Outcome,
) -> Option<Outcome> {
    let flag = sidecar::other_protocol(cx).filter(|_| is_split_by_gateway(cx))?;
    let message = format!(
        "the prefill pods get no requests, since the routing sidecar has {flag} and Salver's \
         gateway speaks only nixlv2; use vLLM's NixlConnector, or llm-d's scheduler"
    );
    let was_idle = (routing.previous(gateway::PREFILL)).is_some_and(|it| it.versions.is_empty());
    let event = (!was_idle).then(|| Event::warning(Reason::UnsupportedConnector, message.clone()));
    let ready = workloads
        .condition(prefill.condition())
        .is_some_and(Verdict::is_true);
    let verdict = Verdict::new(Truth::True, Reason::UnsupportedConnector, message);
    let outcome = ready.then(|| Outcome::verdict(prefill.condition(), verdict));
    Some(outcome.unwrap_or_default().with_event(event))
}

fn port(cx: &Context) -> Port {
    Port {
        name: Some(cx.scheme().to_owned()),
        ..Port::default()
    }
}

/// A group of several nodes has one server, in its leader, which spreads requests over the ranks.
/// So every kind of workload has one port.
fn version(pods: String, cx: &Context) -> Version {
    Version {
        pods,
        percent: 100,
        ports: vec![names::PORT as u16],
        pin: has_tls(cx.view).then(|| workload::certificate::pin(cx)),
    }
}
