//! The fields of Kubernetes objects that Salver reads, outside the planner.
//!
//! k8s-openapi's types would do, but each adds seconds to the build of every crate that decodes it.
//! Here a missing field is an empty one, and an unknown one is ignored.

use salver_api::{Kind, StringMap};
use salver_plan::Key;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// An object of any kind. `Partial` by itself reads only the metadata.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Partial<Spec: Default = Unread, Status: Default = Unread> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

impl<Spec, Status> Partial<Spec, Status>
where
    Spec: Default + DeserializeOwned,
    Status: Default + DeserializeOwned,
{
    /// Empty if the object is malformed.
    pub fn of(object: &Value) -> Self {
        Self::deserialize(object).unwrap_or_default()
    }
}

#[derive(Debug, Default, Deserialize)]
pub struct Unread {}

/// What identifies a manifest, however malformed the rest of it is.
pub struct Manifest<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Manifest<'_> {
    pub fn of(manifest: &Value) -> Manifest<'_> {
        let text = |pointer| {
            manifest
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        Manifest {
            api_version: text("/apiVersion"),
            kind: text("/kind"),
            namespace: text("/metadata/namespace"),
            name: text("/metadata/name"),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    #[serde(deserialize_with = "or_empty")]
    pub labels: StringMap,
    #[serde(deserialize_with = "or_empty")]
    pub annotations: StringMap,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub managed_fields: Vec<ManagedFields>,
}

/// Go writes an empty map or list as null.
fn or_empty<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl Metadata {
    /// For an object that must otherwise stay untyped.
    pub fn of(object: &Value) -> Metadata {
        Metadata::deserialize(&object["metadata"]).unwrap_or_default()
    }

    pub fn key(&self, kind: Kind) -> Key {
        Key::new(kind, &self.namespace, &self.name)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn has_label(&self, (key, value): (&str, &str)) -> bool {
        self.label(key) == Some(value)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// In seconds since the epoch.
    pub fn created(&self) -> Option<i64> {
        let time: jiff::Timestamp = self.creation_timestamp.as_ref()?.parse().ok()?;
        Some(time.as_second())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

/// One entry of `metadata.managedFields`. It is written back as it was read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ManagedFields {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub manager: String,
    pub operation: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    #[serde(rename = "fieldsV1", skip_serializing_if = "Value::is_null")]
    pub fields: Value,
    #[serde(flatten)]
    rest: serde_json::Map<String, Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl Condition {
    pub fn is_false(&self) -> bool {
        self.status == "False"
    }
}

#[derive(Debug, Default, Deserialize)]
pub struct Conditions(#[serde(deserialize_with = "or_empty")] pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|condition| condition.status == "True")
    }
}

/// A ConfigMap, or a Secret, whose values are then in base64.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Data {
    pub metadata: Metadata,
    pub data: StringMap,
}

/// An InferenceService, an LLMInferenceService or an InferenceGraph.
pub type ModelService = Partial<Unread, ModelServiceStatus>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ModelServiceStatus {
    #[serde(rename = "observedGeneration")]
    pub observed_generation: Option<i64>,
    pub conditions: Conditions,
    pub url: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    pub annotations: StringMap,
}

/// A Service of that type.
pub type LoadBalancer = Partial<Unread, LoadBalancerStatus>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LoadBalancerStatus {
    load_balancer: Value,
}

impl LoadBalancerStatus {
    pub fn addresses(&self) -> impl Iterator<Item = &str> {
        let points = salver_api::json::each(&self.load_balancer["ingress"]);
        points
            .flat_map(|it| [&it["hostname"], &it["ip"]])
            .filter_map(Value::as_str)
    }
}

/// A Deployment, a DaemonSet or a LeaderWorkerSet.
pub type Workload = Partial<WorkloadSpec, WorkloadStatus>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct WorkloadSpec {
    pub replicas: Option<i64>,
    pub selector: LabelSelector,
    pub template: Partial<PodSpec>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    pub match_labels: Option<StringMap>,
}

impl LabelSelector {
    /// As a request takes it.
    pub fn to_query(&self) -> String {
        let terms = self.match_labels.iter().flatten();
        Vec::from_iter(terms.map(|(key, value)| format!("{key}={value}"))).join(",")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub observed_generation: Option<i64>,
    pub replicas: i64,
    pub updated_replicas: i64,
    pub ready_replicas: i64,
    pub available_replicas: i64,
    pub conditions: Conditions,
}

pub type Pod = Partial<PodSpec, PodStatus>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodSpec {
    #[serde(deserialize_with = "or_empty")]
    pub containers: Vec<Container>,
}

impl PodSpec {
    /// That of the first container.
    pub fn image(&self) -> &str {
        self.containers.first().map_or("", |first| &first.image)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Container {
    pub image: String,
    pub command: Option<Vec<String>>,
    pub args: Vec<String>,
    pub env: Vec<EnvVar>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct EnvVar {
    pub name: String,
    pub value: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub conditions: Conditions,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

impl PodStatus {
    /// The init containers come first.
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses
            .iter()
            .chain(&self.container_statuses)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    pub ready: bool,
    pub restart_count: i64,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<StateDetail>,
    pub running: Option<Unread>,
    pub terminated: Option<StateDetail>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StateDetail {
    pub reason: String,
    pub message: String,
    pub exit_code: i32,
}

pub type Service = Partial<ServiceSpec>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    pub selector: Option<StringMap>,
    #[serde(rename = "clusterIP")]
    pub cluster_ip: String,
    pub external_name: Option<String>,
    pub ports: Vec<PortNumber>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PortNumber {
    pub port: u16,
}

impl ServiceSpec {
    /// Whether its endpoints are the gateway's pods.
    pub fn is_behind_gateway(&self) -> bool {
        let selector = self.selector.as_ref();
        selector.is_some_and(|terms| terms.contains_key(salver_api::gateway::BEHIND))
    }
}

impl Service {
    /// The selector that a Service behind the gateway would have without it.
    pub fn direct_selector(&self) -> Option<StringMap> {
        serde_json::from_str(self.metadata.annotation(salver_api::gateway::SELECTOR)?).ok()
    }
}

pub type Crd = Partial<CrdSpec>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CrdSpec {
    pub versions: Vec<CrdVersion>,
    /// Untyped, since it is saved and restored whole.
    pub conversion: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CrdVersion {
    pub name: String,
    pub storage: bool,
}

/// A mutating or a validating one.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct WebhookConfiguration {
    pub metadata: Metadata,
    pub webhooks: Vec<Webhook>,
}

impl WebhookConfiguration {
    pub fn of(configuration: &Value) -> WebhookConfiguration {
        WebhookConfiguration::deserialize(configuration).unwrap_or_default()
    }

    /// Where its first webhook runs, unless that is outside the cluster.
    pub fn namespace(&self) -> Option<&str> {
        Some(
            &self
                .webhooks
                .first()?
                .client_config
                .service
                .as_ref()?
                .namespace,
        )
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    pub client_config: WebhookClient,
    #[serde(deserialize_with = "or_empty")]
    pub object_selector: LabelSelector,
}

impl Webhook {
    /// The path that the API server calls.
    pub fn path(&self) -> Option<&str> {
        let WebhookClient { url, service } = &self.client_config;
        let in_url = || {
            let rest = url.as_ref()?.strip_prefix("https://")?;
            Some(&rest[rest.find('/')?..])
        };
        let of_service = service.as_ref().and_then(|service| service.path.as_deref());
        of_service.or_else(in_url)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct WebhookClient {
    pub url: Option<String>,
    pub service: Option<ServiceReference>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceReference {
    pub namespace: String,
    pub name: String,
    pub path: Option<String>,
}
