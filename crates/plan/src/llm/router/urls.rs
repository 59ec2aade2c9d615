//! The URLs at which a service's routes are reachable.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use salver_api::Kind;
use salver_api::config::Ingress;
use salver_api::llm::{Address, Match, RouteSpec, ServedModel, published};

use super::live::{Gateway, HttpRoute, Listener};
use super::{Gateways, reference};
use crate::core::live::Service;
use crate::core::{Key, Tag};
use crate::llm::Context;

struct Found<'a> {
    scheme: &'static str,
    host: String,
    path: &'a str,
    gateway: &'a Key,
}

/// The URL to show, and every address in order.
pub(super) fn discover(
    routes: &[HttpRoute],
    gateways: &Gateways,
    cx: &Context,
) -> (Option<String>, Vec<Address>) {
    let mut found = BTreeMap::new();
    for (key, gateway) in gateways {
        let service = backing_service(key, cx);
        for (route, parent) in routes
            .iter()
            .flat_map(|route| route.parents_at(key).map(move |parent| (route, parent)))
        {
            let is_chosen = |listener: &&Listener| {
                parent
                    .section_name
                    .as_ref()
                    .is_none_or(|name| *name == listener.name)
            };
            for listener in gateway.spec.listeners.iter().filter(is_chosen) {
                let (scheme, usual_port) = match listener.protocol.as_str() {
                    "HTTP" => ("http", 80),
                    "HTTPS" | "TLS" => ("https", 443),
                    _ => continue,
                };
                let port = if listener.port == usual_port {
                    String::new()
                } else {
                    format!(":{}", listener.port)
                };
                let inner = service
                    .as_ref()
                    .and_then(|service| inner_host(service, listener, cx));
                for host in hosts(&route.spec, listener, gateway)
                    .into_iter()
                    .chain(inner)
                {
                    let authority = if host.contains(':') {
                        format!("[{host}]{port}")
                    } else {
                        format!("{host}{port}")
                    };
                    for path in paths(&route.spec, cx) {
                        let place = Found {
                            scheme,
                            host: host.clone(),
                            path,
                            gateway: key,
                        };
                        found
                            .entry(format!("{scheme}://{authority}{path}"))
                            .or_insert(place);
                    }
                }
            }
        }
    }
    // A public host comes first, then the service's own path, then among private hosts the
    // configured scheme.
    let own_path = format!("/{}/{}", cx.namespace(), cx.service.name());
    let best = found.iter().min_by_key(|(_, place)| {
        let (is_private, is_own) = (
            is_private(&place.host, cx),
            place.path.starts_with(&own_path),
        );
        (
            is_private,
            !is_own,
            is_private && is_own && place.scheme != cx.view.config::<Ingress>().url_scheme,
        )
    });
    (
        best.map(|(url, _)| url.clone()),
        found
            .iter()
            .map(|(url, place)| address(url, place, cx))
            .collect(),
    )
}

/// The Service that the Gateway's controller labelled as its own, or else one of its name.
fn backing_service(gateway: &Key, cx: &Context) -> Option<Service> {
    match cx
        .view
        .tagged(Tag::For(gateway.clone()))
        .iter()
        .find(|object| object.key.kind == Kind::Service)
    {
        Some(service) => service.decode().ok(),
        None => cx
            .view
            .fetch(Kind::Service, &gateway.namespace, &gateway.name)
            .ok()?,
    }
}

fn inner_host(service: &Service, listener: &Listener, cx: &Context) -> Option<String> {
    let ports = &service.spec.ports;
    let is_exposed = ports.is_empty() || ports.iter().any(|port| port.port == listener.port);
    Some(cx.host(
        service.metadata.namespace.as_ref()?,
        service.metadata.name.as_ref()?,
    ))
    .filter(|_| is_exposed)
}

