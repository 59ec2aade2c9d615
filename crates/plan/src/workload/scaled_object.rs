//! KEDA's ScaledObject.

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerBehavior;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use salver_api::config::{Autoscaler, Collector};
use salver_api::inference_service::{
    ExternalMetric, Metric, MetricType, PodMetric, ResourceMetric, TargetType,
};
use salver_api::llm::{Advanced, Authentication, HpaConfig, Keda, Trigger};

use super::{DEFAULT_CPU_UTILIZATION, Owner, Workload};
use crate::core::Child;
use crate::core::metadata::string_map;
use crate::core::pod::given;
use crate::core::resource::add_ons::{ScaleTargetRef, ScaledObjectSpec};

fn trigger<const N: usize>(kind: &str, metadata: [(&str, Option<&str>); N]) -> Trigger {
    let present = metadata
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)));
    Trigger {
        r#type: kind.to_owned(),
        metadata: string_map(present),
        ..Trigger::default()
    }
}

fn resource_trigger(name: &str, kind: TargetType, value: &str) -> Trigger {
    Trigger {
        metric_type: Some(kind.as_str().to_owned()),
        ..trigger(name, [("value", Some(value))])
    }
}

pub(super) fn build(owner: &Owner, workload: &Workload, minimum: i32) -> Child {
    let of_metric = |metric: &Metric| match metric.r#type {
        MetricType::Resource => metric.resource.as_ref().map(resource),
        MetricType::External => metric.external.as_ref().map(external),
        MetricType::PodMetric => metric
            .podmetric
            .as_ref()
            .map(|metric| pod_metric(owner, metric, &workload.name)),
    };
    let mut triggers: Vec<_> = workload
        .settings
        .metrics
        .iter()
        .filter_map(of_metric)
        .collect();
    if triggers.is_empty() {
        triggers.push(resource_trigger(
            "cpu",
            TargetType::Utilization,
            &DEFAULT_CPU_UTILIZATION.to_string(),
        ));
    }
    let behavior = Some(behavior(owner, workload))
        .filter(|behavior| *behavior != HorizontalPodAutoscalerBehavior::default());
    let advanced = behavior.map(|behavior| Advanced {
        horizontal_pod_autoscaler_config: Some(HpaConfig {
            name: None,
            behavior: Some(behavior),
        }),
        ..Advanced::default()
    });
    let spec = ScaledObjectSpec {
        scale_target_ref: ScaleTargetRef {
            api_version: None,
            kind: None,
            name: workload.name.clone(),
        },
        min_replica_count: minimum,
        max_replica_count: workload.settings.max_replicas.unwrap_or(1).max(minimum),
        triggers,
        settings: Keda {
            advanced,
            ..Keda::default()
        },
    };
    Child::new(workload.metadata(owner), spec.fitted(&workload.name))
}

fn behavior(owner: &Owner, workload: &Workload) -> HorizontalPodAutoscalerBehavior {
    let config = owner.view.config::<Autoscaler>();
    let mut behavior = workload.settings.behavior.clone().unwrap_or_default();
    let directions = [
        (
            &mut behavior.scale_up,
            &config.scale_up_stabilization_window_seconds,
        ),
        (
            &mut behavior.scale_down,
            &config.scale_down_stabilization_window_seconds,
        ),
    ];
    for (rules, configured) in directions {
        if let Ok(seconds) = configured.parse() {
            rules
                .get_or_insert_default()
                .stabilization_window_seconds
                .get_or_insert(seconds);
        }
    }
    behavior
}

fn text(quantity: &Option<Quantity>) -> &str {
    quantity.as_ref().map_or("0", |quantity| &quantity.0)
}

fn resource(ResourceMetric { name, target }: &ResourceMetric) -> Trigger {
    let value = match target.r#type {
        TargetType::Utilization => &target
            .average_utilization
            .unwrap_or(DEFAULT_CPU_UTILIZATION)
            .to_string(),
        TargetType::AverageValue => text(&target.average_value),
        TargetType::Value => text(&target.value),
    };
    resource_trigger(name.as_str(), target.r#type, value)
}

fn external(
    ExternalMetric {
        metric,
        authentication_ref: authentication,
        target,
    }: &ExternalMetric,
) -> Trigger {
    let metadata = [
        ("serverAddress", given(&metric.server_address).or(Some(""))),
        ("query", given(&metric.query)),
        ("threshold", Some(text(&target.value))),
        (
            "namespace",
            given(&metric.namespace).filter(|_| metric.backend == "prometheus"),
        ),
        (
            "authModes",
            authentication
                .as_ref()
                .and_then(|authentication| given(&authentication.auth_modes)),
        ),
    ];
    let authentication_ref = authentication
        .as_ref()
        .map(|it| Authentication {
            name: it.authentication_ref.name.clone(),
            kind: None,
        })
        .filter(|secret| !secret.name.is_empty());
    Trigger {
        authentication_ref,
        ..trigger(&metric.backend, metadata)
    }
}

fn pod_metric(
    owner: &Owner,
    PodMetric { metric, target }: &PodMetric,
    deployment: &str,
) -> Trigger {
    let (name, namespace) = (given(&metric.query).unwrap_or_default(), owner.namespace());
    let query = format!("sum({name}{{namespace=\"{namespace}\", deployment=\"{deployment}\"}})");
    let metadata = [
        ("metricQuery", Some(query.as_str())),
        ("targetValue", Some(text(&target.value))),
        (
            "scalerAddress",
            given(&metric.server_address).or(Some(
                &owner.view.config::<Collector>().metric_scaler_endpoint,
            )),
        ),
        ("operationOverTime", given(&metric.operation_over_time)),
    ];
    trigger("external", metadata)
}
