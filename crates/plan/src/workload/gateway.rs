//! A workload as the gateway's route and the operator's scaler describe it.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::gateway::{self, Component, Port, ScaleTarget, Scaling, Version};
use salver_api::inference_service::ScaleMetric;

use super::{Owner, Scaler, Settings, Workload, service};
use crate::core::names;
use crate::gateway::{Routing, number};

/// Knative's defaults, so that a manifest that was written for Knative scales the same.
const DEFAULT_CONCURRENCY: u32 = 100;
const DEFAULT_RPS: u32 = 200;

/// Takes account of a workload that is about to be planned.
pub(crate) fn for_workload<'a>(
    owner: &Owner,
    workload: &Workload,
    routing: Routing<'a>,
) -> Routing<'a> {
    let is_headless = routing.is_protecting() && service::is_headless(owner, workload);
    routing
        .with_pod(&workload.pod)
        .respecting_pod(|| workload.pod_labels())
        .unprotectable_if(
            is_headless,
            "its Service is headless, and so cannot lead to the gateway",
        )
}

/// Whether its Service can be redirected to the gateway. A headless one cannot, since its callers
/// connect to the pod's own port.
pub(crate) fn can_redirect(owner: &Owner, workload: &Workload, routing: &Routing) -> bool {
    routing.is_enabled && !service::is_headless(owner, workload)
}

/// Whether its Deployment records its revision, and so can have a canary. A NetworkPolicy that
/// comes during a canary must not promote it.
pub(crate) fn has_revisions(owner: &Owner, workload: &Workload, routing: &Routing) -> bool {
    (routing.is_enabled || routing.restriction.is_some())
        && workload.pinned.is_none()
        && !service::is_headless(owner, workload)
}

/// Whether its replica count is to follow the gateway's load.
pub(crate) fn is_scaled(
    owner: &Owner,
    workload: &Workload,
    scaler: Scaler,
    routing: &Routing,
) -> bool {
    scaler == Scaler::Hpa
        && workload.settings.follows_load()
        && can_redirect(owner, workload, routing)
}

/// `others` are the versions besides the stable one, which gets the share that they leave.
pub(crate) fn component(name: &str, stable: &Workload, others: Vec<Version>) -> Component {
    let left = others
        .iter()
        .fold(100, |left: u32, other| left.saturating_sub(other.percent));
    let port = |port| Port {
        is_grpc: service::is_grpc(&port),
        name: port.name,
        listener_port: None,
    };
    Component {
        name: name.to_owned(),
        service: stable.name.clone(),
        ports: service::ports(stable).into_iter().map(port).collect(),
        versions: [version(&stable.name, stable, left)]
            .into_iter()
            .chain(others)
            .collect(),
        concurrency: positive(stable.settings.container_concurrency),
        timeout: positive(stable.settings.timeout),
        ..Component::default()
    }
}

/// The pods of `deployment`, which runs `workload`.
pub(crate) fn version(deployment: &str, workload: &Workload, percent: u32) -> Version {
    let ports = service::ports(workload)
        .into_iter()
        .filter_map(|port| match port.target_port? {
            IntOrString::Int(port) => port.try_into().ok(),
            IntOrString::String(_) => None,
        });
    Version {
        pods: names::app(deployment),
        percent,
        ports: ports.collect(),
        pin: None,
    }
}

/// Scaling on the whole load of the owner's `component`.
pub(crate) fn scaling(owner: &Owner, component: &str, settings: &Settings) -> Scaling {
    let target = positive(settings.scale_target.map(i64::from));
    let by_concurrency = |target: Option<u32>| {
        let limits = target
            .into_iter()
            .chain(positive(settings.container_concurrency));
        ScaleTarget::Concurrency(limits.min().unwrap_or(DEFAULT_CONCURRENCY))
    };
    Scaling {
        of: format!("{}/{component}", owner.name()),
        sized_by: None,
        percent: 100,
        min: settings.minimum(),
        max: settings
            .max_replicas
            .unwrap_or(1)
            .max(settings.minimum())
            .max(1),
        target: match settings.scale_metric {
            Some(ScaleMetric::Rps) => ScaleTarget::Rps(target.unwrap_or(DEFAULT_RPS)),
            Some(metric) if metric.is_resource() => by_concurrency(None),
            _ => by_concurrency(target),
        },
        follows_pressure: false,
        idle: number(owner.metadata, gateway::IDLE_SECONDS).unwrap_or(gateway::DEFAULT_IDLE),
    }
}

fn positive(number: Option<i64>) -> Option<u32> {
    number
        .filter(|number| *number > 0)
        .map(|number| number.try_into().unwrap_or(u32::MAX))
}
