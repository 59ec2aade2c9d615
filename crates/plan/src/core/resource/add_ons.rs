//! The fields that Salver sets on the kinds of KEDA, Knative, LeaderWorkerSet, OpenTelemetry and
//! the Gateway API Inference Extension.

use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::StringMap;
use salver_api::inference_service::Traffic;
use salver_api::llm::{Keda, PoolSpec, Trigger};
use serde_json::Value;

use super::PodTemplate;
use crate::core::names;

specs! {
    pub(crate) struct ScaledObjectSpec {
        pub scale_target_ref: ScaleTargetRef,
        pub min_replica_count: i32,
        pub max_replica_count: i32,
        pub triggers: Vec<Trigger>,
        #[serde(flatten)]
        pub settings: Keda,
    }

    /// With no kind, it is a Deployment.
    pub(crate) struct ScaleTargetRef {
        pub api_version: Option<&'static str>,
        pub kind: Option<&'static str>,
        pub name: String,
    }

    pub(crate) struct KnativeServiceSpec {
        pub template: PodTemplate,
        pub traffic: Option<Vec<Traffic>>,
    }

    /// What the template of a Knative Service has besides a pod's fields.
    pub(crate) struct RevisionSettings {
        pub container_concurrency: Option<i64>,
        pub timeout_seconds: Option<i64>,
        pub response_start_timeout_seconds: Option<i64>,
    }

    pub(crate) struct LeaderWorkerSetSpec {
        pub replicas: Option<i32>,
        pub startup_policy: &'static str,
        pub rollout_strategy: GroupStrategy,
        /// Made by [`PodTemplate::of_group`].
        pub leader_worker_template: PodTemplate,
    }

    pub(crate) struct GroupTemplate {
        pub size: i32,
        pub restart_policy: &'static str,
        pub leader_template: Option<PodTemplate>,
        pub worker_template: Option<PodTemplate>,
        pub sub_group_policy: Option<SubGroupPolicy>,
    }

    pub(crate) struct SubGroupPolicy {
        pub sub_group_size: i32,
    }

    pub(crate) struct GroupStrategy {
        pub r#type: &'static str,
        pub rolling_update_configuration: Option<GroupRollingUpdate>,
    }

    pub(crate) struct GroupRollingUpdate {
        pub max_unavailable: IntOrString,
        pub max_surge: IntOrString,
    }

    pub(crate) struct CollectorSpec {
        pub mode: &'static str,
        pub target_allocator: TargetAllocator,
        pub resources: ResourceRequirements,
        /// The collector's own configuration file.
        pub config: Value,
    }

    pub(crate) struct TargetAllocator {
        #[serde(rename = "prometheusCR")]
        pub prometheus_cr: StringMap,
    }

    /// An InferencePool of the older API group.
    pub(crate) struct AlphaPoolSpec {
        selector: StringMap,
        target_port_number: Option<i32>,
        extension_ref: Option<AlphaPicker>,
    }

    struct AlphaPicker {
        name: String,
        group: Option<String>,
        kind: Option<String>,
        port_number: Option<i32>,
        failure_mode: Option<String>,
    }
}

impl ScaledObjectSpec {
    /// Changes what KEDA's webhook would reject in a ScaledObject called `name`.
    pub fn fitted(mut self, name: &str) -> ScaledObjectSpec {
        // With no pod there is no CPU or memory to measure, so nothing would start one.
        let needs_pod = |trigger: &Trigger| ["cpu", "memory"].contains(&trigger.r#type.as_str());
        if self.triggers.iter().all(needs_pod) {
            self.min_replica_count = self.min_replica_count.max(1);
            self.max_replica_count = self.max_replica_count.max(1);
        }
        // KEDA puts this before the name to make that of its autoscaler.
        if "keda-hpa-".len() + name.len() > names::MAX_LABEL {
            let advanced = self.settings.advanced.get_or_insert_default();
            let autoscaler = advanced
                .horizontal_pod_autoscaler_config
                .get_or_insert_default();
            autoscaler.name = Some(names::child_name(name, "-hpa"));
        }
        self
    }
}

impl From<PoolSpec> for AlphaPoolSpec {
    fn from(pool: PoolSpec) -> AlphaPoolSpec {
        AlphaPoolSpec {
            selector: pool.selector.match_labels,
            target_port_number: pool.target_ports.first().map(|port| port.number),
            extension_ref: pool.endpoint_picker_ref.map(|picker| AlphaPicker {
                name: picker.name,
                group: picker.group,
                kind: picker.kind,
                port_number: picker.port.map(|port| port.number),
                failure_mode: picker.failure_mode,
            }),
        }
    }
}
