//! How requests reach a service, and the URL that follows from it.

mod http_route;
mod ingress;
mod virtual_service;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::condition::Truth;
use salver_api::config::Ingress;
use salver_api::gateway::Redirect;
use salver_api::inference_service::{CanaryStatus, InferenceService, Mode, Role};
use salver_api::{Kind, Reason, keys};
use serde_json::json;

use super::build::Built;
use super::status::Report;
use super::{Context, names};
use crate::core::conditions::Verdict;
use crate::core::go_template::Data;
use crate::core::{Child, Desired, Event, Key, PlanFailure, Result};
use crate::gateway::Routing;
use crate::health::deployment;
use crate::hosts::public_host;
use crate::workload::{Workload, service};

const NAME_HEADER: &str = "KServe-Isvc-Name";
const NAMESPACE_HEADER: &str = "KServe-Isvc-Namespace";
const EXPLAIN_PATTERN: &str = r"^/v1/models/[\w-]+:explain$";

/// The routes to a service, and what its status says of them.
#[derive(Default)]
pub(super) struct Routes {
    pub desired: Desired,
    /// For `IngressReady`. With none, as with no endpoint, the status keeps what it has.
    pub verdict: Option<Verdict>,
    pub endpoint: Option<Endpoint>,
    pub component_urls: Vec<(Role, String)>,
    pub events: Vec<Event>,
}

pub(super) struct Endpoint {
    pub url: String,
    /// For callers in the cluster.
    pub address: String,
}

pub(super) fn plan(
    cx: &Context,
    report: &Report,
    built: &Built,
    routing: &Routing,
) -> Result<Routes> {
    if cx.mode != Mode::Standard {
        return virtual_service::plan(cx, report, built, &routing.hosts);
    }
    let config = cx.view.config::<Ingress>();
    let name = cx.service.name();
    let Some((_, entry)) = built
        .serving
        .iter()
        .find(|(role, _)| *role == cx.service.entry())
    else {
        return Ok(Routes::default());
    };
    let is_exposed = is_exposed(&cx.service, config);
    let (desired, verdict) = if is_exposed {
        let routes = public_routes(cx, report, built, routing)?;
        let verdict = waiting_for_backend(cx, report)
            .unwrap_or_else(|| http_route::verdict(cx, routes.iter().map(|route| &route.key)));
        (
            once_routable(cx, report, &built.desired.children, routes),
            verdict,
        )
    } else {
        (Desired::default(), Verdict::plain(Truth::True))
    };

    // A service that no route leads to runs even if its name makes no valid host.
    let url = |scheme: &str, name: &str, workload| match public_host(
        name,
        &cx.service.metadata,
        config,
    ) {
        Ok(host) if routing.hosts.claim(&host) => Ok(format!("{scheme}://{host}")),
        Err(failure) if is_exposed => Err(failure),
        _ => Ok(address(cx, workload)),
    };
    let ready = built
        .serving
        .iter()
        .filter(|(role, _)| report.readiness(*role).is_true());
    let component_urls = ready
        .map(|(role, workload)| Ok((*role, url("http", &workload.name, workload)?)))
        .collect::<Result<_>>()?;
    let is_taken = public_host(name, &cx.service.metadata, config)
        .is_ok_and(|host| !routing.hosts.claim(&host));
    let mut endpoint = None;
    if verdict.is_true() || (is_taken && report.status.url.is_some()) {
        endpoint = Some(Endpoint {
            url: url(&config.url_scheme, name, entry)?,
            address: address(cx, entry),
        });
    }
    let verdict = routing
        .hosts
        .verdict()
        .filter(|_| is_taken && is_exposed)
        .unwrap_or(verdict);
    let outage = routing.outage(&built.route).filter(|_| verdict.is_true());
    Ok(Routes {
        desired,
        verdict: outage.or(Some(verdict)),
        endpoint,
        component_urls,
        events: Vec::new(),
    })
}

/// The HTTPRoutes, or the Ingress.
fn public_routes(
    cx: &Context,
    report: &Report,
    built: &Built,
    routing: &Routing,
) -> Result<Vec<Child>> {
    if !cx.view.config::<Ingress>().enable_gateway_api {
        return Ok(Vec::from_iter(ingress::build(cx, &routing.hosts)?));
    }
    cx.view
        .require(Kind::HttpRoute, "ingress.enableGatewayApi")?;
    // If Salver's gateway splits the traffic, the HTTPRoute must not split it too. While the Service
    // leaves the gateway, that still splits some, and a canary had better get too little than too much.
    let is_split = built
        .route
        .component(Role::Predictor.as_str())
        .is_some_and(|it| matches!(it.redirect, Some(Redirect::Active | Redirect::Leaving(_))));
    let canaries = report
        .status
        .canary_statuses
        .iter()
        .filter(|_| !is_split)
        .map(|canary| {
            let name = names::component(cx.service.name(), Role::Predictor, Some(&canary.name));
            CanaryStatus {
                ready: canary.ready && !deployment::has_old_pods(&cx.live, &name),
                ..canary.clone()
            }
        });
    http_route::build(
        cx,
        &built.serving,
        &Vec::from_iter(canaries),
        &routing.hosts,
    )
}

