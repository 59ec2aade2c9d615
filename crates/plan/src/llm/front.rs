//! What an LLMInferenceService asks of the gateway.

use salver_api::Kind;
use salver_api::config::Ingress;
use salver_api::field::Path;
use salver_api::gateway::{self, Component, Port, Route, Scaling, Target, Version};
use salver_api::llm::LlmService;

use super::status::{self, Draft};
use super::{Context, names};
use crate::admit::Findings;
use crate::gateway::{Front, fault, number, put_scaling};
use crate::{Event, Failure, Result};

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

/// A scheduler sends requests straight to the pods, so for a service that sleeps the gateway takes
/// its place.
pub(super) fn prepare(cx: &mut Context, front: &mut Front, draft: &mut Draft) {
    // The gateway speaks no TLS.
    front.is_on &= !cx.view.config::<Ingress>().llm_tls;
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
