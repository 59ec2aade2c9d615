//! Knative mode: Istio's VirtualService that routes to the components, and the ExternalName Service
//! that leads to it.

use k8s_openapi::api::core::v1::ServiceSpec;
use salver_api::condition::Truth;
use salver_api::config::Ingress;
use salver_api::inference_service::Role;
use salver_api::{Kind, Reason, StringMap, keys};

use super::{EXPLAIN_PATTERN, Endpoint, NAME_HEADER, NAMESPACE_HEADER, Routes};
use crate::core::conditions::Verdict;
use crate::core::resource::istio::{
    Destination, Headers, HttpRule, Match, Port, Rewrite, SetHeaders, StringMatch,
    VirtualServiceSpec, WeightedDestination,
};
use crate::core::{Child, Desired, Event, Result};
use crate::hosts::Hosts;
use crate::inference_service::Context;
use crate::inference_service::build::Built;
use crate::inference_service::status::Report;
use crate::workload::knative_config;

pub(super) fn plan(cx: &Context, report: &Report, built: &Built, hosts: &Hosts) -> Result<Routes> {
    let config = cx.view.config::<Ingress>();
    let entry = cx.service.entry();
    let uses_istio = !config.disable_istio_virtual_host;
    let has_istio = uses_istio && cx.view.serves(Kind::VirtualService);
    let waiting = super::waiting_for_backend(cx, report);
    let mut routes = Routes {
        desired: Desired::children(uses_istio.then(|| external_name(cx, config))),
        verdict: waiting.clone().or(Some(Verdict::plain(Truth::True))),
        ..Routes::default()
    };
    if uses_istio && !has_istio && cx.previous.component(entry).is_none() {
        let message = "the cluster has no VirtualService CRD, so none is made; without Istio, set \
                       ingress.disableIstioVirtualHost";
        routes.events.push(Event::warning(
            Reason::VirtualServiceCrdNotFound,
            message.to_owned(),
        ));
    }
    let entry_url = report
        .status
        .component(entry)
        .and_then(|it| it.url.as_deref());
    let Some((_, entry_host)) = entry_url.and_then(|url| url.split_once("://")) else {
        routes
            .desired
            .kept
            .push(cx.key(Kind::VirtualService, cx.service.name()));
        return Ok(routes);
    };
    routes
        .component_urls
        .push((entry, format!("{}://{entry_host}", config.url_scheme)));

    let name = if uses_istio {
        cx.service.name().to_owned()
    } else {
        cx.name_of(entry)
    };
    let local_host = cx.owner().local_host(&name);
    let host = rename(entry_host, &cx.name_of(entry), &name);
    let is_private = cx.service.label(keys::KNATIVE_VISIBILITY_LABEL) == Some("cluster-local")
        || host == local_host;
    // Knative keeps its own hosts apart, but knows nothing of this one.
    let is_taken = !is_private && uses_istio && !hosts.claim(&host);
    let host = if is_taken { local_host.clone() } else { host };
    let is_public = !is_private && !is_taken;
    let path = super::path(cx, config)?.filter(|_| is_public);
    if has_istio {
        let public = if is_public {
            public_hosts(cx, &host, config)
        } else {
            Vec::new()
        };
        let route = build(cx, config, &public, path.as_deref());
        let routable = super::once_routable(cx, report, &built.desired.children, vec![route]);
        routes.desired = routes.desired.and(routable);
    }
    if waiting.is_none() {
        let place = path.map_or(host, |path| format!("{}{path}", config.ingress_domain));
        routes.verdict = hosts.verdict().or(routes.verdict);
        routes.endpoint = Some(Endpoint {
            url: format!("{}://{place}", config.url_scheme),
            address: format!("http://{local_host}"),
        });
    }
    Ok(routes)
}

fn public_hosts(cx: &Context, host: &str, config: &Ingress) -> Vec<String> {
    if config.additional_ingress_domains.is_empty() {
        return vec![host.to_owned()];
    }
    super::with_additional_hosts(host.to_owned(), &knative_config::domains(cx.view), config)
}

