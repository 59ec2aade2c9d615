//! `spec.runtime`: a ServingRuntime's containers as one more layer of the spec.
//!
//! It goes over the presets, or their image would win and the runtime would have no effect.

use std::sync::Arc;

use salver_api::json::each;
use salver_api::llm::{AppliedConfig, Spec, Workload};
use salver_api::{Reason, keys};
use serde_json::{Value, json};

use super::Layer;
use crate::core::pod::given;
use crate::core::{PlanFailure, Result};
use crate::llm::Context;
use crate::runtime;

pub(super) fn layer(spec: &Spec, cx: &Context) -> Result<Option<(AppliedConfig, Arc<Layer>)>> {
    let Some(name) = given(&spec.runtime) else {
        return Ok(None);
    };
    let found = runtime::find(name, cx.namespace(), cx.view)?;
    let (key, runtime) = (&found.key, found.decode::<Value>()?["spec"].take());
    if runtime["disabled"] == true {
        let message = format!("{key} is disabled");
        return Err(PlanFailure::new(Reason::RuntimeDisabled, message));
    }
    if !each(&runtime["containers"]).any(|it| it["name"] == keys::ENGINE_CONTAINER) {
        return Err(PlanFailure::invalid(format!(
            "{key} has no container named {}, which is an LLM's engine",
            keys::ENGINE_CONTAINER
        )));
    }
    let pod = json!({"containers": runtime["containers"]});
    let pods = |workload: &Workload| match workload.worker {
        Some(_) => json!({"template": pod, "worker": pod}),
        None => json!({"template": pod}),
    };
    let mut layer = pods(&spec.workload);
    if let Some(prefill) = &spec.prefill {
        layer["prefill"] = pods(prefill);
    }
    let applied = AppliedConfig {
        name: key.name.clone(),
        namespace: key.namespace.clone(),
        source: AppliedConfig::RUNTIME.to_owned(),
    };
    Ok(Some((applied, Arc::new(Layer { spec: layer }))))
}