/// Whether a service in Standard mode gets routes.
pub(super) fn is_exposed(service: &InferenceService, config: &Ingress) -> bool {
    !crate::gateway::is_private(&service.metadata, config) && !config.disable_ingress_creation
}

/// Judges the routes that exist, where none may be planned.
pub(super) fn observe(cx: &Context, report: &Report) -> Routes {
    let routes = cx.live.children(Kind::HttpRoute).map(|route| &route.key);
    let verdict =
        waiting_for_backend(cx, report).unwrap_or_else(|| http_route::verdict(cx, routes));
    Routes {
        verdict: Some(verdict),
        ..Routes::default()
    }
}

/// A route is first made once each component has been ready. From then on it stays, even while the
/// service is unready. While a new component or a renamed predictor starts, the routes keep their
/// old backends, and those keep running.
fn once_routable(cx: &Context, report: &Report, planned: &[Child], routes: Vec<Child>) -> Desired {
    let is_planned = |key: &&Key| planned.iter().any(|child| child.key.name == key.name);
    let unplanned = Kind::InferenceService
        .children()
        .iter()
        .flat_map(|kind| cx.live.children(*kind))
        .map(|child| &child.key);
    let unplanned: Vec<_> = unplanned
        .filter(|key| !is_planned(key) && !routes.iter().any(|route| route.key == **key))
        .cloned()
        .collect();
    let is_replaced = |role: Role| {
        unplanned
            .iter()
            .any(|key| key.name.ends_with(&format!("-{role}")))
    };
    let is_routable = |role| {
        let has_been_ready = report
            .status
            .component(role)
            .is_some_and(|status| status.url.is_some());
        report.readiness(role).is_true() || has_been_ready && !is_replaced(role)
    };
    if cx.service.components().all(|(role, _)| is_routable(role)) {
        Desired::children(routes)
    } else if routes.iter().any(|route| cx.live.owns(&route.key)) {
        Desired::kept(routes.into_iter().map(|route| route.key).chain(unplanned))
    } else {
        Desired::default()
    }
}

fn waiting_for_backend(cx: &Context, report: &Report) -> Option<Verdict> {
    let (role, verdict) = cx
        .service
        .components()
        .map(|(role, _)| (role, report.readiness(role)))
        .find(|(_, verdict)| !verdict.is_true())?;
    let truth = if cx.mode == Mode::Standard {
        Truth::False
    } else {
        verdict.truth
    };
    let title = role.title();
    Some(
        if cx.mode == Mode::Standard && cx.view.config::<Ingress>().enable_gateway_api {
            Verdict::with_text(
                Truth::False,
                format!("{title} Deployment NotReady"),
                format!("{title} HTTPRoute not created"),
            )
        } else {
            Verdict::with_text(truth, format!("{title} ingress not created"), "")
        },
    )
}

/// A headless Service maps no ports, so its address names the pod's own.
fn address(cx: &Context, workload: &Workload) -> String {
    let host = cx.owner().local_host(&workload.name);
    if !service::is_headless(&cx.owner(), workload) {
        return format!("http://{host}");
    }
    match service::ports(workload)
        .into_iter()
        .find(|port| !service::is_grpc(port))
        .and_then(|port| port.target_port)
    {
        Some(IntOrString::Int(port)) => format!("http://{host}:{port}"),
        _ => format!("http://{host}:{}", keys::HTTP_PORT),
    }
}

/// The service's prefix on the shared host, as the template gives it.
fn path(cx: &Context, config: &Ingress) -> Result<Option<String>> {
    if config.path_template.is_empty() {
        return Ok(None);
    }
    let invalid = |cause| {
        PlanFailure::new(
            Reason::InvalidPath,
            format!("ingress.pathTemplate: {cause}"),
        )
    };
    let data = Data::new(&json!({"Name": cx.service.name(), "Namespace": cx.service.namespace()}));
    match data.render(&config.path_template).map_err(invalid)? {
        path if path.starts_with('/') => Ok(Some(path)),
        path => Err(invalid(format!("{path:?} does not start with `/`"))),
    }
}

/// `host`, then the same name under each additional domain. `domains` are those that `host` may end
/// in.
pub(super) fn with_additional_hosts(
    host: String,
    domains: &[String],
    config: &Ingress,
) -> Vec<String> {
    let prefixes = domains
        .iter()
        .filter_map(|domain| host.strip_suffix(domain.as_str()))
        .filter(|prefix| prefix.ends_with('.'));
    let prefix = prefixes
        .min_by_key(|prefix| prefix.len())
        .map(str::to_owned);
    let mut hosts = vec![host];
    for host in config
        .additional_ingress_domains
        .iter()
        .filter_map(|domain| Some(format!("{}{domain}", prefix.as_ref()?)))
    {
        if names::is_subdomain(&host) && !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    hosts
}

/// The components that the service's own host leads to, the more specific route first.
fn destinations(service: &InferenceService) -> impl Iterator<Item = Role> {
    service
        .spec
        .explainer
        .as_ref()
        .map(|_| Role::Explainer)
        .into_iter()
        .chain([service.entry()])
}
