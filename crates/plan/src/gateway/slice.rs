//! The EndpointSlice that leads a Service to the gateway's pods.

use std::net::IpAddr;

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::StringMap;
use salver_api::gateway::{self, Component, Redirect};

use crate::core::resource::Body;
use crate::core::{Child, Key, Tag, View};

/// One pod of the gateway.
pub struct GatewayPod {
    pub address: IpAddr,
    pub is_ready: bool,
    /// It takes no new connections, but may still carry streams.
    pub is_draining: bool,
    /// As the gateway's own Service lists it.
    endpoint: Endpoint,
}

/// The gateway's pods, sorted by address. Only one address family is listed, and IPv4 is preferred.
pub fn gateways(view: &View) -> Vec<GatewayPod> {
    let slices = view.tagged(Tag::Gateways(view.installation().namespace.clone()));
    let endpoints = slices
        .iter()
        .filter_map(|slice| slice.decode::<EndpointSlice>().ok())
        .flat_map(|slice| slice.endpoints);
    let mut gateways = Vec::from_iter(endpoints.filter_map(|endpoint| {
        let conditions = endpoint.conditions.clone().unwrap_or_default();
        let (is_ready, is_draining) = (
            conditions.ready != Some(false),
            conditions.terminating == Some(true),
        );
        Some(GatewayPod {
            address: endpoint.addresses.first()?.parse().ok()?,
            is_ready,
            is_draining,
            endpoint,
        })
    }));
    gateways.sort_by_key(|gateway| (gateway.address, gateway.is_ready));
    gateways.dedup_by_key(|gateway| gateway.address);
    let is_ipv4 = gateways.first().map(|first| first.address.is_ipv4());
    gateways.retain(|gateway| Some(gateway.address.is_ipv4()) == is_ipv4);
    gateways
}

pub(super) fn build(
    component: &Component,
    owner: &Key,
    labels: &StringMap,
    view: &View,
) -> Option<Child> {
    component
        .redirect
        .filter(|path| !matches!(path, Redirect::Opening(_)))?;
    let gateways = gateways(view);
    let family = if gateways
        .first()
        .is_some_and(|first| first.address.is_ipv6())
    {
        "IPv6"
    } else {
        "IPv4"
    };
    // As kube-proxy does. A gateway that is stopping serves for as long as a slice lists it.
    let has_ready = gateways.iter().any(|pod| pod.is_ready);
    let is_listed = |pod: &&GatewayPod| pod.is_ready || (pod.is_draining && !has_ready);
    let endpoint = |pod: &GatewayPod| Endpoint {
        addresses: vec![pod.address.to_string()],
        // The clouds' load balancers pass over an endpoint that names no pod or no node.
        target_ref: pod.endpoint.target_ref.clone(),
        node_name: pod.endpoint.node_name.clone(),
        zone: pod.endpoint.zone.clone(),
        conditions: Some(EndpointConditions {
            ready: Some(true),
            ..EndpointConditions::default()
        }),
        ..Endpoint::default()
    };
    let port = |port: &gateway::Port| EndpointPort {
        name: Some(port.name.clone().unwrap_or_default()),
        port: port.listener_port.map(i32::from),
        protocol: Some("TCP".to_owned()),
        app_protocol: port.is_grpc.then(|| "kubernetes.io/h2c".to_owned()),
    };
    let mut labels = labels.clone();
    labels.insert(gateway::SLICE_OF.to_owned(), component.service.clone());
    labels.insert(
        gateway::OUR_SLICE.0.to_owned(),
        gateway::OUR_SLICE.1.to_owned(),
    );
    let metadata = ObjectMeta {
        // A slice's address type cannot change, so it is part of the name.
        name: Some(format!(
            "{}-gateway-{}",
            component.service,
            family.to_lowercase()
        )),
        namespace: Some(owner.namespace.clone()),
        labels: Some(labels),
        ..ObjectMeta::default()
    };
    let body = Body::EndpointSlice {
        address_type: family,
        ports: component.ports.iter().map(port).collect(),
        endpoints: gateways.iter().filter(is_listed).map(endpoint).collect(),
    };
    Some(Child::new(metadata, body))
}