/// The route's hosts, or else the listener's, or else the Gateway's addresses. None while it has no
/// address.
fn hosts(route: &RouteSpec, listener: &Listener, gateway: &Gateway) -> Vec<String> {
    let addresses = gateway
        .status
        .addresses
        .iter()
        .map(|address| &address.value);
    let choices = [
        Vec::from_iter(route.hostnames.iter().flatten()),
        vec![&listener.hostname],
        addresses.collect(),
    ];
    let mut choices = choices
        .into_iter()
        .map(|hosts| Vec::from_iter(hosts.into_iter().filter(|host| !host.is_empty())));
    let hosts = choices.find(|hosts| !hosts.is_empty() && !gateway.status.addresses.is_empty());
    hosts
        .into_iter()
        .flatten()
        .map(|host| host.replacen('*', "inference", 1))
        .collect()
}

/// The shortest path of each kind of match: by the service's path, by the model's, and by a header.
fn paths<'a>(route: &'a RouteSpec, cx: &Context) -> BTreeSet<&'a str> {
    let header = &cx.view.config::<Ingress>().model_based_routing_header_name;
    let way_in = |found: &Match| match found.headers.as_deref().unwrap_or_default() {
        [] => Some(usize::from(found.path().starts_with("/publishers/"))),
        _ => found.has_header(header).then_some(2),
    };
    let shallowest = |way| {
        let all = route
            .rules()
            .iter()
            .flat_map(|rule| rule.matches().iter().map(move |found| (rule, found)));
        // A rule that leads to the Service takes every request below its path, and one that leads
        // to a pool only some.
        let best = all
            .filter(|(_, found)| way_in(found) == Some(way))
            .min_by_key(|(rule, found)| {
                (
                    !rule.targets().any(|target| target.kind() == "Service"),
                    found.path().matches('/').count(),
                    found.path().len(),
                )
            });
        best.map(|(_, found)| found.path())
    };
    Some(BTreeSet::from_iter((0..3).filter_map(shallowest)))
        .filter(|paths| !paths.is_empty())
        .unwrap_or(BTreeSet::from(["/"]))
}

fn is_private(host: &str, cx: &Context) -> bool {
    let endings = [
        cx.view.installation().cluster_domain.as_str(),
        ".local",
        ".localhost",
        ".internal",
    ];
    match host.parse() {
        Ok(IpAddr::V4(address)) => address.is_private(),
        Ok(IpAddr::V6(address)) => address.is_unique_local(),
        Err(_) => endings
            .iter()
            .any(|ending| format!(".{}", host.to_lowercase()).ends_with(ending)),
    }
}

/// The address of a service that only Salver's gateway routes to.
pub(super) fn salver_address(url: &str, cx: &Context) -> Address {
    let names = cx.service.model_names();
    let names = names.flat_map(|name| [published(cx.namespace(), name), name.to_owned()]);
    Address {
        name: Some(salver_api::gateway::NAME.to_owned()),
        url: Some(url.to_owned()),
        models: names.map(|name| ServedModel { name }).collect(),
        ..Address::default()
    }
}

fn address(url: &str, place: &Found, cx: &Context) -> Address {
    let reach = match is_private(&place.host, cx) {
        false => "gateway-external",
        true if place.host.ends_with(&cx.view.installation().cluster_domain) => "gateway-internal",
        true => "internal",
    };
    // At the root only the header tells models apart, and it holds their published names.
    let is_root = place.path == "/";
    let names = cx.service.model_names().flat_map(|name| {
        [
            Some(published(cx.namespace(), name)),
            (!is_root).then(|| name.to_owned()),
        ]
    });
    Address {
        name: Some(if is_root {
            format!("{reach}-model-routing")
        } else {
            reach.to_owned()
        }),
        url: Some(url.to_owned()),
        origin: Some(reference(
            Kind::Gateway,
            Some(&place.gateway.namespace),
            &place.gateway.name,
        )),
        models: names.flatten().map(|name| ServedModel { name }).collect(),
        ..Address::default()
    }
}