/// The host that Knative's template would give `name`, from the one that it gave `component`. The
/// whole component name is replaced, so a service or namespace that itself holds `-predictor` comes
/// out right.
fn rename(host: &str, component: &str, name: &str) -> String {
    let around = host
        .strip_prefix(component)
        .map(|after| ("", after))
        .or_else(|| host.rsplit_once(component));
    around.map_or_else(
        || host.to_owned(),
        |(before, after)| format!("{before}{name}{after}"),
    )
}

fn external_name(cx: &Context, config: &Ingress) -> Child {
    let spec = ServiceSpec {
        type_: Some("ExternalName".to_owned()),
        external_name: Some(config.local_gateway_service.clone()),
        ..ServiceSpec::default()
    };
    Child::new(
        cx.owner()
            .child_metadata(cx.service.name(), StringMap::new(), StringMap::new()),
        spec,
    )
}

/// `public` is the service's own public host and then the additional ones, or empty for a private
/// service.
fn build(cx: &Context, config: &Ingress, public: &[String], path: Option<&str>) -> Child {
    let service = &cx.service;
    let local_host = cx.owner().local_host(service.name());
    let local_gateways = vec![config.local_gateway.clone(), "mesh".to_owned()];
    let on = |host: &str, gateways: Vec<String>, uri| Match {
        uri,
        authority: StringMatch::Regex(format!(r"^{}(?::\d{{1,5}})?$", host.replace('.', r"\."))),
        gateways,
    };
    let outside = |host: &str, uri| on(host, vec![config.ingress_gateway.clone()], uri);
    let by_host = super::destinations(service).map(|role| {
        let uri = (role == Role::Explainer).then(|| StringMatch::Regex(EXPLAIN_PATTERN.to_owned()));
        let inside = on(&local_host, local_gateways.clone(), uri.clone());
        route(
            cx,
            config,
            role,
            [inside]
                .into_iter()
                .chain(public.iter().map(|host| outside(host, uri.clone())))
                .collect(),
            None,
        )
    });
    let by_path = super::destinations(service).filter_map(|role| {
        let prefix = path?.trim_end_matches('/');
        let (uris, rewrite) = if role == Role::Explainer {
            // An exact path, since an older Istio cannot rewrite by a pattern.
            let uri = format!("/v1/models/{}:explain", service.name());
            (
                vec![StringMatch::Exact(format!("{prefix}{uri}"))],
                Rewrite { uri },
            )
        } else {
            (
                vec![
                    StringMatch::Prefix(format!("{prefix}/")),
                    StringMatch::Exact(prefix.to_owned()),
                ],
                Rewrite {
                    uri: "/".to_owned(),
                },
            )
        };
        Some(route(
            cx,
            config,
            role,
            uris.into_iter()
                .map(|uri| outside(&config.ingress_domain, Some(uri)))
                .collect(),
            Some(rewrite),
        ))
    });
    let http = by_host.chain(by_path).collect();
    let (own, additional) = public.split_at(public.len().min(1));
    let hosts = [&local_host]
        .into_iter()
        .chain(own)
        .chain(path.map(|_| &config.ingress_domain))
        .chain(additional)
        .cloned()
        .collect();
    let gateways = local_gateways
        .iter()
        .chain(own.first().map(|_| &config.ingress_gateway))
        .cloned()
        .collect();
    let metadata = cx.owner().child_metadata(
        service.name(),
        cx.inherited_labels(),
        cx.inherited_annotations(),
    );
    Child::new(
        metadata,
        VirtualServiceSpec {
            hosts,
            gateways,
            http,
        },
    )
}

/// Knative's local gateway picks the component by the Host header.
fn route(
    cx: &Context,
    config: &Ingress,
    role: Role,
    matches: Vec<Match>,
    rewrite: Option<Rewrite>,
) -> HttpRule {
    let host = cx.owner().local_host(&cx.name_of(role));
    let set = [
        ("Host", host.as_str()),
        (NAME_HEADER, cx.service.name()),
        (NAMESPACE_HEADER, cx.service.namespace()),
    ];
    let destination = Destination {
        host: config.knative_local_gateway_service.clone(),
        port: Port { number: 80 },
    };
    let request = SetHeaders {
        set: set
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
    };
    HttpRule {
        r#match: matches,
        rewrite,
        route: [WeightedDestination {
            destination,
            weight: 100,
        }],
        headers: Headers { request },
    }
}
