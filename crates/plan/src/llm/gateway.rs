//! What an LLMInferenceService asks of the gateway.

use salver_api::config::{Ingress, Salver};
use salver_api::field::Path;
use salver_api::gateway::{
    self, Component, GroupMembership, Port, ScaleTarget, Scaling, ServiceRoute, Version,
};
use salver_api::llm::{LlmService, published};
use salver_api::{Kind, Reason, keys};

use super::{Context, Outcome, names, status, workload};
use crate::core::{Child, Event, Findings, Pass, PlanFailure, Result, Tag, View};
use crate::gateway::{History, Routing, fault, is_redirected, number, redirect, with_scaling};

const COMPONENT: &str = "engine";
const DEFAULT_CONCURRENCY: u32 = 100;

fn sleeps(service: &LlmService) -> bool {
    service.annotation(gateway::SCALE_TO_ZERO) == Some("true")
}

pub(super) fn check(service: &LlmService, findings: &mut Findings) {
    crate::gateway::check_annotations(&service.metadata, findings);
    let (spec, workload) = (&service.spec, &service.spec.workload);
    let fields = [
        ("worker", workload.worker.is_some()),
        ("prefill", spec.prefill.is_some()),
        ("scaling", workload.scaling.is_some()),
    ];
    if let Some((field, _)) = fields
        .into_iter()
        .find(|(_, is_set)| *is_set && sleeps(service))
    {
        let rule = format!(
            "is for one Deployment with no other autoscaler, and this service has spec.{field}"
        );
        findings.reject(&Path::annotation(gateway::SCALE_TO_ZERO), rule);
    }
}

/// Warns if another namespace already serves a model of this name, and gives the qualified name
/// that callers must use.
pub(super) fn warn_of_shared_names(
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

/// `is_combined` says whether the spec in `cx` is the merged one.
pub(super) fn routing<'a>(
    cx: &Context,
    written: &'a LlmService,
    is_combined: bool,
    pass: Pass<'a>,
) -> Routing<'a> {
    let history = if cx.previous.conditions.is_empty() {
        History::None
    } else {
        History::Ran(Some(&cx.previous.annotations))
    };
    let routing = Routing::new(Kind::LlmService, &written.metadata, history, pass)
        .respecting_live_pods(&cx.live);
    // The route may be in a config that cannot be read just now.
    let may_inherit = !is_combined && written.spec.base_refs().next().is_some();
    let has_own_route = cx.spec().route().is_some() || (may_inherit && routing.was_public());
    routing.with_own_route(has_own_route)
}

/// Takes account of the pods that are about to be planned.
pub(super) fn for_running<'a>(cx: &Context, routing: Routing<'a>) -> Routing<'a> {
    let is_disaggregated = cx.spec().prefill.is_some() && cx.spec().scheduler().is_some();
    let joins_another = routing.is_protecting()
        && workload::pod_labels(cx)
            .get(keys::NAME_LABEL)
            .is_some_and(|it| it != cx.service.name());
    let workloads = [&cx.spec().workload].into_iter().chain(&cx.spec().prefill);
    let pods = workloads.flat_map(|it| it.template.iter().chain(&it.worker));
    pods.fold(routing, |routing, pod| routing.with_pod(pod))
        .respecting_pod(|| workload::pod_labels(cx))
        .unprotectable_if(
            has_tls(cx),
            "with enableLLMInferenceServiceTLS, its Service cannot lead to the gateway",
        )
        .unprotectable_if(
            is_disaggregated,
            "prefill needs the scheduler, which sends requests straight to the pods",
        )
        .unprotectable_if(joins_another, "its pods are labelled as another service's")
}

/// The callers of its Service then speak TLS, which the gateway's ports for Services do not.
fn has_tls(cx: &Context) -> bool {
    cx.view.config::<Ingress>().llm_tls
}

