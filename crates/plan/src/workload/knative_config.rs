//! Knative Serving's own settings.

use k8s_openapi::api::core::v1::ConfigMap;
use salver_api::{Kind, StringMap};
use serde_json::Value;

use crate::core::{Result, View};

/// The webhook configuration that names Knative's namespace. No tenant can write it, so it is
/// trusted.
pub const WEBHOOK: &str = "webhook.serving.knative.dev";

/// The data of one of its ConfigMaps.
pub(crate) fn settings(name: &str, view: &View) -> Result<StringMap> {
    let namespace = match &view.installation().knative_namespace {
        Some(configured) => configured.clone(),
        None => {
            let webhook = view
                .fetch::<Value>(Kind::WebhookConfiguration, "", WEBHOOK)?
                .unwrap_or_default();
            let service = &webhook["webhooks"][0]["clientConfig"]["service"];
            service["namespace"]
                .as_str()
                .unwrap_or("knative-serving")
                .to_owned()
        }
    };
    Ok(view
        .fetch::<ConfigMap>(Kind::ConfigMap, &namespace, name)?
        .and_then(|map| map.data)
        .unwrap_or_default())
}

/// The domains under which it publishes services.
pub(crate) fn domains(view: &View) -> Vec<String> {
    settings("config-domain", view)
        .unwrap_or_default()
        .into_keys()
        .filter(|key| !key.starts_with('_'))
        .collect()
}
