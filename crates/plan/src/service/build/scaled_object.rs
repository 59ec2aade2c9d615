//! KEDA's ScaledObject.

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerBehavior;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use salver_api::config::{Autoscaler, Collector};
use salver_api::inference_service::{
    ExternalMetric, Metric, MetricType, NameRef, PodMetric, ResourceMetric, TargetType,
};
use salver_api::{Kind, StringMap};
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::DEFAULT_CPU_UTILIZATION;
use crate::Child;
use crate::pod::given;
use crate::service::Context;
use crate::service::resolve::Workload;

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    scale_target_ref: NameRef,
    min_replica_count: i32,
    max_replica_count: i32,
    triggers: Vec<Trigger>,
    advanced: Option<Advanced>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Advanced {
    horizontal_pod_autoscaler_config: HpaConfig,
}

#[derive(Serialize)]
struct HpaConfig {
    behavior: HorizontalPodAutoscalerBehavior,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Trigger {
    r#type: String,
    metadata: StringMap,
    metric_type: Option<TargetType>,
    authentication_ref: Option<NameRef>,
}

impl Trigger {
    fn new<const N: usize>(kind: &str, metadata: [(&str, Option<&str>); N]) -> Trigger {
        let metadata = metadata
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())))
            .collect();
        Trigger {
            r#type: kind.to_owned(),
            metadata,
            metric_type: None,
            authentication_ref: None,
        }
    }

    fn of_resource(name: &str, kind: TargetType, value: &str) -> Trigger {
        Trigger {
            metric_type: Some(kind),
            ..Trigger::new(name, [("value", Some(value))])
        }
    }
}

pub(super) fn build(cx: &Context, workload: &Workload, minimum: i32) -> Child {
    let trigger = |metric: &Metric| match metric.r#type {
        MetricType::Resource => metric.resource.as_ref().map(resource),
        MetricType::External => metric.external.as_ref().map(external),
        MetricType::PodMetric => metric
            .podmetric
            .as_ref()
            .map(|metric| pod_metric(cx, metric, &workload.name)),
    };
    let mut triggers: Vec<_> = workload.spec.metrics().iter().filter_map(trigger).collect();
    if triggers.is_empty() {
        triggers.push(Trigger::of_resource(
            "cpu",
            TargetType::Utilization,
            &DEFAULT_CPU_UTILIZATION.to_string(),
        ));
    }
    let behavior = Some(behavior(cx, workload))
        .filter(|behavior| *behavior != HorizontalPodAutoscalerBehavior::default());
    let spec = Spec {
        scale_target_ref: NameRef {
            name: workload.name.clone(),
        },
        min_replica_count: minimum,
        max_replica_count: workload.spec.maximum().unwrap_or(1).max(minimum),
        triggers,
        advanced: behavior.map(|behavior| Advanced {
            horizontal_pod_autoscaler_config: HpaConfig { behavior },
        }),
    };
    Child::new(
        Kind::ScaledObject,
        super::metadata(cx, workload),
        "spec",
        spec,
    )
}

fn behavior(cx: &Context, workload: &Workload) -> HorizontalPodAutoscalerBehavior {
    let config = cx.view.config::<Autoscaler>();
    let mut behavior = workload.spec.behavior().cloned().unwrap_or_default();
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
    Trigger::of_resource(name.as_str(), target.r#type, value)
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
        .map(|a| a.authentication_ref.clone())
        .filter(|secret| !secret.name.is_empty());
    Trigger {
        authentication_ref,
        ..Trigger::new(&metric.backend, metadata)
    }
}

fn pod_metric(cx: &Context, PodMetric { metric, target }: &PodMetric, deployment: &str) -> Trigger {
    let (name, namespace) = (
        given(&metric.query).unwrap_or_default(),
        cx.service.namespace(),
    );
    let query = format!("sum({name}{{namespace=\"{namespace}\", deployment=\"{deployment}\"}})");
    let metadata = [
        ("metricQuery", Some(query.as_str())),
        ("targetValue", Some(text(&target.value))),
        (
            "scalerAddress",
            given(&metric.server_address)
                .or(Some(&cx.view.config::<Collector>().metric_scaler_endpoint)),
        ),
        ("operationOverTime", given(&metric.operation_over_time)),
    ];
    Trigger::new("external", metadata)
}