/// A scheduler sends requests straight to the pods, so for a service that sleeps or is protected
/// the gateway takes its place. Returns a warning if the gateway cannot.
pub(super) fn replace_scheduler(cx: &mut Context, routing: &Routing) -> Option<Event> {
    if !sleeps(&cx.service) && !routing.is_protecting() {
        return None;
    }
    if routing.is_enabled && !has_tls(cx) {
        cx.service.spec.router.as_mut()?.scheduler = None;
        return None;
    }
    let message = format!(
        "{} has no effect, since this service's Service cannot lead to Salver's gateway",
        gateway::SCALE_TO_ZERO
    );
    cx.is_spec_new()
        .then(|| Event::warning(Reason::NoGateway, message))
}

/// The route, and `workloads` with their Service and Deployment adapted to it.
pub(super) fn plan(
    cx: &Context,
    routing: &Routing,
    mut workloads: Outcome,
) -> (Outcome, ServiceRoute) {
    if workloads.failure.is_some() {
        return (workloads, routing.unchanged_route());
    }
    let route = match route(cx, routing, &workloads) {
        Ok(route) => route,
        Err(failure) => {
            return (
                workloads.and(Outcome::failed(status::MAIN, failure)),
                routing.unchanged_route(),
            );
        }
    };
    let is_redirected = route.components.iter().any(is_redirected);
    let follows_load = is_redirected && sleeps(&cx.service);
    let service = cx.name(names::SERVICE_SUFFIX);
    let deployment = cx.name("-kserve");
    let adapt = |(condition, mut child): (_, Child)| {
        if is_redirected {
            child = child.map_service(&service, redirect);
        }
        let scaled = |it| with_scaling(it, follows_load.then(|| scaling(cx)), &cx.live);
        (condition, child.map_deployment(&deployment, scaled))
    };
    workloads.children = workloads.children.into_iter().map(adapt).collect();
    if let Some(outage) = routing.outage(&route) {
        workloads = workloads.and(Outcome::verdict(status::MAIN, outage));
    }
    (workloads, route)
}

fn route(cx: &Context, routing: &Routing, workloads: &Outcome) -> Result<ServiceRoute> {
    // Admission has not seen what the configs add.
    let mut findings = Findings::default();
    check(&cx.service, &mut findings);
    if let Some(error) = findings.errors.first() {
        return Err(PlanFailure::invalid(error.to_string()));
    }
    let sleeps = sleeps(&cx.service) && !has_tls(cx);
    let component = Component {
        name: COMPONENT.to_owned(),
        service: cx.name(names::SERVICE_SUFFIX),
        ports: vec![Port {
            name: Some(cx.scheme().to_owned()),
            ..Port::default()
        }],
        versions: vec![Version {
            pods: gateway::llm_pod_group(cx.service.name()),
            percent: 100,
            ports: vec![names::PORT as u16],
            pin: has_tls(cx).then(|| workload::certificate::pin(cx)),
        }],
        is_scaled: sleeps && routing.is_enabled,
        fault: workloads
            .condition(status::MAIN)
            .and_then(fault)
            .filter(|_| sleeps),
        ..Component::default()
    };
    let group = cx.spec().route().and_then(|route| {
        Some(GroupMembership {
            name: route.group.clone()?,
            weight: route.weight.unwrap_or(0).try_into().unwrap_or(0),
        })
    });
    Ok(ServiceRoute {
        models: routing.claim_models(cx.service.model_names().map(str::to_owned)),
        group,
        components: Vec::from_iter(routing.connect(
            component,
            sleeps || routing.is_protecting(),
            &[],
            &cx.live,
        )?),
        ..ServiceRoute::default()
    })
}

fn scaling(cx: &Context) -> Scaling {
    let setting = |key| number(&cx.service.metadata, key);
    let maximum = setting(gateway::MAX_REPLICAS).map(|max| max as i32);
    Scaling {
        of: format!("{}/{COMPONENT}", cx.service.name()),
        percent: 100,
        min: 0,
        max: maximum.or(cx.spec().workload.replicas).unwrap_or(1).max(1),
        target: ScaleTarget::Concurrency(
            setting(gateway::TARGET_CONCURRENCY).unwrap_or(DEFAULT_CONCURRENCY),
        ),
        idle: setting(gateway::IDLE_SECONDS).unwrap_or(gateway::DEFAULT_IDLE),
    }
}
