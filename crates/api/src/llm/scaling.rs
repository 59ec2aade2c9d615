//! Autoscaling, by llm-d's workload variant autoscaler (WVA) or by KEDA's own triggers.

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerBehavior;

use crate::StringMap;
use crate::objects::objects;

objects! {
    pub struct Scaling {
        #[schemars(range(min = 1), extend("x-default" = 1))]
        pub min_replicas: Option<i32>,
        #[schemars(range(min = 1))]
        pub max_replicas: i32,
        pub wva: Option<Wva>,
        pub keda: Option<TriggeredKeda>,
    }

    pub struct Wva {
        #[schemars(regex(pattern = r"^\d+(\.\d+)?$"), extend("x-default" = "10.0"))]
        pub variant_cost: Option<String>,
        pub hpa: Option<Hpa>,
        pub keda: Option<Keda>,
    }

    pub struct Hpa {
        pub behavior: Option<HorizontalPodAutoscalerBehavior>,
    }

    /// These are the ScaledObject's own fields.
    pub struct Keda {
        #[schemars(range(min = 1))]
        pub polling_interval: Option<i32>,
        #[schemars(range(min = 0))]
        pub cooldown_period: Option<i32>,
        #[schemars(range(min = 0))]
        pub initial_cooldown_period: Option<i32>,
        #[schemars(range(min = 0))]
        pub idle_replica_count: Option<i32>,
        pub fallback: Option<Fallback>,
        pub advanced: Option<Advanced>,
    }

    pub struct TriggeredKeda {
        #[serde(flatten)]
        pub settings: Keda,
        #[schemars(length(min = 1))]
        pub triggers: Vec<Trigger>,
    }

    pub struct Fallback {
        pub failure_threshold: i32,
        pub replicas: i32,
        #[schemars(extend(
            "enum" = ["static", "currentReplicas", "currentReplicasIfHigher", "currentReplicasIfLower"],
            "x-default" = "static"
        ))]
        pub behavior: Option<String>,
    }

    pub struct Advanced {
        pub horizontal_pod_autoscaler_config: Option<HpaConfig>,
        pub restore_to_original_replica_count: Option<bool>,
        pub scaling_modifiers: Option<Modifiers>,
    }

    pub struct HpaConfig {
        pub name: Option<String>,
        pub behavior: Option<HorizontalPodAutoscalerBehavior>,
    }

    pub struct Modifiers {
        pub formula: Option<String>,
        pub target: Option<String>,
        pub activation_target: Option<String>,
        #[schemars(extend("enum" = ["AverageValue", "Value"]))]
        pub metric_type: Option<String>,
    }

    pub struct Trigger {
        pub r#type: String,
        pub name: Option<String>,
        pub metadata: StringMap,
        pub metric_type: Option<String>,
        pub use_cached_metrics: Option<bool>,
        pub authentication_ref: Option<Authentication>,
    }

    pub struct Authentication {
        pub name: String,
        pub kind: Option<String>,
    }
}
