//! A component's `autoScaling` block.

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerBehavior;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AutoScaling {
    pub metrics: Option<Vec<Metric>>,
    pub behavior: Option<HorizontalPodAutoscalerBehavior>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScaleMetric {
    Cpu,
    Memory,
    Concurrency,
    Rps,
}

impl ScaleMetric {
    pub fn as_str(self) -> &'static str {
        match self {
            ScaleMetric::Cpu => "cpu",
            ScaleMetric::Memory => "memory",
            ScaleMetric::Concurrency => "concurrency",
            ScaleMetric::Rps => "rps",
        }
    }

    /// Whether Kubernetes itself measures it.
    pub fn is_resource(self) -> bool {
        matches!(self, ScaleMetric::Cpu | ScaleMetric::Memory)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metric {
    pub r#type: MetricType,
    pub resource: Option<ResourceMetric>,
    pub external: Option<ExternalMetric>,
    pub podmetric: Option<PodMetric>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MetricType {
    Resource,
    External,
    PodMetric,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceMetric {
    #[schemars(with = "String", extend("enum" = ["cpu", "memory"]))]
    pub name: ScaleMetric,
    pub target: MetricTarget,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalMetric {
    pub metric: ExternalQuery,
    pub authentication_ref: Option<Authentication>,
    pub target: MetricTarget,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalQuery {
    #[schemars(extend("enum" = ["prometheus", "graphite"]))]
    pub backend: String,
    pub server_address: Option<String>,
    pub query: Option<String>,
    pub namespace: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authentication {
    pub authentication_ref: NameRef,
    pub auth_modes: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NameRef {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodMetric {
    pub metric: PodQuery,
    pub target: MetricTarget,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodQuery {
    #[schemars(extend("enum" = ["opentelemetry"]))]
    pub backend: String,
    pub server_address: Option<String>,
    pub metric_names: Option<Vec<String>>,
    pub query: Option<String>,
    pub operation_over_time: Option<String>,
}

/// Its quantities keep their spelling, because KEDA reads `0.5` and not `500m`.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricTarget {
    pub r#type: TargetType,
    #[schemars(extend("x-verbatim" = true))]
    pub value: Option<Quantity>,
    #[schemars(extend("x-verbatim" = true))]
    pub average_value: Option<Quantity>,
    pub average_utilization: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TargetType {
    Utilization,
    Value,
    AverageValue,
}

impl TargetType {
    pub fn as_str(self) -> &'static str {
        match self {
            TargetType::Utilization => "Utilization",
            TargetType::Value => "Value",
            TargetType::AverageValue => "AverageValue",
        }
    }
}

impl super::Component {
    pub fn metrics(&self) -> &[Metric] {
        self.auto_scaling
            .as_ref()
            .and_then(|scaling| scaling.metrics.as_deref())
            .unwrap_or_default()
    }

    pub fn behavior(&self) -> Option<&HorizontalPodAutoscalerBehavior> {
        self.auto_scaling.as_ref()?.behavior.as_ref()
    }
}
