//! The functions that presets call.

use gotmpl::{MissingKey, Template, TemplateError, Value};
use salver_api::quantity::Amount;
use serde_json::json;

use crate::llm::names::child_name;
use crate::llm::workload::tier_path;

/// Limits on what one call is given, since a template can make thousands.
const MAX_NAME: usize = 1024;
const MAX_TIERS: usize = 16;
const DEFAULT_GRACE_SECONDS: i64 = 60;
/// Left between the engine's shutdown and the kubelet's kill.
const MARGIN_SECONDS: i64 = 5;

pub(super) fn dialect(template: Template) -> Template {
    let misuse = |usage: &str| Err(TemplateError::Exec(format!("call it as {usage}")));
    template
        .missing_key(MissingKey::Error)
        .func("ChildName", move |arguments| match arguments {
            [Value::String(parent), Value::String(suffix)] if parent.len() + suffix.len() <= MAX_NAME => {
                Ok(child_name(parent, suffix).into())
            }
            _ => misuse("ChildName NAME SUFFIX"),
        })
        .func("shutdownTimeout", move |arguments| match arguments {
            [pod, Value::Int(pre_stop)] => Ok(Value::Int(shutdown_timeout(pod, *pre_stop))),
            _ => misuse("shutdownTimeout POD SECONDS"),
        })
        .func("kvTransferConfig", move |arguments| match arguments {
            [cache] if matches!(field(cache, "Secondary"), Some(Value::List(tiers)) if tiers.len() > MAX_TIERS) => {
                Err(TemplateError::Exec(format!("kvCacheOffloading may have at most {MAX_TIERS} secondary tiers")))
            }
            [cache] => Ok(kv_transfer_flag(cache).unwrap_or_default().into()),
            _ => misuse("kvTransferConfig .Spec.KVCacheOffloading"),
        })
}

fn field<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    let Value::Map(fields) = value else {
        return None;
    };
    fields
        .get(name)
        .filter(|field| !matches!(field, Value::Nil))
}

fn shutdown_timeout(pod: &Value, pre_stop: i64) -> i64 {
    let grace = field(pod, "TerminationGracePeriodSeconds")
        .and_then(|grace| grace.to_string().parse().ok());
    let grace: i64 = grace.unwrap_or(DEFAULT_GRACE_SECONDS);
    grace
        .saturating_sub(pre_stop)
        .saturating_sub(grace.min(MARGIN_SECONDS))
        .max(0)
}

/// vLLM's flag, escaped to stand between double quotes in a script.
fn kv_transfer_flag(cache: &Value) -> Option<String> {
    let bytes = field(cache, "CPU")?
        .to_string()
        .parse::<Amount>()
        .ok()?
        .ceil();
    let mut settings = json!({"spec_name": "TieringOffloadingSpec", "cpu_bytes_to_use": bytes});
    if let Some(policy) = field(cache, "EvictionPolicy")
        .map(Value::to_string)
        .filter(|policy| !policy.is_empty())
    {
        settings["eviction_policy"] = json!(policy);
    }
    if let Some(Value::List(tiers)) = field(cache, "Secondary") {
        let tiers =
            (0..tiers.len()).map(|index| json!({"type": "fs", "root_dir": tier_path(index)}));
        settings["secondary_tiers"] = tiers.collect();
    }
    let config = json!({"kv_connector": "OffloadingConnector", "kv_role": "kv_both", "kv_connector_extra_config": settings});
    Some(format!(
        "--kv-transfer-config '{}'",
        config.to_string().replace('"', "\\\"")
    ))
}
