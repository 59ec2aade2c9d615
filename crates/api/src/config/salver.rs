//! The key `salver`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Check, fill};
use crate::StringMap;

macro_rules! settings {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}

settings! {
    /// Salver's own settings, which KServe ignores. An unknown field makes the key invalid.
    pub struct Salver {
        /// Plain names of language models, each with the one namespace that the gateway resolves it in.
        pub pinned_models: StringMap,
        pub auth: Auth,
        /// The [web pages](gateway.md#web-pages) that may read responses, such as `https://app.example.com`, or `*`.
        pub allowed_origins: Vec<String>,
        /// Whether the gateway writes an [access log](observability.md#the-access-log).
        pub access_log: bool,
        pub tracing: GatewayTracing,
        pub ingress_tls: IngressTls,
    }

    pub struct Auth {
        /// What a service with no `salver.dev/auth` has: `required` or `none`.
        pub default: String,
        /// Namespaces whose pods may still reach the pods of a protected service, such as that of Prometheus.
        pub trusted_namespaces: Vec<String>,
        /// The [OpenID Connect providers](authentication.md#openid-connect) whose tokens the gateway accepts.
        pub issuers: Vec<Issuer>,
    }

    pub struct Issuer {
        pub url: String,
        pub audience: String,
        pub username_claim: String,
        pub groups_claim: String,
        /// In PEM. With none, the system's are trusted.
        pub certificate_authority: Option<String>,
    }

    pub struct GatewayTracing {
        /// The collector to which the gateway sends [traces](observability.md#traces) by OTLP over HTTP, such as `http://collector.monitoring:4318`.
        pub endpoint: String,
        /// The share of requests that begin a trace.
        #[schemars(range(min = 0, max = 100))]
        pub percent: Option<i32>,
    }

    pub struct IngressTls {
        /// Whether each Ingress gets a `tls` section for its hosts.
        pub enabled: bool,
        /// Its Secret, in the service's namespace. `{{ .Name }}` stands for the service's name. If unset, the ingress controller uses its default certificate.
        pub secret_name: String,
    }
}

impl Auth {
    pub fn is_required_by_default(&self) -> bool {
        self.default == "required"
    }
}

impl Check for Salver {
    const IS_STRICT: bool = true;

    fn check(&mut self) -> Result<(), String> {
        fill(&mut self.auth.default, "none");
        self.auth.default.make_ascii_lowercase();
        if !["required", "none"].contains(&self.auth.default.as_str()) {
            return Err("auth.default must be required or none".to_owned());
        }
        for (index, issuer) in self.auth.issuers.iter_mut().enumerate() {
            fill(&mut issuer.username_claim, "sub");
            fill(&mut issuer.groups_claim, "groups");
            if !issuer.url.starts_with("https://") || issuer.audience.is_empty() {
                return Err(format!(
                    "auth.issuers[{index}] needs a url that begins with https://, and an audience"
                ));
            }
        }
        for origin in &mut self.allowed_origins {
            origin.truncate(origin.trim_end_matches('/').len());
            let host = origin.split_once("://").map(|(_, host)| host);
            if origin != "*" && host.is_none_or(|host| host.contains(['/', '*'])) {
                return Err(format!(
                    "allowedOrigins has {origin:?}; write each as https://HOST, or as *"
                ));
            }
        }
        self.tracing.percent.get_or_insert(100);
        let endpoint = &self.tracing.endpoint;
        if !(endpoint.is_empty()
            || endpoint.starts_with("http://")
            || endpoint.starts_with("https://"))
        {
            return Err("tracing.endpoint must begin with http:// or https://".to_owned());
        }
        let template = gotmpl::Template::new("").parse(&self.ingress_tls.secret_name);
        template
            .map(drop)
            .map_err(|error| format!("ingressTls.secretName: {error}"))
    }
}
