//! What the operator reports.

use super::{BackendRef, Named, Reference};
use crate::StringMap;
use crate::condition::Condition;
use crate::objects::objects;

objects! {
    pub struct Status {
        pub url: Option<String>,
        pub observed_generation: Option<i64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub conditions: Vec<Condition>,
        /// The names of the presets that this service is pinned to.
        #[serde(default, skip_serializing_if = "StringMap::is_empty")]
        pub annotations: StringMap,
        /// Not set; see `addresses`.
        pub address: Option<Address>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub addresses: Vec<Address>,
        pub router: Option<RouterStatus>,
        pub workloads: Option<Workloads>,
        /// The configs that were merged, in order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub applied_configs: Vec<AppliedConfig>,
    }

    pub struct Address {
        pub name: Option<String>,
        pub url: Option<String>,
        #[serde(rename = "CACerts")]
        pub ca_certs: Option<String>,
        pub audience: Option<String>,
        pub origin: Option<Reference>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub models: Vec<ServedModel>,
    }

    pub struct ServedModel {
        pub name: String,
    }

    pub struct RouterStatus {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub gateways: Vec<ObservedGateway>,
        pub scheduler: Option<ObservedScheduler>,
        pub group: Option<Group>,
    }

    pub struct ObservedGateway {
        #[serde(flatten)]
        pub gateway: Reference,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub listeners: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub http_routes: Vec<Reference>,
    }

    pub struct ObservedScheduler {
        pub inference_pool: Option<Reference>,
        pub service: Option<Reference>,
    }

    pub struct Group {
        pub name: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub members: Vec<Member>,
    }

    pub struct Member {
        pub name: String,
        pub weight: i32,
        pub stopped: Option<bool>,
        pub backend_ref: Option<BackendRef>,
    }

    pub struct Workloads {
        pub primary: Option<ObservedWorkload>,
        pub prefill: Option<ObservedWorkload>,
        pub scheduler: Option<ObservedWorkload>,
        pub service: Option<ObservedWorkload>,
    }

    pub struct ObservedWorkload {
        pub api_group: Option<String>,
        pub kind: String,
        pub name: String,
        pub ready_replicas: Option<i32>,
    }

    pub struct AppliedConfig {
        pub name: String,
        /// A ClusterServingRuntime has none.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub namespace: String,
        #[schemars(extend("enum" = ["Preset", "UserRef", AppliedConfig::RUNTIME]))]
        pub source: String,
    }

    pub struct ConfigStatus {
        pub observed_generation: Option<i64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub conditions: Vec<Condition>,
        pub annotations: Option<StringMap>,
        /// The services that use this config.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub referenced_by: Vec<Named>,
    }
}

impl AppliedConfig {
    /// The `source` of what `spec.runtime` names.
    pub const RUNTIME: &str = "ServingRuntime";
}
