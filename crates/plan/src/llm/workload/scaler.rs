//! A workload's autoscaler: an HPA or a ScaledObject.

use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, ExternalMetricSource, HorizontalPodAutoscalerSpec,
    MetricIdentifier, MetricSpec, MetricTarget,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use salver_api::condition::Truth;
use salver_api::config::{Section, VariantAutoscaler};
use salver_api::llm::{Authentication, Hpa, Scaling, Trigger, TriggeredKeda, Wva};
use salver_api::{Kind, Reason, StringMap};

use super::Engine;
use crate::core::conditions::Verdict;
use crate::core::live::Progress;
use crate::core::metadata::string_map;
use crate::core::pod::given;
use crate::core::resource::add_ons::{ScaleTargetRef, ScaledObjectSpec};
use crate::core::resource::match_labels;
use crate::core::{Child, PlanFailure, Result};
use crate::llm::{Context, Outcome, names};

/// The count that the workload variant autoscaler (WVA) asks for.
const METRIC: &str = "wva_desired_replicas";
const ACCELERATOR_LABEL: &str = "inference.optimization/acceleratorName";

pub(super) fn build(engine: &Engine, cx: &Context) -> Result<Outcome> {
    let Some(scaling) = &engine.spec.scaling else {
        return Ok(Outcome::default());
    };
    let hpa = scaling.wva.as_ref().and_then(|wva| wva.hpa.as_ref());
    let name = cx.name(&format!(
        "-kserve{}-{}",
        engine.suffix(),
        if hpa.is_some() { "hpa" } else { "keda" }
    ));
    let mut labels = cx.labels(Some(names::WORKLOAD));
    if scaling.wva.is_some() {
        let accelerator = engine
            .spec
            .labels
            .as_ref()
            .and_then(|labels| labels.get(ACCELERATOR_LABEL))
            .cloned();
        labels.insert(
            ACCELERATOR_LABEL.to_owned(),
            given(&accelerator).unwrap_or("unknown").to_owned(),
        );
    }
    let annotations = scaling.wva.as_ref().map(|wva| annotations(wva, cx));
    let metadata = cx.metadata(&name, labels, annotations.unwrap_or_default());
    let scaler = match hpa {
        Some(hpa) => Child::new(metadata, hpa_spec(engine, scaling, hpa, &name, cx)),
        None => Child::new(
            metadata,
            keda_spec(engine, scaling, &name, cx)?.fitted(&name),
        ),
    };
    let condition = engine.scaling_condition();
    let verdict = Outcome::verdict(condition, verdict(scaler.key.kind, &name, cx));
    Ok(Outcome::children(condition, [scaler]).and(verdict))
}

fn hpa_spec(
    engine: &Engine,
    scaling: &Scaling,
    hpa: &Hpa,
    name: &str,
    cx: &Context,
) -> HorizontalPodAutoscalerSpec {
    let external = ExternalMetricSource {
        metric: MetricIdentifier {
            name: METRIC.to_owned(),
            selector: Some(match_labels(string_map([("variant_name", name)]))),
        },
        target: MetricTarget {
            type_: "Value".to_owned(),
            value: Some(Quantity("1".to_owned())),
            ..MetricTarget::default()
        },
    };
    HorizontalPodAutoscalerSpec {
        scale_target_ref: CrossVersionObjectReference {
            api_version: Some(engine.kind().api_version().to_owned()),
            kind: engine.kind().name().to_owned(),
            name: engine.name(cx),
        },
        min_replicas: Some(scaling.min_replicas.unwrap_or(1)),
        max_replicas: scaling.max_replicas,
        metrics: Some(vec![MetricSpec {
            type_: "External".to_owned(),
            external: Some(external),
            ..MetricSpec::default()
        }]),
        behavior: hpa.behavior.clone(),
    }
}

fn keda_spec(
    engine: &Engine,
    scaling: &Scaling,
    name: &str,
    cx: &Context,
) -> Result<ScaledObjectSpec> {
    let TriggeredKeda { settings, triggers } = match &scaling.wva {
        Some(wva) => TriggeredKeda {
            settings: wva.keda.clone().unwrap_or_default(),
            triggers: vec![trigger(name, cx)?],
        },
        None => scaling.keda.clone().unwrap_or_default(),
    };
    cx.view.require(Kind::ScaledObject, "scaling with keda")?;
    Ok(ScaledObjectSpec {
        scale_target_ref: ScaleTargetRef {
            api_version: Some(engine.kind().api_version()),
            kind: Some(engine.kind().name()),
            name: engine.name(cx),
        },
        min_replica_count: scaling.min_replicas.unwrap_or(1),
        max_replica_count: scaling.max_replicas,
        triggers,
        settings,
    })
}

/// WVA finds the scalers that it drives by these.
fn annotations(wva: &Wva, cx: &Context) -> StringMap {
    let all = [
        ("managed", Some("true")),
        ("model-id", Some(cx.service.model_name())),
        ("variant-cost", given(&wva.variant_cost)),
    ];
    all.into_iter()
        .filter_map(|(key, value)| Some((format!("llm-d.ai/{key}"), value?.to_owned())))
        .collect()
}

fn trigger(name: &str, cx: &Context) -> Result<Trigger> {
    let prometheus = &cx.view.config::<VariantAutoscaler>().prometheus;
    if prometheus.url.is_empty()
        || prometheus.auth_modes.is_empty() != prometheus.trigger_auth_name.is_empty()
    {
        let key = VariantAutoscaler::KEY;
        let message = format!(
            "wva.keda needs prometheus.url under the configuration key {key}, and there both or \
             neither of authModes and triggerAuthName"
        );
        return Err(PlanFailure::new(Reason::InvalidConfiguration, message));
    }
    let query = format!(
        r#"{METRIC}{{variant_name="{name}",exported_namespace="{}"}}"#,
        cx.namespace()
    );
    let mut metadata = string_map([
        ("serverAddress", prometheus.url.as_str()),
        ("query", &query),
        ("threshold", "1"),
        (
            "unsafeSsl",
            &prometheus.tls_insecure_skip_verify.to_string(),
        ),
    ]);
    let mut authentication_ref = None;
    if !prometheus.auth_modes.is_empty() {
        metadata.insert("authModes".to_owned(), prometheus.auth_modes.clone());
        authentication_ref = Some(Authentication {
            name: prometheus.trigger_auth_name.clone(),
            kind: Some(prometheus.trigger_auth_kind.clone()).filter(|kind| !kind.is_empty()),
        });
    }
    Ok(Trigger {
        r#type: "prometheus".to_owned(),
        name: Some("wva-desired-replicas".to_owned()),
        metadata,
        authentication_ref,
        ..Trigger::default()
    })
}

fn verdict(kind: Kind, name: &str, cx: &Context) -> Verdict {
    let live: Progress = cx.live.child(kind, name).unwrap_or_default();
    let (telling, waiting) = match kind {
        Kind::ScaledObject => (&["Ready"][..], Reason::ScaledObjectProgressing),
        _ => (
            &["AbleToScale", "ScalingActive"][..],
            Reason::HpaProgressing,
        ),
    };
    match telling
        .iter()
        .filter_map(|name| live.condition(name))
        .min_by_key(|worst| worst.status)
    {
        Some(worst) if worst.status == Truth::True => Verdict::plain(Truth::True),
        Some(worst) if worst.status == Truth::False => worst.into(),
        _ => Verdict::no(waiting, format!("{kind} {name} has not reported yet")),
    }
}
