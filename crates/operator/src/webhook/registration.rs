//! The webhook configurations, which tell the API server when and where to call.

use k8s_openapi::ByteString;
use salver_api::json::each;
use salver_api::{Kind, keys};
use serde_json::{Value, json};

use super::{SERVICE, WebhookUrl};
use crate::api::{self, ApiError, MANAGER};
use crate::reconcile::covers;
use crate::{Operator, with_home};

pub const NAME: &str = "salver.serving.kserve.io";

fn client(name: &str, namespace: &str, url: Option<&WebhookUrl>, authority: Option<&[u8]>) -> Value {
    let mut client = match url {
        Some(url) => json!({"url": format!("{}/{name}", url.base)}),
        None => json!({"service": {"namespace": namespace, "name": SERVICE, "path": format!("/{name}"), "port": 443}}),
    };
    if let Some(authority) = authority {
        client["caBundle"] = json!(ByteString(authority.to_vec()));
    }
    client
}

/// The `conversion` of a CRD with two versions.
pub fn conversion(namespace: &str, url: Option<&WebhookUrl>, authority: Option<&[u8]>) -> Value {
    let client = client("convert", namespace, url, authority);
    json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}})
}

/// A merge patch for a CRD. It removes the other way of addressing a webhook only when told to.
pub fn conversion_patch(conversion: Value) -> Value {
    let mut patch = json!({"webhook": null});
    if conversion["webhook"].is_object() {
        patch["webhook"] = json!({"clientConfig": {"url": null, "service": null, "caBundle": null}});
    }
    salver_plan::merge::strategic(&mut patch, conversion);
    json!({"spec": {"conversion": patch}})
}

/// The mutating and the validating configuration, for the `served` namespaces or else for all. The operator adds
/// `authority` to what an install made.
pub fn configurations(
    namespace: &str,
    served: &[String],
    url: Option<&WebhookUrl>,
    authority: Option<&[u8]>,
) -> [Value; 2] {
    let webhook = |name: &str, rules: Value| {
        let mut webhook = json!({
            "name": format!("{name}.salver.dev"),
            "clientConfig": client(name, namespace, url, authority),
            "rules": rules,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
        });
        if !served.is_empty() {
            let names = with_home(served, namespace);
            let term = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
            webhook["namespaceSelector"] = json!({"matchExpressions": [term]});
        }
        webhook
    };
    let rule = |kind: &Kind, operations: &[&str]| json!({"apiGroups": [kind.group()], "apiVersions": [kind.version()], "resources": [kind.plural()], "operations": operations, "scope": "*"});
    // The API server converts an object of another version to the one named here.
    let ours = || Kind::OURS.iter().map(|kind| rule(kind, &["CREATE", "UPDATE"]));
    let guarded = [Kind::LlmConfig, Kind::ModelCache, Kind::NamespaceModelCache];
    let validated = ours().chain(guarded.iter().map(|kind| rule(kind, &["DELETE"]))).collect();
    let mut inject = webhook("inject", json!([rule(&Kind::Pod, &["CREATE"])]));
    inject["objectSelector"] = json!({"matchExpressions": [{"key": keys::SERVICE_LABEL, "operator": "Exists"}]});
    // The initializer's user depends on what Istio's webhook adds, which may run later.
    inject["reinvocationPolicy"] = json!("IfNeeded");
    let configuration = |kind: &str, webhooks: Vec<Value>| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": NAME}, "webhooks": webhooks});
    [
        configuration("MutatingWebhookConfiguration", vec![webhook("default", ours().collect()), inject]),
        configuration("ValidatingWebhookConfiguration", vec![webhook("validate", validated)]),
    ]
}

/// Only `clientConfig` is written to a configuration that exists, so an administrator's selectors and policies stay.
pub(super) async fn ensure(operator: &Operator, authority: &[u8]) -> Result<(), ApiError> {
    let (api, options) = (&operator.api, &operator.options);
    for wanted in configurations(
        &options.installation.namespace,
        &options.namespaces,
        options.webhook_url.as_ref(),
        Some(authority),
    ) {
        let path = api::path_of(&wanted);
        let Some(mut live) = api.read(&path).await? else {
            api.apply(&path, MANAGER, &wanted).await?;
            continue;
        };
        let mut is_stale = false;
        for hook in live["webhooks"].as_array_mut().into_iter().flatten() {
            let ours = each(&wanted["webhooks"]).find(|ours| ours["name"] == hook["name"]);
            if let Some(ours) = ours.filter(|ours| !covers(&hook["clientConfig"], &ours["clientConfig"])) {
                (hook["clientConfig"], is_stale) = (ours["clientConfig"].clone(), true);
            }
        }
        if is_stale {
            api.replace(&path, &live).await?;
        }
    }
    let wanted = conversion(&options.installation.namespace, options.webhook_url.as_ref(), Some(authority));
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        let path = api::crd_path(*kind);
        if api.read(&path).await?.is_some_and(|live| !covers(&live["spec"]["conversion"], &wanted)) {
            api.merge(&path, &conversion_patch(wanted.clone())).await?;
        }
    }
    Ok(())
}
