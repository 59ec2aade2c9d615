//! The HorizontalPodAutoscaler.

use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, HorizontalPodAutoscalerSpec, MetricSpec, MetricTarget,
    ResourceMetricSource,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use salver_api::Kind;
use salver_api::inference_service::{ResourceMetric, ScaleMetric, TargetType};
use salver_api::quantity::Amount;

use super::{DEFAULT_CPU_UTILIZATION, Owner, Settings, Workload};
use crate::core::Child;

pub(super) fn build(owner: &Owner, workload: &Workload, minimum: i32) -> Child {
    let minimum = minimum.max(1);
    let spec = HorizontalPodAutoscalerSpec {
        scale_target_ref: CrossVersionObjectReference {
            api_version: Some(Kind::Deployment.api_version().to_owned()),
            kind: Kind::Deployment.name().to_owned(),
            name: workload.name.clone(),
        },
        min_replicas: Some(minimum),
        max_replicas: workload
            .settings
            .max_replicas
            .unwrap_or_default()
            .max(minimum),
        metrics: Some(metrics(&workload.settings)),
        // Even an empty behavior selects Kubernetes' newer rules for scaling up.
        behavior: Some(workload.settings.behavior.clone().unwrap_or_default()),
    };
    Child::new(workload.metadata(owner), spec)
}

fn metrics(spec: &Settings) -> Vec<MetricSpec> {
    let listed: Vec<_> = spec
        .metrics
        .iter()
        .filter_map(|metric| metric.resource.as_ref())
        .map(listed)
        .collect();
    if !listed.is_empty() {
        return listed;
    }
    vec![match (
        spec.scale_metric.unwrap_or(ScaleMetric::Cpu),
        spec.scale_target,
    ) {
        (resource, Some(target)) if resource.is_resource() => utilization(resource, Some(target)),
        _ => utilization(ScaleMetric::Cpu, None),
    }]
}

fn listed(metric: &ResourceMetric) -> MetricSpec {
    match (
        metric.name,
        metric.target.r#type,
        &metric.target.average_value,
    ) {
        (ScaleMetric::Memory, TargetType::AverageValue, Some(value)) => {
            let value = value
                .0
                .parse::<Amount>()
                .map_or_else(|_| value.clone(), |amount| Quantity(amount.to_string()));
            resource(
                metric.name,
                MetricTarget {
                    type_: "AverageValue".to_owned(),
                    average_value: Some(value),
                    ..Default::default()
                },
            )
        }
        _ => utilization(metric.name, metric.target.average_utilization),
    }
}

fn utilization(name: ScaleMetric, percent: Option<i32>) -> MetricSpec {
    let average_utilization = percent.or(Some(DEFAULT_CPU_UTILIZATION));
    resource(
        name,
        MetricTarget {
            type_: "Utilization".to_owned(),
            average_utilization,
            ..MetricTarget::default()
        },
    )
}

fn resource(name: ScaleMetric, target: MetricTarget) -> MetricSpec {
    let resource = Some(ResourceMetricSource {
        name: name.as_str().to_owned(),
        target,
    });
    MetricSpec {
        type_: "Resource".to_owned(),
        resource,
        ..MetricSpec::default()
    }
}
