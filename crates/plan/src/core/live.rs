//! The parts of live objects that plans read. Each type is far smaller than its kind, and so
//! quicker to decode and to compile.

use k8s_openapi::api::core::v1::{PersistentVolumeSpec, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::StringMap;
use salver_api::condition::{self, Condition, Truth};
use salver_api::convert::{self, FromJson};
use salver_api::inference_service::{Address, Traffic};
use salver_api::keys::{self, internal};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::core::PodTemplate;

/// Declares types that read a few fields of an object, all of which may be absent.
macro_rules! projections {
    ($($item:item)*) => {$(
        #[derive(Clone, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}
pub(crate) use projections;

/// Reads one of these types from JSON. It is empty if one of its own fields is malformed.
pub(crate) fn project<T: DeserializeOwned + Default>(json: &Value) -> T {
    T::deserialize(json).unwrap_or_default()
}

projections! {
    /// Any object.
    pub(crate) struct Metadata {
        pub metadata: ObjectMeta,
    }

    /// A Deployment, a Knative Service or a LeaderWorkerSet, with its pod template.
    pub(crate) struct Workload {
        pub metadata: ObjectMeta,
        pub spec: WorkloadSpec,
    }

    pub(crate) struct WorkloadSpec {
        pub replicas: Option<i32>,
        pub selector: Option<LabelSelector>,
        #[serde(alias = "leaderWorkerTemplate")]
        pub template: PodTemplate,
        pub traffic: Vec<Traffic>,
    }

    /// The same kinds and their autoscalers, without the template, which is most of their text.
    pub(crate) struct Progress {
        pub metadata: ObjectMeta,
        pub spec: ProgressSpec,
        pub status: ProgressStatus,
    }

    pub(crate) struct ProgressSpec {
        pub replicas: Option<i32>,
        pub selector: LabelSelector,
        pub traffic: Vec<Traffic>,
    }

    pub(crate) struct ProgressStatus {
        pub observed_generation: Option<i64>,
        pub conditions: Vec<Condition>,
        pub replicas: Option<i32>,
        pub ready_replicas: Option<i32>,
        pub updated_replicas: Option<i32>,
        pub available_replicas: Option<i32>,
        pub unavailable_replicas: Option<i32>,
        // The rest are Knative's.
        pub latest_created_revision_name: Option<String>,
        pub latest_ready_revision_name: Option<String>,
        pub traffic: Option<Vec<Traffic>>,
        pub url: Option<String>,
        pub address: Option<Address>,
    }

    pub(crate) struct Pod {
        pub metadata: ObjectMeta,
        pub status: PodStatus,
        /// See [`SERVING_PORT`].
        #[serde(rename = "salverServingPort")]
        pub serving_port: Option<i32>,
        /// See [`IN_MESH`].
        #[serde(rename = "salverInMesh")]
        pub is_in_mesh: bool,
    }

    /// A pod as the API server sends it, before the cache drops its spec.
    pub(crate) struct WholePod {
        pub metadata: PodMetadata,
        pub spec: PodSpec,
    }

    pub(crate) struct PodMetadata {
        pub labels: StringMap,
        pub annotations: StringMap,
    }

    pub(crate) struct PodSpec {
        pub containers: Vec<Container>,
    }

    pub(crate) struct Container {
        pub name: String,
        pub ports: Vec<ContainerPort>,
        pub volume_mounts: Vec<VolumeMount>,
    }

    pub(crate) struct ContainerPort {
        pub container_port: i32,
    }

    pub(crate) struct VolumeMount {
        pub mount_path: String,
    }

    /// A service of either kind, or a graph.
    pub(crate) struct Routed {
        pub metadata: ObjectMeta,
        pub status: RoutedStatus,
    }

    pub(crate) struct RoutedStatus {
        pub annotations: Option<StringMap>,
    }

    pub(crate) struct Service {
        pub metadata: ObjectMeta,
        pub spec: ServiceSpec,
    }

    pub(crate) struct ServiceSpec {
        pub selector: StringMap,
        pub ports: Vec<ServicePort>,
        #[serde(rename = "clusterIP")]
        pub cluster_ip: Option<String>,
        #[serde(rename = "clusterIPs")]
        pub cluster_ips: Vec<String>,
    }

    pub(crate) struct ServicePort {
        pub port: i32,
        pub target_port: Option<IntOrString>,
    }

    pub(crate) struct Node {
        pub metadata: ObjectMeta,
        pub status: NodeStatus,
    }

    pub(crate) struct NodeStatus {
        pub conditions: Vec<Condition>,
    }

    pub(crate) struct Job {
        pub status: JobStatus,
    }

    pub(crate) struct JobStatus {
        pub succeeded: i32,
        pub ready: i32,
        pub failed: i32,
    }

    pub(crate) struct PersistentVolume {
        #[serde(deserialize_with = "convert::from_json")]
        pub spec: PersistentVolumeSpec,
        pub status: VolumeStatus,
    }

    pub(crate) struct VolumeStatus {
        pub phase: String,
    }
}

impl Progress {
    /// Whether the status describes the present spec.
    pub fn is_current(&self) -> bool {
        self.status
            .observed_generation
            .is_none_or(|seen| Some(seen) >= self.metadata.generation)
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        condition::find(&self.status.conditions, name)
    }
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        let mut conditions = self.status.conditions.iter().flatten();
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }
}

impl Node {
    pub fn is_ready(&self) -> bool {
        condition::find(&self.status.conditions, "Ready")
            .is_some_and(|ready| ready.status == Truth::True)
    }
}

impl FromJson for Node {
    fn from_json(json: &Value) -> serde_json::Result<Node> {
        Node::deserialize(json)
    }
}

/// The field of a cached pod that holds its [`serving_port`].
pub const SERVING_PORT: &str = "salverServingPort";

/// The port to which a Service's port 80 must lead for this pod.
pub fn serving_port(pod: &Value) -> i64 {
    let WholePod { metadata, spec } = project(pod);
    let has = |key: &str| metadata.annotations.contains_key(key);
    if has(internal::LOGGER) || has(internal::BATCHER) {
        return keys::AGENT_PORT.into();
    }
    let named = |name: &str| spec.containers.iter().find(|it| it.name == name);
    let entry = named(keys::TRANSFORMER_CONTAINER)
        .or(named(keys::MAIN_CONTAINER))
        .or(spec.containers.first());
    let port = entry.and_then(|container| container.ports.first());
    port.map_or(keys::HTTP_PORT, |it| it.container_port).into()
}

/// The field of a cached pod that holds [`is_in_mesh`].
pub const IN_MESH: &str = "salverInMesh";

/// Whether Istio enforces its policies on this pod, by a sidecar or on its node.
pub fn is_in_mesh(pod: &Value) -> bool {
    let annotations = &pod["metadata"]["annotations"];
    annotations["sidecar.istio.io/status"].is_string()
        || annotations["ambient.istio.io/redirection"] == "enabled"
}
