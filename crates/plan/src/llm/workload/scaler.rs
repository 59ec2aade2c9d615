//! A workload's autoscaler: an HPA or a ScaledObject.

use salver_api::condition::{self, Condition, Truth};
use salver_api::config::{Section, VariantAutoscaler};
use salver_api::llm::{Scaling, Wva};
use salver_api::{Kind, StringMap};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Engine;
use crate::conditions::Verdict;
use crate::llm::{Context, names};
use crate::pod::given;
use crate::{Child, Failure, Result};

/// The count that the workload variant autoscaler (WVA) asks for.
const METRIC: &str = "wva_desired_replicas";
const ACCELERATOR_LABEL: &str = "inference.optimization/acceleratorName";

pub(super) fn build(
    engine: &Engine,
    kind: Kind,
    workload: &str,
    cx: &Context,
) -> Result<Option<(Child, Verdict)>> {
    let Some(Scaling {
        min_replicas,
        max_replicas,
        wva,
        keda,
    }) = &engine.spec.scaling
    else {
        return Ok(None);
    };
    let hpa = wva.as_ref().and_then(|wva| wva.hpa.as_ref());
    let name = cx.name(&format!(
        "-kserve{}-{}",
        engine.suffix(),
        if hpa.is_some() { "hpa" } else { "keda" }
    ));
    let (scaler, mut spec) = match (hpa, wva) {
        (Some(hpa), _) => {
            let metric =
                json!({"name": METRIC, "selector": {"matchLabels": {"variant_name": name}}});
            let mut spec = json!(hpa);
            spec["metrics"] = json!([{"type": "External", "external": {"metric": metric, "target": {"type": "Value", "value": "1"}}}]);
            (Kind::HorizontalPodAutoscaler, spec)
        }
        (None, Some(wva)) => {
            let mut spec = json!(wva.keda);
            spec["triggers"] = json!([trigger(&name, cx)?]);
            (Kind::ScaledObject, spec)
        }
        (None, None) => (Kind::ScaledObject, json!(keda)),
    };
    cx.view.require(scaler, "scaling with keda")?;
    let [least, most] = if hpa.is_some() {
        ["minReplicas", "maxReplicas"]
    } else {
        ["minReplicaCount", "maxReplicaCount"]
    };
    (spec[least], spec[most]) = (json!(min_replicas.unwrap_or(1)), json!(max_replicas));
    spec["scaleTargetRef"] =
        json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": workload});

    let mut labels = cx.labels(Some(names::WORKLOAD));
    if wva.is_some() {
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
    let metadata = cx.metadata(
        &name,
        labels,
        wva.as_ref()
            .map(|wva| annotations(wva, cx))
            .unwrap_or_default(),
    );
    Ok(Some((
        Child::new(scaler, metadata, "spec", spec),
        verdict(scaler, &name, cx),
    )))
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

fn trigger(name: &str, cx: &Context) -> Result<Value> {
    let prometheus = &cx.view.config::<VariantAutoscaler>().prometheus;
    if prometheus.url.is_empty()
        || prometheus.auth_modes.is_empty() != prometheus.trigger_auth_name.is_empty()
    {
        let key = VariantAutoscaler::KEY;
        let message = format!(
            "wva.keda needs prometheus.url under the configuration key {key}, and there both or \
             neither of authModes and triggerAuthName"
        );
        return Err(Failure::new("InvalidConfiguration", message));
    }
    let metadata = json!({
        "serverAddress": prometheus.url,
        "query": format!(r#"{METRIC}{{variant_name="{name}",exported_namespace="{}"}}"#, cx.namespace()),
        "threshold": "1",
        "unsafeSsl": prometheus.tls_insecure_skip_verify.to_string(),
    });
    let mut trigger =
        json!({"type": "prometheus", "name": "wva-desired-replicas", "metadata": metadata});
    if !prometheus.auth_modes.is_empty() {
        trigger["metadata"]["authModes"] = json!(prometheus.auth_modes);
        trigger["authenticationRef"] = json!({"name": prometheus.trigger_auth_name});
        if !prometheus.trigger_auth_kind.is_empty() {
            trigger["authenticationRef"]["kind"] = json!(prometheus.trigger_auth_kind);
        }
    }
    Ok(trigger)
}

fn verdict(kind: Kind, name: &str, cx: &Context) -> Verdict {
    let live: Value = cx.live.child(kind, name).unwrap_or_default();
    let conditions =
        Vec::<Condition>::deserialize(&live["status"]["conditions"]).unwrap_or_default();
    let (telling, waiting) = match kind {
        Kind::ScaledObject => (&["Ready"][..], "ScaledObjectProgressing"),
        _ => (&["AbleToScale", "ScalingActive"][..], "HPAProgressing"),
    };
    match telling
        .iter()
        .filter_map(|name| condition::find(&conditions, name))
        .min_by_key(|worst| worst.status)
    {
        Some(worst) if worst.status == Truth::True => Verdict::plain(Truth::True),
        Some(worst) if worst.status == Truth::False => worst.into(),
        _ => Verdict::no(waiting, format!("{kind} {name} has not reported yet")),
    }
}
