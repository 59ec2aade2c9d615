//! What an InferenceService asks of the gateway.

use salver_api::config::{Ingress, ServiceDefaults};
use salver_api::gateway::{Component, Scaling, Version};
use salver_api::inference_service::{InferenceService, Mode, Role, Status, Traffic};
use salver_api::keys;

use super::build::Builder;
use super::build::revision;
use super::{Context, context, names, route};
use crate::core::pod::{ContainerExt, PodExt, model_name_flag};
use crate::core::{Result, View};
use crate::gateway::{History, claims, fault, is_redirected};
use crate::health::deployment;
use crate::hosts;
use crate::release::Candidate;
use crate::workload::gateway::{can_redirect, component, is_scaled, scaling, version};
use crate::workload::{Scaler, Workload};

/// A status with nothing but defaults does not count.
pub(super) fn history(status: &Status) -> History<'_> {
    if status.conditions.is_empty() && status.annotations.is_none() {
        return History::None;
    }
    History::Ran(status.annotations.as_ref())
}

/// Whether the service's requests can go through the gateway. Not with a headless Service, whose
/// callers connect to the pod's own port.
pub(super) fn is_available(
    service: &InferenceService,
    old: Option<&InferenceService>,
    view: &View,
) -> bool {
    let status = old.and_then(|old| old.status.as_ref());
    context::mode(service, view) == Mode::Standard
        && crate::gateway::serves(
            &service.metadata,
            status.map_or(History::None, history),
            view,
        )
        && !view.config::<ServiceDefaults>().headless
}

/// Where the Gateway API sees every request for the predictor, it splits them itself.
fn splits_canaries(service: &InferenceService, config: &Ingress) -> bool {
    let has_callers = service.spec.transformer.is_some() || service.spec.explainer.is_some();
    !service.canaries().is_empty()
        && (has_callers || !config.enable_gateway_api || !route::is_exposed(service, config))
}

/// A component's part in the gateway.
pub(super) struct Connection {
    /// For the route.
    pub component: Option<Component>,
    /// Set if the stable Deployment's replica count follows the gateway's load.
    pub scaling: Option<Scaling>,
    /// For the status, while there is a candidate.
    pub traffic: Option<Vec<Traffic>>,
}

/// A `candidate` comes with the newest spec's workload.
pub(super) fn connect(
    builder: &Builder,
    role: Role,
    stable: &Workload,
    scaler: Scaler,
    candidate: Option<(&Candidate, &Workload)>,
    earlier: &[Component],
) -> Result<Connection> {
    let Builder {
        cx,
        report,
        routing,
        components,
    } = *builder;
    let owner = &cx.owner();
    let mut others = if role == Role::Predictor {
        named_canaries(builder)
    } else {
        Vec::new()
    };
    let mut traffic = None;
    if let Some((candidate, newest)) = candidate {
        let next = candidate_version(builder, role, stable, candidate, newest);
        traffic = Some(vec![
            share(candidate.deployment.name(), next.percent, true),
            share(&stable.name, 100 - next.percent.min(100), false),
        ]);
        others.push(Version {
            percent: if candidate.is_unmixed {
                next.percent
            } else {
                0
            },
            ..next
        });
    }

    let is_scaled = is_scaled(owner, stable, scaler, routing);
    let component = Component {
        is_scaled,
        fault: fault(&report.readiness(role)).filter(|_| is_scaled),
        hosts: claims(public_hosts(cx, role)),
        model: model_name(cx, stable),
        ..component(role.as_str(), stable, others)
    };
    // A promotion rolls the callers, whose pods have the old predictor's address, and may roll the
    // new predictor.
    let is_rolled_out = || {
        let mut stable = components.iter().filter(|it| !it.is_canary);
        cx.is_spec_unchanged()
            && stable.all(|it| {
                deployment::observe(&cx.live, &it.workload.name, Vec::new())
                    .latest
                    .is_true()
            })
    };
    let candidate_pods = names::app(&revision::name(&stable.name));
    let component = routing.with_retiring(component, &candidate_pods, is_rolled_out, &cx.live);

    let splits = stable.settings.canary_traffic_percent.is_some()
        || cx.releaser.is_on()
        || candidate.is_some()
        || (role == Role::Predictor && splits_canaries(&cx.service, cx.view.config()));
    let falls_back = routing.fallback().is_some() && role == cx.service.entry();
    let needs_redirect = is_scaled
        || routing.is_protecting()
        || ((splits || falls_back) && can_redirect(owner, stable, routing));
    let component = routing.connect(component, needs_redirect, earlier, &cx.live)?;
    let scaled = component
        .as_ref()
        .filter(|it| is_scaled && is_redirected(it));
    let scaling = scaled.map(|it| Scaling {
        percent: it.versions[0].percent,
        ..scaling(owner, &it.name, &stable.settings)
    });
    Ok(Connection {
        component,
        scaling,
        traffic,
    })
}

