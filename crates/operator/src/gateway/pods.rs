//! What the gateway reads of a pod: its address, whether it is ready, and how to tell that sooner.

use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::gateway::pod_group;
use salver_api::inference_service::Role;
use salver_api::keys;
use salver_cluster::objects::{Conditions, ContainerStatus, Metadata};
use salver_gateway::spec::{self, Insider, PodId, PodState, ServiceId, ServiceKind};
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WatchedPod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    readiness_gates: Vec<IgnoredAny>,
    host_network: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    ports: Vec<ContainerPort>,
    startup_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerPort {
    name: String,
    container_port: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    http_get: Option<Action>,
    tcp_socket: Option<Action>,
    initial_delay_seconds: u32,
    success_threshold: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Action {
    host: String,
    port: IntOrString,
    scheme: String,
    path: String,
    http_headers: Vec<Header>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIp>,
    conditions: Conditions,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodIp {
    ip: String,
}

impl WatchedPod {
    /// A pod that has ended still shows the address, which may be another's by now.
    pub fn address(&self) -> Option<IpAddr> {
        let has_ended = matches!(self.status.phase.as_str(), "Succeeded" | "Failed");
        self.status.pod_ip.parse().ok().filter(|_| !has_ended)
    }

    pub fn addresses(&self) -> Vec<IpAddr> {
        let all = self
            .status
            .pod_ips
            .iter()
            .filter_map(|it| it.ip.parse().ok());
        all.chain(self.address()).collect()
    }

    pub fn is_ready(&self) -> bool {
        !self.metadata.is_terminating() && self.status.conditions.is_true("Ready")
    }

    pub fn as_backend(&self, id: &PodId) -> Option<spec::Pod> {
        let mut owners = self.metadata.owner_references.iter();
        let replica_set = owners.find(|owner| owner.kind == "ReplicaSet");
        Some(spec::Pod {
            id: id.clone(),
            uid: Some(self.metadata.uid.clone()),
            revision: replica_set.map(|it| it.name.clone()),
            group: pod_group(&self.metadata.labels)?,
            address: self.address()?,
            state: match self.is_ready() {
                true => PodState::Ready,
                false => self.probes().map_or(PodState::Unready, PodState::Starting),
            },
            dialect: None,
        })
    }

    /// A pod on its node's network shares its address with all else there.
    pub fn as_insider(&self) -> Option<Insider> {
        let label = |key| self.metadata.label(key);
        let is_caller =
            label(keys::COMPONENT_LABEL).is_some_and(|it| it != Role::Predictor.as_str());
        let (kind, name) = match label(keys::GRAPH_LABEL) {
            Some(graph) => (ServiceKind::Graph, graph),
            None => (
                ServiceKind::Inference,
                label(keys::SERVICE_LABEL).filter(|_| is_caller)?,
            ),
        };
        self.address().filter(|_| !self.spec.host_network)?;
        Some(Insider {
            owner: ServiceId::new(kind, &self.metadata.namespace, name),
            addresses: self.addresses(),
        })
    }

    /// All that stands between it and readiness, if the gateway can check all of that.
    fn probes(&self) -> Option<Arc<[spec::Probe]>> {
        let Self {
            metadata,
            spec,
            status,
        } = self;
        let running = status
            .container_statuses
            .iter()
            .filter(|it| it.state.running.is_some());
        if metadata.is_terminating()
            || spec.host_network
            || !spec.readiness_gates.is_empty()
            || running.count() < spec.containers.len()
        {
            return None;
        }
        // Of init containers, only sidecars can have probes.
        let containers = spec.containers.iter().chain(&spec.init_containers);
        let probes = containers.flat_map(|container| {
            let own = container
                .startup_probe
                .iter()
                .chain(&container.readiness_probe);
            own.map(|probe| probe.for_gateway(container))
        });
        probes.collect()
    }
}

impl Probe {
    /// `None` if only the kubelet can run it, or if its owner relies on its timing.
    fn for_gateway(&self, container: &Container) -> Option<spec::Probe> {
        let action = self.http_get.as_ref().or(self.tcp_socket.as_ref())?;
        // A tenant must not be able to aim the gateway at any other host.
        if !action.host.is_empty() || action.scheme == "HTTPS" || self.success_threshold > 1 {
            return None;
        }
        let port = match &action.port {
            IntOrString::Int(number) => u16::try_from(*number).ok()?,
            IntOrString::String(name) => {
                container
                    .ports
                    .iter()
                    .find(|it| it.name == *name)?
                    .container_port
            }
        };
        if self.http_get.is_none() {
            return (self.initial_delay_seconds == 0).then_some(spec::Probe::Connect { port });
        }
        let headers = action.http_headers.iter();
        Some(spec::Probe::Get {
            port,
            path: format!("/{}", action.path.trim_start_matches('/')),
            headers: headers
                .map(|it| (it.name.clone(), it.value.clone()))
                .collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(change: Value) -> Option<PodState> {
        let mut pod = json!({
            "metadata": {"labels": {"app": "isvc.iris-predictor"}},
            "spec": {"containers": [{
                "ports": [{"name": "http", "containerPort": 8080}],
                "readinessProbe": {"tcpSocket": {"port": "http"}},
            }]},
            "status": {"podIP": "10.0.0.1", "containerStatuses": [{"state": {"running": {}}}]},
        });
        json_patch::merge(&mut pod, &change);
        let id = PodId {
            namespace: String::new(),
            name: String::new(),
        };
        WatchedPod::deserialize(pod)
            .unwrap()
            .as_backend(&id)
            .map(|pod| pod.state)
    }

    #[test]
    fn a_pod_is_probed_early_only_where_that_means_what_the_kubelets_probe_would() {
        let starting = PodState::Starting([spec::Probe::Connect { port: 8080 }].into());
        assert_eq!(state(json!({})), Some(starting));
        let probed = |probe| json!({"spec": {"containers": [{"readinessProbe": probe}]}});
        for change in [
            probed(json!({"exec": {"command": ["true"]}})),
            probed(json!({"tcpSocket": {"port": 80}, "initialDelaySeconds": 30})),
            probed(json!({"httpGet": {"port": 80, "host": "elsewhere"}})),
            json!({"spec": {"readinessGates": [{"conditionType": "lb"}]}}),
            json!({"status": {"containerStatuses": [{"state": {"waiting": {}}}]}}),
            json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
        ] {
            assert_eq!(state(change.clone()), Some(PodState::Unready), "{change}");
        }
        assert_eq!(state(json!({"status": {"phase": "Failed"}})), None);
    }
}
