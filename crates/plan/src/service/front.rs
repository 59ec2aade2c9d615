//! What an InferenceService asks of the gateway.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::config::{Ingress, ServiceDefaults};
use salver_api::gateway::{self, Path, Port, Scaling, Target, Version};
use salver_api::inference_service::{
    Canary, Component, InferenceService, Mode, Role, ScaleMetric, Status, Traffic,
};
use salver_api::{StringMap, keys};

use super::build::Own;
use super::build::revision::{self, Candidate};
use super::resolve::Workload;
use super::status::Report;
use super::{Context, build, context, names, route};
use crate::gateway::{Front, claims, fault, number, put_scaling};
use crate::graph::endpoint::name_in_arguments;
use crate::health::deployment;
use crate::pod::{ContainerExt, PodExt};
use crate::{Result, View};

/// Knative's, so that a manifest that was written for it scales alike.
const DEFAULT_CONCURRENCY: u32 = 100;
const DEFAULT_RPS: u32 = 200;

/// The annotations of a status, if it is that of a service that has run.
pub(super) fn history(status: &Status) -> Option<Option<&StringMap>> {
    (!status.conditions.is_empty() || status.annotations.is_some())
        .then_some(status.annotations.as_ref())
}

/// Whether the gateway could stand in a service's path. A caller of a headless Service dials the
/// pod's own port.
pub(super) fn is_available(
    service: &InferenceService,
    old: Option<&InferenceService>,
    view: &View,
) -> bool {
    let previous = old.and_then(|old| history(old.status.as_ref()?));
    context::mode(service, view) == Mode::Standard
        && crate::gateway::serves(&service.metadata, previous, view)
        && !view.config::<ServiceDefaults>().headless
}

/// Whether a component under the default autoscaler class asks for what only the gateway can
/// measure.
pub(super) fn follows_load(spec: &Component) -> bool {
    spec.min_replicas == Some(0)
        || spec
            .scale_metric
            .is_some_and(|metric| !metric.is_resource())
}

/// Where the Gateway API sees every request for the predictor, it splits them itself.
pub(super) fn splits_canaries(service: &InferenceService, config: &Ingress) -> bool {
    let has_callers = service.spec.transformer.is_some() || service.spec.explainer.is_some();
    !service.canaries().is_empty()
        && (has_callers || !config.enable_gateway_api || !route::is_exposed(service, config))
}

/// Adds a component to the route. Returns whether its replica count now follows the gateway's load.
pub(super) fn add_stable(
    cx: &Context,
    workload: &Workload,
    all: &[Workload],
    may_scale: bool,
    own: &mut Own,
    front: &mut Front,
    report: &mut Report,
) -> Result<bool> {
    let (role, is_usable) = (
        workload.role,
        front.is_on && !build::is_headless(cx, workload),
    );
    let candidate = own.candidate.as_ref();
    let canaries = all
        .iter()
        .filter(|other| other.is_canary && role == Role::Predictor)
        .zip(cx.service.canaries());
    let of_canary = |(other, canary): (&Workload, _)| {
        // Only pods of the spec's own version may get its share.
        version(
            &other.name,
            other,
            if deployment::has_old_pods(&cx.live, &other.name) {
                0
            } else {
                percent_of(canary)
            },
        )
    };
    let mut others = Vec::from_iter(canaries.map(of_canary));
    let old_stable = front
        .old(name(cx, role))
        .and_then(|old| old.versions.first());
    let traffic = candidate.map(
        |Candidate {
             deployment,
             workload: newest,
             percent,
             is_pure,
         }| {
            let mut next = version(&deployment.key.name, newest, *percent);
            // While the stable pods are replaced by ones with other ports, no one port reaches them
            // all.
            if workload.pinned.is_none()
                && *is_pure
                && old_stable.is_some_and(|old| old.ports != next.ports)
            {
                next.percent = 100;
            }
            if !front.is_on {
                next.percent = 0;
            }
            let shares = vec![
                share(&deployment.key.name, next.percent, true),
                share(&workload.name, 100 - next.percent.min(100), false),
            ];
            others.push(Version {
                percent: if *is_pure { next.percent } else { 0 },
                ..next
            });
            shares
        },
    );
    report
        .status
        .components
        .entry(role.as_str().to_owned())
        .or_default()
        .traffic = traffic;
    let is_scaled = is_usable && may_scale && follows_load(&workload.spec);
    let splits = workload.spec.canary_traffic_percent.is_some()
        || candidate.is_some()
        || (role == Role::Predictor && splits_canaries(&cx.service, cx.view.config()));
    let fault = fault(&report.is_ready(role)).filter(|_| is_scaled);
    let mut component = gateway::Component {
        is_scaled,
        fault,
        ..component(cx, workload, others)
    };
    // A promotion rolls the callers, whose pods have the old predictor's address, and may roll the
    // new predictor.
    let has_rolled = |it: &Workload| {
        deployment::observe(&cx.live, &it.name, Vec::new())
            .latest
            .holds()
    };
    let is_rolled_out =
        || cx.is_spec_unchanged() && all.iter().filter(|it| !it.is_canary).all(has_rolled);
    front.retire(
        &mut component,
        &names::app(&revision::name(&workload.name)),
        is_rolled_out,
        &cx.live,
    );
    let left = component.versions[0].percent;
    let is_through = front.add(
        component,
        is_scaled || (is_usable && splits),
        &mut own.service,
        &cx.live,
    )?;

    let scaling = (is_scaled && is_through).then(|| scaling(cx, workload));
    put_scaling(
        &mut own.deployment,
        scaling.clone().map(|all| Scaling {
            percent: left,
            ..all
        }),
        &cx.live,
    );
    if let Some(Candidate {
        deployment,
        percent,
        ..
    }) = &mut own.candidate
    {
        let share = scaling.clone().map(|all| Scaling {
            percent: *percent,
            min: all.min.min(1),
            ..all
        });
        put_scaling(deployment, share, &cx.live);
    }
    Ok(scaling.is_some())
}

