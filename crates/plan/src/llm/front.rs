//! What an LLMInferenceService asks of the gateway.

use salver_api::Kind;
use salver_api::config::{Ingress, Salver};
use salver_api::field::Path;
use salver_api::gateway::{
    self, Component, GroupMembership, Port, Route, Scaling, Target, Version,
};
use salver_api::llm::{LlmService, published};

use super::status::{self, Draft};
use super::{Context, names};
use crate::admit::Findings;
use crate::gateway::{Front, fault, number, put_scaling};
use crate::{Event, Failure, Result, Tag, View};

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
        findings.refuse(&Path::annotation(gateway::SCALE_TO_ZERO), rule);
    }
}

/// Tells whoever takes a model name that another namespace has what callers must use in its place.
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
        let mut others = view.glance(&Tag::PlainModel(name.to_owned()));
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

/// A scheduler sends requests straight to the pods, so for a service that sleeps the gateway takes
/// its place.
pub(super) fn prepare(cx: &mut Context, front: &mut Front, draft: &mut Draft) {
    // The gateway speaks no TLS.
    front.is_on &= !cx.view.config::<Ingress>().llm_tls;
    front.respect_policies_for(|| super::workload::pod_labels(cx));
    if sleeps(&cx.service) && front.is_on {
        cx.service
            .spec
            .router
            .iter_mut()
            .for_each(|router| router.scheduler = None);
    } else if sleeps(&cx.service) && cx.is_spec_new() {
        let message = format!(
            "{} has no effect, since Salver's gateway does not serve this service",
            gateway::SCALE_TO_ZERO
        );
        draft.events.push(Event::warning("NoGateway", message));
    }
}

pub(super) fn plan(cx: &Context, front: &mut Front, draft: &mut Draft) -> Result<()> {
    // Admission has not seen what the configs add.
    let mut findings = Findings::default();
    check(&cx.service, &mut findings);
    findings
        .errors
        .first()
        .map_or(Ok(()), |error| Err(Failure::invalid(error.to_string())))?;

    let (name, sleeps) = (cx.service.name(), sleeps(&cx.service));
    front.route = Route::default();
    front.claim_models(cx.service.model_names().map(str::to_owned));
    front.route.group = cx.spec().route().and_then(|route| {
        Some(GroupMembership {
            name: route.group.clone()?,
            weight: route.weight.unwrap_or(0).try_into().unwrap_or(0),
        })
    });
    let component = Component {
        name: COMPONENT.to_owned(),
        service: cx.name(names::SERVICE_SUFFIX),
        ports: vec![Port {
            name: Some(cx.scheme().to_owned()),
            ..Port::default()
        }],
        versions: vec![Version {
            pods: gateway::engines(name),
            percent: 100,
            ports: vec![names::PORT as u16],
        }],
        is_scaled: sleeps && front.is_on,
        fault: fault(&draft.conditions.get(status::MAIN)).filter(|_| sleeps),
        ..Component::default()
    };
    let Some(service) = draft.child(Kind::Service, &component.service) else {
        return Ok(());
    };
    let is_through = front.add(component, sleeps, service, &cx.live)?;

    let setting = |key| number(&cx.service.metadata, key);
    let scaling = is_through.then(|| Scaling {
        of: format!("{name}/{COMPONENT}"),
        percent: 100,
        min: 0,
        max: setting(gateway::MAX_REPLICAS)
            .map(|max| max as i32)
            .or(cx.spec().workload.replicas)
            .unwrap_or(1)
            .max(1),
        target: Target::Concurrency(
            setting(gateway::TARGET_CONCURRENCY).unwrap_or(DEFAULT_CONCURRENCY),
        ),
        idle: setting(gateway::IDLE_SECONDS).unwrap_or(gateway::DEFAULT_IDLE),
    });
    if let Some(deployment) = draft.child(Kind::Deployment, &cx.name("-kserve")) {
        put_scaling(deployment, scaling, &cx.live);
    }
    if let Some(outage) = front.outage() {
        draft.conditions.set(status::MAIN, outage);
    }
    Ok(())
}
