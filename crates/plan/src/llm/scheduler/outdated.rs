//! What llm-d's scheduler no longer takes. Salver reports such a configuration, and does not
//! rewrite it.

use k8s_openapi::api::core::v1::PodSpec;
use salver_api::Reason;
use serde_json::Value;

use super::config::{Version, plugins};
use crate::core::pod::PodExt;
use crate::core::{PlanFailure, Result};

/// Each plugin, with the version that dropped it and what replaces it.
const PLUGINS: [(&str, Version, &str); 4] = [
    ("prefill-header-handler", (0, 7), "disagg-headers-handler"),
    ("pd-profile-handler", (0, 7), "disagg-profile-handler"),
    (
        "model-server-protocol-metrics",
        (0, 8),
        "core-metrics-extractor",
    ),
    (
        "precise-prefix-cache-scorer",
        (0, 9),
        "token-producer, precise-prefix-cache-producer and prefix-cache-scorer",
    ),
];
const METRIC_FLAGS: [&str; 5] = [
    "total-queued-requests-metric",
    "total-running-requests-metric",
    "kv-cache-usage-percentage-metric",
    "lora-info-metric",
    "cache-info-metric",
];

fn outdated(what: String, (major, minor): Version, instead: &str) -> Result<()> {
    Err(PlanFailure::new(
        Reason::OutdatedSchedulerConfig,
        format!("scheduler {major}.{minor} does not take {what}; {instead}"),
    ))
}

pub(super) fn check_pod(pod: &PodSpec, version: Version) -> Result<()> {
    if pod.container("tokenizer").is_some() {
        let message = "a tokenizer beside the scheduler is not supported; remove that container, \
                       and set scheduler.tokenizer";
        return Err(PlanFailure::new(Reason::OutdatedSchedulerConfig, message));
    }
    let words = pod
        .containers
        .iter()
        .flat_map(|container| container.args.iter().flatten());
    let mut flags = words.filter_map(|word| word.trim_start_matches('-').split('=').next());
    match flags.find(|flag| version >= (0, 7) && METRIC_FLAGS.contains(flag)) {
        Some(flag) => outdated(
            format!("the flag --{flag}"),
            version,
            "use the plugin core-metrics-extractor",
        ),
        None => Ok(()),
    }
}

/// For a scheduler of 0.7 or later.
pub(super) fn check_config(config: &Value, version: Version) -> Result<()> {
    for plugin in plugins(config) {
        let name = plugin["type"].as_str().unwrap_or_default();
        if let Some((_, _, instead)) = PLUGINS
            .iter()
            .find(|(old, since, _)| *old == name && version >= *since)
        {
            return outdated(
                format!("the plugin {name}"),
                version,
                &format!("use {instead}"),
            );
        }
        let is_dropped = |parameter: &&String| match name {
            _ if *parameter == "hashBlockSize" => true,
            "disagg-profile-handler" => {
                ["threshold", "deciderPluginName"].contains(&parameter.as_str())
            }
            "prefix-cache-scorer" => {
                version >= (0, 9) && *parameter != "prefixMatchInfoProducerName"
            }
            _ => false,
        };
        if let Some(parameter) = plugin["parameters"]
            .as_object()
            .and_then(|all| all.keys().find(is_dropped))
        {
            return outdated(
                format!("the parameter {parameter} of {name}"),
                version,
                "see its documentation for the successor",
            );
        }
    }
    Ok(())
}
