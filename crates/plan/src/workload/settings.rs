//! What a spec says of a workload besides its pod.

use k8s_openapi::api::apps::v1::DeploymentStrategy;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerBehavior;
use salver_api::field::Path;
use salver_api::graph::GraphSpec;
use salver_api::inference_service::{Component, Metric, ScaleMetric};

use crate::core::Findings;

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub min_replicas: Option<i32>,
    pub max_replicas: Option<i32>,
    pub scale_target: Option<i32>,
    pub scale_metric: Option<ScaleMetric>,
    pub metrics: Vec<Metric>,
    pub behavior: Option<HorizontalPodAutoscalerBehavior>,
    pub container_concurrency: Option<i64>,
    pub timeout: Option<i64>,
    pub canary_traffic_percent: Option<i64>,
    pub deployment_strategy: Option<DeploymentStrategy>,
    /// Whether requests pass through the sidecar that logs and batches.
    pub has_agent: bool,
}

impl From<&Component> for Settings {
    fn from(component: &Component) -> Settings {
        Settings {
            min_replicas: component.min_replicas,
            max_replicas: component.maximum(),
            scale_target: component.scale_target,
            scale_metric: component.scale_metric,
            metrics: component.metrics().to_vec(),
            behavior: component.behavior().cloned(),
            container_concurrency: component.container_concurrency,
            timeout: component.timeout,
            canary_traffic_percent: component.canary_traffic_percent,
            deployment_strategy: component.deployment_strategy.clone(),
            has_agent: component.logger.is_some() || component.batcher.is_some(),
        }
    }
}

impl From<&GraphSpec> for Settings {
    fn from(graph: &GraphSpec) -> Settings {
        Settings {
            min_replicas: graph.min_replicas,
            max_replicas: graph.max_replicas.filter(|max| *max != 0),
            scale_target: graph.scale_target,
            scale_metric: graph.scale_metric,
            ..Settings::default()
        }
    }
}

impl Settings {
    pub fn minimum(&self) -> i32 {
        self.min_replicas.unwrap_or(1)
    }

    /// The newest revision's share of the traffic, while it is not all.
    pub fn canary_share(&self) -> Option<i64> {
        self.canary_traffic_percent.filter(|percent| *percent < 100)
    }

    /// Whether it asks for scaling on what only the gateway can measure.
    pub fn follows_load(&self) -> bool {
        self.min_replicas == Some(0)
            || self
                .scale_metric
                .is_some_and(|metric| !metric.is_resource())
    }

    pub fn validate(&self, path: &Path, findings: &mut Findings) {
        let counts = [
            ("minReplicas", self.min_replicas.map(i64::from)),
            ("maxReplicas", self.max_replicas.map(i64::from)),
            ("containerConcurrency", self.container_concurrency),
        ];
        for (field, _) in counts
            .into_iter()
            .filter(|(_, count)| count.is_some_and(|count| count < 0))
        {
            findings.reject(&path.key(field), "cannot be negative");
        }
        if self
            .max_replicas
            .is_some_and(|max| max > 0 && max < self.minimum())
        {
            findings.reject(
                &path.key("minReplicas"),
                "cannot be greater than maxReplicas",
            );
        }
    }
}
