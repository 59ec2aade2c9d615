//! The spec of a Gateway API HTTPRoute. Its patterns are left to the route's own CRD, since presets
//! hold templates.

use serde_json::json;

use crate::objects::objects;

const METHODS: [&str; 9] = [
    "GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH",
];
const FILTERS: [&str; 7] = [
    "RequestHeaderModifier",
    "ResponseHeaderModifier",
    "RequestMirror",
    "RequestRedirect",
    "URLRewrite",
    "ExtensionRef",
    "CORS",
];

objects! {
    pub struct RouteSpec {
        pub parent_refs: Option<Vec<Parent>>,
        pub hostnames: Option<Vec<String>>,
        #[schemars(length(max = 16), extend("x-default" = [{"matches": [everything()]}]))]
        pub rules: Option<Vec<Rule>>,
        #[schemars(extend("enum" = ["All", "None"]))]
        pub use_default_gateways: Option<String>,
    }

    pub struct Parent {
        #[schemars(extend("x-default" = "gateway.networking.k8s.io"))]
        pub group: Option<String>,
        #[schemars(extend("x-default" = "Gateway"))]
        pub kind: Option<String>,
        pub name: String,
        pub namespace: Option<String>,
        pub section_name: Option<String>,
        pub port: Option<i32>,
    }

    pub struct Rule {
        pub name: Option<String>,
        #[schemars(length(max = 64), extend("x-default" = [everything()]))]
        pub matches: Option<Vec<Match>>,
        pub filters: Option<Vec<Filter>>,
        pub backend_refs: Option<Vec<Backend>>,
        pub timeouts: Option<Timeouts>,
        pub retry: Option<Retry>,
        pub session_persistence: Option<Session>,
    }

    pub struct Match {
        #[schemars(extend("x-default" = everything()["path"]))]
        pub path: Option<PathMatch>,
        pub headers: Option<Vec<ValueMatch>>,
        pub query_params: Option<Vec<ValueMatch>>,
        #[schemars(extend("enum" = METHODS))]
        pub method: Option<String>,
    }

    pub struct PathMatch {
        #[schemars(extend("enum" = ["Exact", "PathPrefix", "RegularExpression"], "x-default" = "PathPrefix"))]
        pub r#type: Option<String>,
        #[schemars(extend("x-default" = "/"))]
        pub value: Option<String>,
    }

    pub struct ValueMatch {
        #[schemars(extend("enum" = ["Exact", "RegularExpression"], "x-default" = "Exact"))]
        pub r#type: Option<String>,
        pub name: String,
        pub value: String,
    }

    pub struct Backend {
        #[serde(flatten)]
        pub target: BackendRef,
        #[schemars(range(min = 0, max = 1_000_000), extend("x-default" = 1))]
        pub weight: Option<i32>,
        pub filters: Option<Vec<Filter>>,
    }

    pub struct BackendRef {
        #[schemars(extend("x-default" = ""))]
        pub group: Option<String>,
        #[schemars(extend("x-default" = "Service"))]
        pub kind: Option<String>,
        pub name: String,
        pub namespace: Option<String>,
        pub port: Option<i32>,
    }

    pub struct Timeouts {
        pub request: Option<String>,
        pub backend_request: Option<String>,
    }

    pub struct Retry {
        pub attempts: Option<i32>,
        pub backoff: Option<String>,
        pub codes: Option<Vec<i32>>,
    }

    pub struct Session {
        pub session_name: Option<String>,
        pub absolute_timeout: Option<String>,
        pub idle_timeout: Option<String>,
        #[schemars(extend("enum" = ["Cookie", "Header"], "x-default" = "Cookie"))]
        pub r#type: Option<String>,
        pub cookie_config: Option<Cookie>,
    }

    pub struct Cookie {
        #[schemars(extend("enum" = ["Permanent", "Session"], "x-default" = "Session"))]
        pub lifetime_type: Option<String>,
    }

    pub struct Filter {
        #[schemars(extend("enum" = FILTERS))]
        pub r#type: String,
        pub request_header_modifier: Option<HeaderEdits>,
        pub response_header_modifier: Option<HeaderEdits>,
        pub request_mirror: Option<Mirror>,
        pub request_redirect: Option<Redirect>,
        pub url_rewrite: Option<Rewrite>,
        pub cors: Option<Cors>,
        pub external_auth: Option<ExternalAuth>,
        pub extension_ref: Option<Reference>,
    }

    pub struct HeaderEdits {
        pub set: Option<Vec<Header>>,
        pub add: Option<Vec<Header>>,
        pub remove: Option<Vec<String>>,
    }

    pub struct Header {
        pub name: String,
        pub value: String,
    }

    pub struct Mirror {
        pub backend_ref: BackendRef,
        pub percent: Option<i32>,
        pub fraction: Option<Fraction>,
    }

    pub struct Fraction {
        pub numerator: i32,
        #[schemars(extend("x-default" = 100))]
        pub denominator: Option<i32>,
    }

    pub struct Redirect {
        #[serde(flatten)]
        pub to: Rewrite,
        #[schemars(extend("enum" = ["http", "https"]))]
        pub scheme: Option<String>,
        pub port: Option<i32>,
        #[schemars(extend("enum" = [301, 302, 303, 307, 308], "x-default" = 302))]
        pub status_code: Option<i32>,
    }

    pub struct Rewrite {
        pub hostname: Option<String>,
        pub path: Option<PathEdit>,
    }

    pub struct PathEdit {
        #[schemars(extend("enum" = ["ReplaceFullPath", "ReplacePrefixMatch"]))]
        pub r#type: String,
        pub replace_full_path: Option<String>,
        pub replace_prefix_match: Option<String>,
    }

    pub struct Cors {
        pub allow_origins: Option<Vec<String>>,
        pub allow_credentials: Option<bool>,
        #[schemars(extend("items" = {"type": "string", "enum": ([&METHODS[..], &["*"]].concat())}))]
        pub allow_methods: Option<Vec<String>>,
        pub allow_headers: Option<Vec<String>>,
        pub expose_headers: Option<Vec<String>>,
        #[schemars(extend("x-default" = 5))]
        pub max_age: Option<i32>,
    }

    pub struct ExternalAuth {
        #[schemars(extend("enum" = ["HTTP", "GRPC"]))]
        pub protocol: String,
        pub backend_ref: BackendRef,
        pub grpc: Option<GrpcAuth>,
        pub http: Option<HttpAuth>,
        pub forward_body: Option<ForwardBody>,
    }

    pub struct GrpcAuth {
        pub allowed_headers: Option<Vec<String>>,
    }

    pub struct HttpAuth {
        pub path: Option<String>,
        pub allowed_headers: Option<Vec<String>>,
        pub allowed_response_headers: Option<Vec<String>>,
    }

    pub struct ForwardBody {
        pub max_size: Option<i32>,
    }

    pub struct Reference {
        pub group: String,
        pub kind: String,
        pub name: String,
        pub namespace: Option<String>,
    }
}

/// The match that the Gateway API assumes where none is written.
pub fn everything() -> serde_json::Value {
    json!({"path": {"type": "PathPrefix", "value": "/"}})
}

impl RouteSpec {
    pub fn parents(&self) -> &[Parent] {
        self.parent_refs.as_deref().unwrap_or_default()
    }

    pub fn rules(&self) -> &[Rule] {
        self.rules.as_deref().unwrap_or_default()
    }
}

impl Rule {
    pub fn matches(&self) -> &[Match] {
        self.matches.as_deref().unwrap_or_default()
    }

    pub fn targets(&self) -> impl Iterator<Item = &BackendRef> {
        self.backend_refs
            .iter()
            .flatten()
            .map(|backend| &backend.target)
    }
}

impl Match {
    pub fn path(&self) -> &str {
        self.path
            .as_ref()
            .and_then(|path| path.value.as_deref())
            .unwrap_or("/")
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.headers
            .iter()
            .flatten()
            .any(|header| header.name == name)
    }
}

impl BackendRef {
    pub fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or("Service")
    }
}