/// A named canary has a Service of its own, which must not lead around the gateway.
pub(super) fn connect_canary(
    builder: &Builder,
    canary: &Workload,
    earlier: &[Component],
) -> Result<Option<Component>> {
    let routing = builder.routing;
    if !routing.is_protecting() && routing.previous(&canary.name).is_none() {
        return Ok(None);
    }
    let component = component(&canary.name, canary, Vec::new());
    let component = routing.connect(
        component,
        routing.is_protecting(),
        earlier,
        &builder.cx.live,
    )?;
    Ok(component.filter(|it| it.redirect.is_some()))
}

fn named_canaries(Builder { cx, components, .. }: &Builder) -> Vec<Version> {
    let resolved = components
        .iter()
        .filter(|it| it.is_canary)
        .map(|it| &it.workload);
    let versions = resolved
        .zip(cx.service.canaries())
        .map(|(workload, canary)| {
            // Only pods of the spec's own version may get its share.
            let is_mixed = deployment::has_old_pods(&cx.live, &workload.name);
            let percent = if is_mixed {
                0
            } else {
                canary.traffic_percent.clamp(0, 100)
            };
            version(&workload.name, workload, percent.unsigned_abs())
        });
    versions.collect()
}

fn candidate_version(
    builder: &Builder,
    role: Role,
    stable: &Workload,
    candidate: &Candidate,
    newest: &Workload,
) -> Version {
    let next = version(candidate.deployment.name(), newest, candidate.percent);
    let previous = builder
        .routing
        .previous(role.as_str())
        .and_then(|old| old.versions.first());
    // While the stable pods are replaced by ones with other ports, no one port reaches them all.
    let changes_ports = stable.pinned.is_none()
        && candidate.is_unmixed
        && previous.is_some_and(|old| old.ports != next.ports);
    match (builder.routing.is_enabled, changes_ports) {
        (false, _) => Version { percent: 0, ..next },
        (true, true) => Version {
            percent: 100,
            ..next
        },
        (true, false) => next,
    }
}

fn share(deployment: &str, percent: u32, is_latest: bool) -> Traffic {
    Traffic {
        revision_name: Some(deployment.to_owned()),
        latest_revision: Some(is_latest),
        percent: Some(percent.into()),
        ..Traffic::default()
    }
}

/// `None` where the server finds its models' names in its files, or loads TrainedModels.
fn model_name(cx: &Context, workload: &Workload) -> Option<String> {
    if cx.service.spec.predictor.is_multi_model() {
        return None;
    }
    let pod = &workload.pod;
    let server = (pod.container(keys::TRANSFORMER_CONTAINER)).or(pod.containers.first())?;
    let name = model_name_flag(server).or(server.var("MLSERVER_MODEL_NAME"));
    name.filter(|name| !name.is_empty() && !name.contains("$("))
        .map(str::to_owned)
}

/// The hosts of its Ingress or HTTPRoutes. A name that makes no valid host is still reached by its
/// path.
fn public_hosts(cx: &Context, role: Role) -> Vec<String> {
    let config = cx.view.config::<Ingress>();
    let host = |name: &str| hosts::public_host(name, &cx.service.metadata, config).ok();
    let whole = host(cx.service.name()).filter(|_| role == cx.service.entry());
    let domains = std::slice::from_ref(&config.ingress_domain);
    let whole = whole.map(|host| route::with_additional_hosts(host, domains, config));
    whole
        .into_iter()
        .flatten()
        .chain(host(&cx.name_of(role)))
        .collect()
}
