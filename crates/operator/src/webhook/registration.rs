//! The webhook configurations, which tell the API server when and where to call.

use k8s_openapi::ByteString;
use salver_api::json::{each, text};
use salver_api::{Kind, keys};
use salver_plan::Key;
use serde_json::{Value, json};

use super::{SERVICE, WebhookUrl, paths};
use crate::api::{self, ApiError, MANAGER};
use crate::reconcile::covers;
use crate::{Operator, with_home};

pub const NAME: &str = "salver.serving.kserve.io";
const API_VERSION: &str = Kind::WebhookConfiguration.api_version();

/// Where the API server keeps the two configurations.
pub fn paths() -> [String; 2] {
    ["mutating", "validating"].map(|kind| {
        format!(
            "{}/{NAME}",
            api::resources(API_VERSION, &format!("{kind}webhookconfigurations"), "")
        )
    })
}

fn client(
    path: Option<&str>,
    namespace: &str,
    url: Option<&WebhookUrl>,
    authority: Option<&[u8]>,
) -> Value {
    let mut client = match (url, path) {
        (Some(url), _) => json!({"url": format!("{}{}", url.base, path.unwrap_or_default())}),
        (None, Some(path)) => {
            json!({"service": {"namespace": namespace, "name": SERVICE, "path": path, "port": 443}})
        }
        (None, None) => json!({"service": {"namespace": namespace, "name": SERVICE, "port": 443}}),
    };
    if let Some(authority) = authority {
        client["caBundle"] = json!(ByteString(authority.to_vec()));
    }
    client
}

/// The `conversion` of a CRD with two versions.
pub fn conversion(namespace: &str, url: Option<&WebhookUrl>, authority: Option<&[u8]>) -> Value {
    let client = client(Some("/convert"), namespace, url, authority);
    json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}})
}

/// A merge patch for a CRD. It removes the other way of addressing a webhook only when told to.
pub fn conversion_patch(conversion: Value) -> Value {
    let mut patch = json!({"webhook": null});
    if conversion["webhook"].is_object() {
        patch["webhook"] =
            json!({"clientConfig": {"url": null, "service": null, "caBundle": null}});
    }
    salver_plan::merge::strategic(&mut patch, conversion);
    json!({"spec": {"conversion": patch}})
}

/// The mutating and the validating configuration, for the `served` namespaces or else for all. The
/// operator adds `authority` and the paths to what an install made.
pub fn configurations(
    namespace: &str,
    served: &[String],
    url: Option<&WebhookUrl>,
    authority: Option<&[u8]>,
) -> [Value; 2] {
    let webhook = |name: &str, rules: Value| {
        let mut webhook = json!({
            "name": format!("{name}.salver.dev"),
            "clientConfig": client(authority.map(|_| paths::new(name)).as_deref(), namespace, url, authority),
            "rules": rules,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
        });
        if !served.is_empty() {
            let names = with_home(served, namespace);
            let term =
                json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
            webhook["namespaceSelector"] = json!({"matchExpressions": [term]});
        }
        webhook
    };
    let rule = |kind: &Kind, operations: &[&str]| json!({"apiGroups": [kind.group()], "apiVersions": [kind.version()], "resources": [kind.plural()], "operations": operations, "scope": "*"});
    // The API server converts an object of another version to the one named here.
    let ours = || {
        Kind::OURS
            .iter()
            .map(|kind| rule(kind, &["CREATE", "UPDATE"]))
    };
    let guarded = [
        Kind::LlmConfig,
        Kind::ModelCache,
        Kind::NamespaceModelCache,
        Kind::NodeGroup,
    ];
    let validated = ours()
        .chain(guarded.iter().map(|kind| rule(kind, &["DELETE"])))
        .collect();
    let mut inject = webhook("inject", json!([rule(&Kind::Pod, &["CREATE"])]));
    inject["objectSelector"] =
        json!({"matchExpressions": [{"key": keys::SERVICE_LABEL, "operator": "Exists"}]});
    // The initializer's user depends on what Istio's webhook adds, which may run later.
    inject["reinvocationPolicy"] = json!("IfNeeded");
    let configuration = |kind: &str, webhooks: Vec<Value>| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": NAME}, "webhooks": webhooks});
    [
        configuration(
            "MutatingWebhookConfiguration",
            vec![webhook("default", ours().collect()), inject],
        ),
        configuration(
            "ValidatingWebhookConfiguration",
            vec![webhook("validate", validated)],
        ),
    ]
}

/// Only `clientConfig` is written to a configuration that exists, so an administrator's selectors
/// and policies stay.
pub(super) async fn ensure(
    operator: &Operator,
    authority: &[u8],
    is_starting: bool,
) -> Result<(), ApiError> {
    let (api, options) = (&operator.prompt_api, &operator.options);
    for wanted in configurations(
        &options.installation.namespace,
        &options.namespaces,
        options.webhook_url.as_ref(),
        Some(authority),
    ) {
        let path = api::path_of(&wanted);
        let Some(mut live) = api.read(&path).await? else {
            operator
                .webhook_paths
                .note(&api.apply(&path, MANAGER, &wanted).await?);
            continue;
        };
        operator.webhook_paths.note(&live);
        let mut is_stale = false;
        for hook in live["webhooks"].as_array_mut().into_iter().flatten() {
            let Some(ours) = each(&wanted["webhooks"]).find(|ours| ours["name"] == hook["name"])
            else {
                continue;
            };
            let path = match paths::of(hook).and_then(paths::is_expired) {
                Some(false) if !is_starting => paths::of(hook).map(str::to_owned),
                None if is_rolling_out(operator).await? => Some(bare_path(hook)),
                _ => paths::of(ours).map(str::to_owned),
            };
            let client = client(
                path.as_deref(),
                &options.installation.namespace,
                options.webhook_url.as_ref(),
                Some(authority),
            );
            if !covers(&hook["clientConfig"], &client) {
                (hook["clientConfig"], is_stale) = (client, true);
            }
        }
        if is_stale {
            operator
                .webhook_paths
                .note(&api.replace(&path, &live).await?);
        }
    }
    let wanted = conversion(
        &options.installation.namespace,
        options.webhook_url.as_ref(),
        Some(authority),
    );
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        let path = api::crd_path(*kind);
        if api
            .read(&path)
            .await?
            .is_some_and(|live| !covers(&live["spec"]["conversion"], &wanted))
        {
            api.merge(&path, &conversion_patch(wanted.clone())).await?;
        }
    }
    Ok(())
}

/// The path with no token, which is the only one that an operator of format version 1 answers.
pub fn bare_path(webhook: &Value) -> String {
    format!(
        "/{}",
        text(&webhook["name"]).split('.').next().unwrap_or_default()
    )
}

/// Whether replicas of an earlier install are still behind the Service.
async fn is_rolling_out(operator: &Operator) -> Result<bool, ApiError> {
    let key = Key::new(
        Kind::Deployment,
        &operator.options.installation.namespace,
        crate::NAME,
    );
    let live = operator
        .prompt_api
        .read(&api::path(&key))
        .await?
        .unwrap_or_default();
    let count = |field: &str| live["status"][field].as_i64().unwrap_or(0);
    Ok(count("replicas") > count("updatedReplicas"))
}
