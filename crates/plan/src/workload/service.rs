//! The Service.

use k8s_openapi::api::core::v1::{ContainerPort, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::config::ServiceDefaults;
use salver_api::{Kind, keys};

use super::{Owner, Workload};
use crate::core::live;
use crate::core::pod::PodExt;
use crate::core::resource::Service;

pub(crate) fn build(owner: &Owner, workload: &Workload) -> Service {
    let spec = ServiceSpec {
        selector: Some(super::selector(&workload.name)),
        ports: Some(ports(workload)),
        cluster_ip: is_headless(owner, workload).then(|| "None".to_owned()),
        ..ServiceSpec::default()
    };
    Service {
        metadata: workload.metadata(owner),
        spec,
    }
}

/// A Service cannot gain or lose its cluster IP, so the configuration counts only for a new one.
pub(crate) fn is_headless(owner: &Owner, workload: &Workload) -> bool {
    match owner
        .live
        .child::<live::Service>(Kind::Service, &workload.name)
    {
        Some(live) => live.spec.cluster_ip.as_deref() == Some("None"),
        None => owner.view.config::<ServiceDefaults>().headless,
    }
}

pub(crate) fn is_grpc(port: &ServicePort) -> bool {
    port.app_protocol.is_some()
}

/// Port 80 leads to the first port of whatever gets a request first: the sidecar, a collocated
/// transformer or the server.
pub(crate) fn ports(workload: &Workload) -> Vec<ServicePort> {
    let first = workload
        .pod
        .container(keys::TRANSFORMER_CONTAINER)
        .or(workload.pod.containers.first());
    let stock = ContainerPort {
        name: Some(workload.name.clone()),
        container_port: keys::HTTP_PORT,
        ..ContainerPort::default()
    };
    let declared = first
        .and_then(|container| container.ports.clone())
        .filter(|ports| !ports.is_empty())
        .unwrap_or(vec![stock]);
    let has_agent = workload.settings.has_agent;
    let several = declared.len() > 1;
    let port = |(index, port): (usize, ContainerPort)| ServicePort {
        port: if index == 0 { 80 } else { port.container_port },
        target_port: Some(IntOrString::Int(if index == 0 && has_agent {
            keys::AGENT_PORT
        } else {
            port.container_port
        })),
        protocol: port.protocol.or(Some("TCP".to_owned())),
        app_protocol: port
            .name
            .as_ref()
            .filter(|name| name.contains("grpc") || name.contains("h2c"))
            .map(|_| "kubernetes.io/h2c".to_owned()),
        name: port
            .name
            .or_else(|| several.then(|| format!("{}{}", keys::UNNAMED_PORT, port.container_port))),
        node_port: None,
    };
    declared.into_iter().enumerate().map(port).collect()
}

/// For a Service that has the gateway's EndpointSlice. If that has several ports, ingress-nginx also
/// sends requests to each endpoint's `targetPort`, unless that is a name. On the gateway, that
/// number may be another listener.
pub(crate) fn with_named_targets(mut service: Service, workload: &Workload) -> Service {
    let selects_pods = (service.spec.selector.iter()).any(|it| it.contains_key(keys::APP_LABEL));
    let ports = service.spec.ports.iter_mut().filter(|all| all.len() > 1);
    for (index, port) in ports.flatten().enumerate() {
        let name = match index == 0 && workload.settings.has_agent {
            true => Some(keys::AGENT_PORT_NAME.to_owned()),
            false => port.name.clone(),
        };
        let is_found = |name: &String| !selects_pods || !name.starts_with(keys::UNNAMED_PORT);
        if let Some(name) = name.filter(is_found) {
            port.target_port = Some(IntOrString::String(name));
        }
    }
    service
}
