//! Knative mode: Istio's VirtualService in front of the components, and the ExternalName Service
//! that leads to it.

use k8s_openapi::api::core::v1::ServiceSpec;
use salver_api::condition::Truth;
use salver_api::config::Ingress;
use salver_api::inference_service::{Address, Role};
use salver_api::{Kind, StringMap, keys};
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{EXPLAIN_PATTERN, NAME_HEADER, NAMESPACE_HEADER};
use crate::conditions::Verdict;
use crate::hosts::Hosts;
use crate::service::status::Report;
use crate::service::{Context, Wanted};
use crate::{Child, Event, Result, knative};

#[derive(Serialize)]
struct Spec {
    hosts: Vec<String>,
    gateways: Vec<String>,
    http: Vec<Route>,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Route {
    r#match: Vec<Match>,
    rewrite: Option<Rewrite>,
    route: [Weighted; 1],
    headers: Headers,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Match {
    uri: Option<Text>,
    authority: Text,
    gateways: Vec<String>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
enum Text {
    Exact(String),
    Prefix(String),
    Regex(String),
}

#[derive(Serialize)]
struct Rewrite {
    uri: String,
}

#[derive(Serialize)]
struct Weighted {
    destination: Destination,
    weight: i32,
}

#[derive(Serialize)]
struct Destination {
    host: String,
    port: Port,
}

#[derive(Serialize)]
struct Port {
    number: i32,
}

#[derive(Serialize)]
struct Headers {
    request: SetHeaders,
}

#[derive(Serialize)]
struct SetHeaders {
    set: StringMap,
}

pub(super) fn plan(
    cx: &Context,
    hosts: &Hosts,
    report: &mut Report,
    wanted: &mut Wanted,
) -> Result<()> {
    let (service, config) = (&cx.service, cx.view.config::<Ingress>());
    let entry = service.entry();
    let uses_istio = !config.disable_istio_virtual_host;
    if uses_istio {
        wanted.children.push(external_name(cx, config));
        if !cx.view.serves(Kind::VirtualService) && cx.previous.component(entry).is_none() {
            let message = "the cluster has no VirtualService CRD, so none is made; without Istio, \
                           set ingress.disableIstioVirtualHost";
            report.events.push(Event::warning(
                "VirtualServiceCRDNotFound",
                message.to_owned(),
            ));
        }
    }
    report
        .set_ingress(super::waiting_for_backend(cx, report).unwrap_or(Verdict::plain(Truth::True)));
    let entry_url = report
        .status
        .components
        .get_mut(entry.as_str())
        .and_then(|status| status.url.as_mut());
    let Some((entry_url, entry_host)) = entry_url.and_then(|url| {
        url.split_once("://")
            .map(|(_, host)| host.to_owned())
            .map(|host| (url, host))
    }) else {
        wanted
            .held
            .push(cx.key(Kind::VirtualService, service.name()));
        return Ok(());
    };
    *entry_url = format!("{}://{entry_host}", config.url_scheme);
    let name = if uses_istio {
        service.name().to_owned()
    } else {
        cx.name_of(entry)
    };
    let host = rename(&entry_host, &cx.name_of(entry), &name);
    let is_private = service.label(keys::KNATIVE_VISIBILITY_LABEL) == Some("cluster-local")
        || host == cx.local_host(&name);
    // Knative keeps its own hosts apart, but knows nothing of this one.
    let is_taken = !is_private && uses_istio && !hosts.claim(&host);
    let (host, is_private) = if is_taken {
        (cx.local_host(&name), true)
    } else {
        (host, is_private)
    };
    let path = super::path(cx, config)?.filter(|_| !is_private);
    if uses_istio && cx.view.serves(Kind::VirtualService) {
        let domains = if config.additional_ingress_domains.is_empty() {
            Vec::new()
        } else {
            knative::domains(cx.view)
        };
        let public = if is_private {
            Vec::new()
        } else {
            super::with_additional_hosts(host.clone(), &domains, config)
        };
        super::add_routes(
            cx,
            vec![build(cx, config, &public, path.as_deref())],
            report,
            wanted,
        );
    }
    if super::waiting_for_backend(cx, report).is_some() {
        return Ok(());
    }
    if let Some(verdict) = hosts.verdict() {
        report.set_ingress(verdict);
    }
    let place = path.map_or(host, |path| format!("{}{path}", config.ingress_domain));
    report.status.url = Some(format!("{}://{place}", config.url_scheme));
    report.status.address = Some(Address {
        url: Some(format!("http://{}", cx.local_host(&name))),
        ..Address::default()
    });
    Ok(())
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
        Kind::Service,
        cx.metadata(cx.service.name(), StringMap::new(), StringMap::new()),
        "spec",
        spec,
    )
}

/// `public` is the service's own public host and then the additional ones, or empty for a private
/// service.
fn build(cx: &Context, config: &Ingress, public: &[String], path: Option<&str>) -> Child {
    let service = &cx.service;
    let local_host = cx.local_host(service.name());
    let local_gateways = vec![config.local_gateway.clone(), "mesh".to_owned()];
    let on = |host: &str, gateways: Vec<String>, uri| Match {
        uri,
        authority: Text::Regex(format!(r"^{}(?::\d{{1,5}})?$", host.replace('.', r"\."))),
        gateways,
    };
    let outside = |host: &str, uri| on(host, vec![config.ingress_gateway.clone()], uri);
    let by_host = super::destinations(service).map(|role| {
        let uri = (role == Role::Explainer).then(|| Text::Regex(EXPLAIN_PATTERN.to_owned()));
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
            (vec![Text::Exact(format!("{prefix}{uri}"))], Rewrite { uri })
        } else {
            (
                vec![
                    Text::Prefix(format!("{prefix}/")),
                    Text::Exact(prefix.to_owned()),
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
    let metadata = cx.metadata(
        service.name(),
        cx.inherited_labels(),
        cx.inherited_annotations(),
    );
    Child::new(
        Kind::VirtualService,
        metadata,
        "spec",
        Spec {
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
) -> Route {
    let host = cx.local_host(&cx.name_of(role));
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
    Route {
        r#match: matches,
        rewrite,
        route: [Weighted {
            destination,
            weight: 100,
        }],
        headers: Headers { request },
    }
}
