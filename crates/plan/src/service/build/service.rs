//! The Service, and the headless ones of a multi-node predictor.

use k8s_openapi::api::core::v1::{ContainerPort, Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::config::ServiceDefaults;
use salver_api::{Kind, keys};
use serde_json::Value;

use crate::Child;
use crate::pod::PodExt;
use crate::service::resolve::Workload;
use crate::service::{Context, Wanted, names};

pub(super) fn build(cx: &Context, workload: &Workload) -> Child {
    let spec = ServiceSpec {
        selector: Some(super::selector(&workload.name)),
        ports: Some(ports(workload)),
        cluster_ip: is_headless(cx, workload).then(|| "None".to_owned()),
        ..ServiceSpec::default()
    };
    Child::new(Kind::Service, super::metadata(cx, workload), "spec", spec)
}

/// A Service cannot gain or lose its cluster IP, so the configuration counts only for a new one.
pub(in crate::service) fn is_headless(cx: &Context, workload: &Workload) -> bool {
    match cx.live.child::<Service>(Kind::Service, &workload.name) {
        Some(live) => live
            .spec
            .and_then(|spec| spec.cluster_ip)
            .is_some_and(|address| address == "None"),
        None => cx.view.config::<ServiceDefaults>().headless,
    }
}

pub(in crate::service) fn is_grpc(port: &ServicePort) -> bool {
    port.app_protocol.is_some()
}

/// Port 80 leads to the first port of whatever stands in front: the sidecar, a collocated
/// transformer or the server.
pub(in crate::service) fn ports(workload: &Workload) -> Vec<ServicePort> {
    let front = workload
        .pod
        .container(keys::TRANSFORMER_CONTAINER)
        .or(workload.pod.containers.first());
    let stock = ContainerPort {
        name: Some(workload.name.clone()),
        container_port: keys::HTTP_PORT,
        ..ContainerPort::default()
    };
    let declared = front
        .and_then(|container| container.ports.clone())
        .filter(|ports| !ports.is_empty())
        .unwrap_or(vec![stock]);
    let has_agent = workload.spec.logger.is_some() || workload.spec.batcher.is_some();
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
            .or_else(|| several.then(|| format!("port-{}", port.container_port))),
        node_port: None,
    };
    declared.into_iter().enumerate().map(port).collect()
}

pub(super) fn add_headless(cx: &Context, head: &Workload, wanted: &mut Wanted) {
    let generation = head
        .labels
        .get(keys::GENERATION_LABEL)
        .and_then(|it| it.parse().ok())
        .unwrap_or_default();
    let name = |group, generation| {
        names::headless(
            cx.service.name(),
            cx.service.spec.predictor.variant(),
            group,
            generation,
        )
    };
    // The pods of an older generation need theirs until the rollout has replaced them.
    let pods = cx.live.pods().filter_map(|pod| pod.decode::<Value>().ok());
    let running: Vec<i64> = pods
        .filter_map(|pod| {
            pod["metadata"]["labels"][keys::GENERATION_LABEL]
                .as_str()?
                .parse()
                .ok()
        })
        .collect();
    for (group, role, app) in [
        ("head", "head", head.name.clone()),
        ("workers", "worker", format!("{}-worker", head.name)),
    ] {
        let mut metadata = super::metadata(cx, head);
        metadata.name = Some(name(group, generation));
        metadata
            .labels
            .get_or_insert_default()
            .insert("multinode/role".to_owned(), role.to_owned());
        let mut selector = super::selector(&app);
        selector.insert(keys::GENERATION_LABEL.to_owned(), generation.to_string());
        let spec = ServiceSpec {
            selector: Some(selector),
            cluster_ip: Some("None".to_owned()),
            publish_not_ready_addresses: Some(true),
            ..ServiceSpec::default()
        };
        wanted
            .children
            .push(Child::new(Kind::Service, metadata, "spec", spec));
        wanted.held.extend(
            running
                .iter()
                .map(|generation| cx.key(Kind::Service, &name(group, *generation))),
        );
    }
}
