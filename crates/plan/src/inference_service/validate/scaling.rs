//! Replica counts, and metrics that the chosen autoscaler can use.

use salver_api::field::Path;
use salver_api::inference_service::{
    Component, InferenceService, Metric, MetricTarget, MetricType, Mode, ScaleMetric, TargetType,
};
use salver_api::keys;
use salver_api::quantity::Amount;

use crate::core::Findings;
use crate::core::pod::given;
use crate::workload::{Scaler, Settings};

const NO_GATEWAY: &str =
    "has no effect in Standard mode, since Salver's gateway is not in this service's path";

pub(super) fn validate(
    service: &InferenceService,
    mode: Mode,
    has_gateway: bool,
    findings: &mut Findings,
) {
    let class = service.annotation(keys::AUTOSCALER_CLASS);
    findings.check(
        &Path::annotation(keys::AUTOSCALER_CLASS),
        Scaler::parse(class).map(drop),
    );
    for (role, component) in service.components() {
        let path = Path::of("spec").key(role.as_str());
        Settings::from(component).validate(&path, findings);
        if mode != Mode::Standard {
            knative(
                component,
                service.annotation(keys::KNATIVE_CLASS),
                &path,
                findings,
            );
            continue;
        }
        let own_class = component
            .annotations
            .as_ref()
            .and_then(|all| all.get(keys::AUTOSCALER_CLASS));
        let Ok(scaler) = Scaler::parse(own_class.map(String::as_str).or(class)) else {
            continue;
        };
        let is_scaled =
            has_gateway && scaler == Scaler::Hpa && Settings::from(component).follows_load();
        match scaler {
            Scaler::Hpa if is_scaled && class.is_none() => {}
            // KServe checks nothing under the default class, so manifests that it took must still
            // pass.
            Scaler::Hpa if class.is_none() => {
                let mut unchecked = Findings::default();
                hpa(component, &path, &mut unchecked);
                findings.warnings.append(&mut unchecked.errors);
            }
            Scaler::Hpa => hpa(component, &path, findings),
            Scaler::Keda => keda(component, &path, findings),
            Scaler::External | Scaler::None => {}
        }
        if is_scaled
            && (component.scale_metric.is_some_and(ScaleMetric::is_resource)
                || component.auto_scaling.is_some())
        {
            let field = if component.auto_scaling.is_some() {
                "autoScaling"
            } else {
                "scaleMetric"
            };
            findings.warn(
                &path.key(field),
                "has no effect: this component is scaled on its requests",
            );
        } else if !is_scaled && scaler == Scaler::Hpa && component.min_replicas == Some(0) {
            findings.warn(&path.key("minReplicas"), format!("0 {NO_GATEWAY}"));
        }
        if !has_gateway && component.canary_traffic_percent.is_some() {
            findings.warn(&path.key("canaryTrafficPercent"), NO_GATEWAY);
        }
    }
}

fn knative(component: &Component, class: Option<&str>, path: &Path, findings: &mut Findings) {
    if class == Some("hpa.autoscaling.knative.dev") {
        return hpa(component, path, findings);
    }
    if component.deployment_strategy.is_some() {
        findings.reject(&path.key("deploymentStrategy"), "is for Standard mode only");
    }
    if component.scale_metric.is_some_and(ScaleMetric::is_resource) {
        findings.reject(
            &path.key("scaleMetric"),
            "must be concurrency or rps under Knative's autoscaler",
        );
    }
    if component.scale_metric == Some(ScaleMetric::Rps)
        && component.scale_target.is_some_and(|target| target < 1)
    {
        findings.reject(&path.key("scaleTarget"), "must be at least 1");
    }
    if component.auto_scaling.is_some() {
        findings.warn(
            &path.key("autoScaling"),
            "has no effect outside Standard mode",
        );
    }
}

fn hpa(component: &Component, path: &Path, findings: &mut Findings) {
    if component
        .scale_metric
        .is_some_and(|metric| !metric.is_resource())
    {
        findings.reject(
            &path.key("scaleMetric"),
            "a HorizontalPodAutoscaler scales on cpu or memory only",
        );
    } else if let Some(target) = component.scale_target {
        findings.check(&path.key("scaleTarget"), percentage(target));
    }
    for (index, metric) in component.metrics().iter().enumerate() {
        if metric.r#type != MetricType::Resource || metric.resource.is_none() {
            let rule = "a HorizontalPodAutoscaler takes only the type Resource, with a \
                        `resource`; others need the keda class";
            findings.reject(&path.then("autoScaling.metrics").index(index), rule);
        }
    }
}

fn keda(component: &Component, path: &Path, findings: &mut Findings) {
    let needs_pod = |metric: &Metric| metric.r#type == MetricType::Resource;
    if component.min_replicas == Some(0) && component.metrics().iter().all(needs_pod) {
        findings.warn(
            &path.key("minReplicas"),
            "0 counts as 1, since KEDA cannot start a pod on cpu or memory; add another metric, \
             or remove the autoscaler class to let Salver's gateway wake it",
        );
    }
    if component.scale_metric.is_some() {
        findings.reject(
            &path.key("scaleMetric"),
            "is not for KEDA; use autoScaling.metrics",
        );
    }
    for (index, metric) in component.metrics().iter().enumerate() {
        findings.check(
            &path.then("autoScaling.metrics").index(index),
            keda_metric(metric),
        );
    }
}

fn keda_metric(metric: &Metric) -> Result<(), String> {
    let (query, target) = match metric.r#type {
        MetricType::External => metric
            .external
            .as_ref()
            .map(|m| (&m.metric.query, &m.target))
            .ok_or("needs `external`")?,
        MetricType::PodMetric => metric
            .podmetric
            .as_ref()
            .map(|m| (&m.metric.query, &m.target))
            .ok_or("needs `podmetric`")?,
        MetricType::Resource => {
            let resource = metric.resource.as_ref().ok_or("needs `resource`")?;
            let bytes = resource
                .target
                .average_value
                .as_ref()
                .and_then(|quantity| quantity.0.parse().ok())
                .map_or(0, Amount::ceil);
            return match (resource.name, resource.target.r#type) {
                (_, TargetType::Utilization) => complete(&resource.target),
                (ScaleMetric::Memory, TargetType::AverageValue) if bytes >= 1 << 20 => Ok(()),
                (ScaleMetric::Memory, _) => {
                    Err("memory needs a Utilization, or an AverageValue of at least 1Mi".to_owned())
                }
                _ => Err("cpu needs a target of the type Utilization".to_owned()),
            };
        }
    };
    given(query).ok_or("needs a query")?;
    target.value.as_ref().ok_or("needs target.value")?;
    complete(target)
}

fn complete(target: &MetricTarget) -> Result<(), String> {
    match target.r#type {
        TargetType::Utilization => percentage(
            target
                .average_utilization
                .ok_or("needs target.averageUtilization")?,
        ),
        TargetType::AverageValue if target.average_value.is_none() => {
            Err("needs target.averageValue".to_owned())
        }
        _ => Ok(()),
    }
}

fn percentage(value: i32) -> Result<(), String> {
    if (1..=100).contains(&value) {
        Ok(())
    } else {
        Err(format!("the utilization {value} must be from 1 to 100"))
    }
}