/// A canary of a predictor that sleeps is one pod, which sleeps and wakes with it.
pub(super) fn add_canary(
    cx: &Context,
    workload: &Workload,
    may_scale: bool,
    own: &mut Own,
    front: &Front,
) -> bool {
    let stable = front.route.component(Role::Predictor.as_str());
    let sleeps = may_scale
        && cx.service.spec.predictor.component.minimum() == 0
        && stable.is_some_and(|stable| stable.is_scaled && stable.path == Some(Path::Through));
    put_scaling(
        &mut own.deployment,
        sleeps.then(|| scaling(cx, workload)),
        &cx.live,
    );
    sleeps
}

fn name(cx: &Context, role: Role) -> &'static str {
    if cx.live.is_graphs() {
        "router"
    } else {
        role.as_str()
    }
}

fn percent_of(canary: &Canary) -> u32 {
    canary.traffic_percent.clamp(0, 100) as u32
}

fn share(deployment: &str, percent: u32, is_latest: bool) -> Traffic {
    let (revision_name, latest_revision) = (Some(deployment.to_owned()), Some(is_latest));
    Traffic {
        revision_name,
        latest_revision,
        percent: Some(percent.into()),
        ..Traffic::default()
    }
}

fn positive(number: Option<i64>) -> Option<u32> {
    number
        .filter(|number| *number > 0)
        .map(|number| number.try_into().unwrap_or(u32::MAX))
}

fn scaling(cx: &Context, Workload { spec, role, .. }: &Workload) -> Scaling {
    let target = positive(spec.scale_target.map(i64::from));
    let by_concurrency = |target: Option<u32>| {
        let limit = positive(spec.container_concurrency);
        Target::Concurrency(
            target
                .into_iter()
                .chain(limit)
                .min()
                .unwrap_or(DEFAULT_CONCURRENCY),
        )
    };
    Scaling {
        of: format!("{}/{}", cx.service.name(), name(cx, *role)),
        percent: 100,
        min: spec.minimum(),
        max: spec
            .maximum()
            .unwrap_or_default()
            .max(spec.minimum())
            .max(1),
        target: match spec.scale_metric {
            Some(ScaleMetric::Rps) => Target::Rps(target.unwrap_or(DEFAULT_RPS)),
            Some(metric) if metric.is_resource() => by_concurrency(None),
            _ => by_concurrency(target),
        },
        idle: number(&cx.service.metadata, gateway::IDLE_SECONDS).unwrap_or(gateway::DEFAULT_IDLE),
    }
}

fn version(name: &str, workload: &Workload, percent: u32) -> Version {
    let target = |port: Option<IntOrString>| match port {
        Some(IntOrString::Int(port)) => port.try_into().ok(),
        _ => None,
    };
    let ports = build::ports(workload)
        .into_iter()
        .filter_map(|port| target(port.target_port));
    Version {
        pods: names::app(name),
        percent,
        ports: ports.collect(),
    }
}

/// `others` are the versions besides the stable one, which gets what they leave.
fn component(cx: &Context, stable: &Workload, others: Vec<Version>) -> gateway::Component {
    let left = others
        .iter()
        .fold(100, |left: u32, other| left.saturating_sub(other.percent));
    let port = |port| Port {
        is_grpc: build::is_grpc(&port),
        name: port.name,
        door: None,
    };
    gateway::Component {
        name: name(cx, stable.role).to_owned(),
        service: stable.name.clone(),
        hosts: claims(hosts(cx, stable.role)),
        ports: build::ports(stable).into_iter().map(port).collect(),
        versions: [version(&stable.name, stable, left)]
            .into_iter()
            .chain(others)
            .collect(),
        model: model_name(cx, stable),
        concurrency: positive(stable.spec.container_concurrency),
        timeout: positive(stable.spec.timeout),
        ..gateway::Component::default()
    }
}

/// `None` where the server finds its models' names in its files, or loads TrainedModels.
fn model_name(cx: &Context, workload: &Workload) -> Option<String> {
    if cx.live.is_graphs() || super::is_multi_model(&cx.service.spec.predictor) {
        return None;
    }
    let pod = &workload.pod;
    let server = (pod.container(keys::TRANSFORMER_CONTAINER)).or(pod.containers.first())?;
    let name = name_in_arguments(server).or(server.var("MLSERVER_MODEL_NAME"));
    name.filter(|name| !name.is_empty() && !name.contains("$("))
        .map(str::to_owned)
}

/// Those that its Ingress or HTTPRoutes have. A name that makes no valid host is still reached by
/// its path.
fn hosts(cx: &Context, role: Role) -> Vec<String> {
    let (service, config) = (&cx.service, cx.view.config::<Ingress>());
    let host = |name: &str| route::host(name, &service.metadata, config).ok();
    if cx.live.is_graphs() {
        return Vec::from_iter(host(service.name()));
    }
    let whole = host(service.name()).filter(|_| role == service.entry());
    let whole = whole.map(|host| {
        route::with_additional_hosts(host, std::slice::from_ref(&config.ingress_domain), config)
    });
    whole
        .into_iter()
        .flatten()
        .chain(host(&cx.name_of(role)))
        .collect()
}
