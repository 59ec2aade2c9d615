//! The webhook configurations, which tell the API server when and where to call the operator. An
//! install makes them, and the operator adds its CA and its paths.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use salver_api::{Kind, keys};
use serde_json::{Value, json};

use crate::collection::{Collection, ObjectPath};
use crate::names::with_home;

/// Of both configurations. Mutating webhooks run in the order of these names. This one stands next
/// to KServe's, so that Istio and the clouds' identity webhooks see the injected containers.
pub const NAME: &str = "inferenceservice.salver.dev";
/// Their name in format version 1. The operator deletes those once it has replaced that version.
pub const FORMER_NAME: &str = "salver.serving.kserve.io";
pub const SERVICE: &str = "salver-webhook";
pub const SECRET: &str = "salver-webhook-certificate";
pub const PORT: u16 = 9443;
pub const API_VERSION: &str = Kind::WebhookConfiguration.api_version();
pub const KINDS: [&str; 2] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];
const TOKEN_LIFETIME_SECONDS: i64 = 3600;

/// Where the API server reaches an operator that runs outside the cluster.
#[derive(Clone, Debug)]
pub struct WebhookUrl {
    base: String,
    pub host: String,
    pub port: u16,
}

impl FromStr for WebhookUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<WebhookUrl, String> {
        let uri = text.parse::<http::Uri>().ok().filter(|uri| {
            uri.scheme_str() == Some("https") && uri.path_and_query().is_none_or(|rest| rest == "/")
        });
        let authority = uri
            .as_ref()
            .and_then(http::Uri::authority)
            .ok_or("write it as https://HOST:PORT")?;
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        Ok(WebhookUrl {
            base: format!("https://{authority}"),
            host,
            port: authority.port_u16().unwrap_or(443),
        })
    }
}

/// The configurations of one of the [`KINDS`].
pub fn collection(kind: &str) -> Collection {
    Collection::new(API_VERSION, &format!("{}s", kind.to_lowercase()), "")
}

/// Salver's mutating and validating configuration.
pub fn paths() -> [ObjectPath; 2] {
    KINDS.map(|kind| collection(kind).object(NAME))
}

pub fn former_paths() -> [ObjectPath; 2] {
    KINDS.map(|kind| collection(kind).object(FORMER_NAME))
}

/// How the API server reaches the operator.
#[derive(Clone, Copy)]
pub struct Endpoint<'a> {
    pub namespace: &'a str,
    /// For an operator outside the cluster.
    pub url: Option<&'a WebhookUrl>,
    /// The CA in PEM, which an install does not know yet.
    pub authority: Option<&'a [u8]>,
}

impl Endpoint<'_> {
    pub fn in_namespace(namespace: &str) -> Endpoint<'_> {
        Endpoint {
            namespace,
            url: None,
            authority: None,
        }
    }

    pub fn client_config(&self, path: Option<&str>) -> Value {
        let mut config = match self.url {
            Some(url) => json!({"url": format!("{}{}", url.base, path.unwrap_or_default())}),
            None => json!({"service": {"namespace": self.namespace, "name": SERVICE, "port": 443}}),
        };
        if let Some(path) = path.filter(|_| self.url.is_none()) {
            config["service"]["path"] = json!(path);
        }
        if let Some(authority) = self.authority {
            config["caBundle"] = json!(STANDARD.encode(authority));
        }
        config
    }

    /// The `conversion` of a CRD with two versions.
    pub fn conversion(&self) -> Value {
        json!({
            "strategy": "Webhook",
            "webhook": {
                "conversionReviewVersions": ["v1"],
                "clientConfig": self.client_config(Some("/convert")),
            },
        })
    }

    /// The mutating and the validating configuration, for the `served` namespaces or else for all.
    pub fn configurations(&self, served: &[String]) -> [Value; 2] {
        // The API server converts an object of another version to the one named here.
        let written = || {
            Kind::OURS
                .iter()
                .map(|kind| rule(*kind, &["CREATE", "UPDATE"]))
        };
        let guarded = [
            Kind::LlmConfig,
            Kind::ModelCache,
            Kind::NamespaceModelCache,
            Kind::NodeGroup,
        ];
        let deleted = guarded.map(|kind| rule(kind, &["DELETE"]));
        let default = self.webhook("default", written().collect(), served);
        let validate = self.webhook("validate", written().chain(deleted).collect(), served);

        let mut inject = self.webhook("inject", vec![rule(Kind::Pod, &["CREATE"])], served);
        inject["objectSelector"] =
            json!({"matchExpressions": [{"key": keys::SERVICE_LABEL, "operator": "Exists"}]});
        // The initializer's user depends on what Istio's webhook adds, which may run later.
        inject["reinvocationPolicy"] = json!("IfNeeded");

        let [mutating, validating] = KINDS;
        [
            configuration(mutating, &[default, inject]),
            configuration(validating, &[validate]),
        ]
    }

    fn webhook(&self, name: &str, rules: Vec<Value>, served: &[String]) -> Value {
        let name = format!("{name}.salver.dev");
        let path = self.authority.map(|_| path_with_token(&name));
        let mut webhook = json!({
            "name": name,
            "clientConfig": self.client_config(path.as_deref()),
            "rules": rules,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
        });
        if !served.is_empty() {
            let names = with_home(served, self.namespace);
            let term =
                json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
            webhook["namespaceSelector"] = json!({"matchExpressions": [term]});
        }
        webhook
    }
}

fn configuration(kind: &str, webhooks: &[Value]) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {"name": NAME},
        "webhooks": webhooks,
    })
}

fn rule(kind: Kind, operations: &[&str]) -> Value {
    json!({
        "apiGroups": [kind.group()],
        "apiVersions": [kind.version()],
        "resources": [kind.plural()],
        "operations": operations,
        "scope": "*",
    })
}

/// A merge patch that gives a CRD this `conversion`, and removes any other address of a webhook.
pub fn conversion_patch(conversion: Value) -> Value {
    let mut patch = json!({"webhook": null});
    if conversion["webhook"].is_object() {
        patch["webhook"] =
            json!({"clientConfig": {"url": null, "service": null, "caBundle": null}});
    }
    salver_plan::merge::strategic(&mut patch, conversion);
    json!({"spec": {"conversion": patch}})
}

/// The path with no token, which is the only one that the operator of Salver 0.1 serves.
pub fn bare_path(webhook: &str) -> String {
    format!("/{}", webhook.split('.').next().unwrap_or_default())
}

/// A new path that only those know who may read the webhook configurations.
pub fn path_with_token(webhook: &str) -> String {
    let issued = jiff::Timestamp::now().as_second();
    let token = uuid::Uuid::new_v4().simple();
    format!("{}/{issued}-{token}", bare_path(webhook))
}

/// `None` for a path with no token.
pub fn is_token_expired(path: &str) -> Option<bool> {
    let issued: i64 = path.split('/').nth(2)?.split_once('-')?.0.parse().ok()?;
    let age = jiff::Timestamp::now().as_second().saturating_sub(issued);
    Some(age > TOKEN_LIFETIME_SECONDS)
}
