//! The few fields of each kind that its tags come from. An object with a malformed field elsewhere
//! still gets its tags, and so still wakes the plans that read it.

use std::collections::BTreeMap;

use salver_api::StringMap;

use crate::core::live::projections;

projections! {
    pub(super) struct Named {
        pub name: Option<String>,
    }

    /// The status of a service of either kind, or of a graph.
    pub(super) struct RoutedStatus {
        pub url: Option<String>,
        pub components: Option<BTreeMap<String, ComponentStatus>>,
        pub annotations: Option<StringMap>,
        pub applied_configs: Option<Vec<Named>>,
    }

    pub(super) struct ComponentStatus {
        pub url: Option<String>,
    }

    pub(super) struct LlmSpec {
        pub base_refs: Option<Vec<Named>>,
        pub model: LlmModel,
        pub router: Option<LlmRouter>,
    }

    pub(super) struct LlmModel {
        pub name: Option<String>,
        pub lora: Option<Lora>,
    }

    pub(super) struct Lora {
        pub adapters: Option<Vec<Named>>,
    }

    pub(super) struct LlmRouter {
        pub route: Option<LlmRoute>,
    }

    pub(super) struct LlmRoute {
        pub group: Option<String>,
    }

    pub(super) struct CacheSpec {
        pub node_groups: Vec<String>,
    }

    pub(super) struct TrainedModelSpec {
        pub inference_service: Option<String>,
    }

    pub(super) struct DeploymentSpec {
        pub replicas: Option<i32>,
    }

    pub(super) struct Binding {
        pub subjects: Vec<Subject>,
    }

    pub(super) struct Subject {
        pub namespace: Option<String>,
    }

    pub(super) struct Pod {
        pub spec: PodSpec,
        pub status: PodStatus,
    }

    pub(super) struct PodSpec {
        pub volumes: Vec<Volume>,
    }

    pub(super) struct Volume {
        pub secret: Option<SecretVolume>,
    }

    pub(super) struct SecretVolume {
        pub secret_name: Option<String>,
        pub optional: Option<bool>,
    }

    pub(super) struct PodStatus {
        pub conditions: Vec<PodCondition>,
    }

    pub(super) struct PodCondition {
        pub r#type: String,
        pub status: String,
    }
}
