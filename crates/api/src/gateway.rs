//! What the operator and the gateway tell each other.
//!
//! A service's [`ServiceRoute`] is stored in its status, which only the operator writes. So the
//! gateway needs no configuration, and a tenant cannot forge a claim. Readers ignore fields that
//! they do not know, since the two are upgraded in turn.

use std::collections::BTreeMap;
use std::ops::Range;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::release::Trial;
use crate::{StringMap, keys};

/// The name of the gateway's Deployment, public Service and permissions.
pub const NAME: &str = "salver-gateway";
/// A request with this header waits for the service that it names, and never goes to a fallback.
pub const NO_FALLBACK_HEADER: &str = "x-salver-no-fallback";
/// The Service of the internal listener.
pub const INTERNAL_SERVICE: &str = "salver-gateway-internal";
/// The Service of the listener that requires a pass, to which the API server takes any user.
pub const PASS_SERVICE: &str = "salver-gateway-pass";
/// The LoadBalancer of `install --expose`, and the Secret of the certificate that Salver issues for it.
pub const EXTERNAL_SERVICE: &str = "salver-gateway-external";
pub const ISSUED_SECRET: &str = "salver-gateway-tls";
/// Has the key of that certificate's authority too, so the gateway may not read it.
pub const AUTHORITY_SECRET: &str = "salver-gateway-authority";
pub const PUBLIC_PORT: u16 = 8080;
/// The public listener again, with TLS.
pub const TLS_PORT: u16 = 8443;
pub const INTERNAL_PORT: u16 = 8081;
/// Where one gateway pod passes requests to another.
pub const PEER_PORT: u16 = 8082;
pub const PASS_PORT: u16 = 8083;
pub const ADMIN_PORT: u16 = 9090;
/// The range of [`Port::listener_port`]. It is below the ports that Linux gives to outgoing
/// connections.
pub const LISTENER_PORTS: Range<u16> = 10_000..30_000;
/// Istio listens on these inside each pod of its mesh, so none is a listener port.
pub const MESH_PORTS: Range<u16> = 15_000..15_091;

/// On a service: `"false"` turns the gateway off for it, and `"true"` turns it on for one that was
/// adopted or that a NetworkPolicy protects.
pub const ENABLED: &str = "salver.dev/gateway";
/// On a service: whether the public listener serves it. By default, it does if KServe would give
/// the service a route.
pub const EXPOSE: &str = "salver.dev/expose";
/// On a service: `"true"` lets callers of the public listener load and unload its models.
pub const EXPOSE_CONTROL_PATHS: &str = "salver.dev/expose-control-paths";
/// On a service: `required` or `none`. It is also the label of the NetworkPolicy that enforces it.
pub const AUTH: &str = "salver.dev/auth";
/// Open Data Hub's. `"true"` means `required`.
pub const ENABLE_AUTH: &str = "security.opendatahub.io/enable-auth";
pub const ALLOWED_GROUPS: &str = "salver.dev/allowed-groups";
pub const IDLE_SECONDS: &str = "salver.dev/idle-seconds";
pub const WAIT_SECONDS: &str = "salver.dev/wait-seconds";
/// On a service: one of its namespace and kind, which responds while this one is waking or down.
pub const FALLBACK: &str = "salver.dev/fallback";
/// On a service: `"true"` adds a header to each response that says why its pod was chosen.
pub const EXPLAIN_PICKS: &str = "salver.dev/explain-picks";
/// On an LLMInferenceService: who picks its pods, `gateway` or `llm-d`.
pub const SCHEDULER: &str = "salver.dev/scheduler";
/// On an LLMInferenceService, which has no fields for these.
pub const SCALE_TO_ZERO: &str = "salver.dev/scale-to-zero";
pub const MAX_REPLICAS: &str = "salver.dev/max-replicas";
pub const TARGET_CONCURRENCY: &str = "salver.dev/target-concurrency";

/// In a service's `status.annotations`: its [`ServiceRoute`].
pub const ROUTE: &str = "salver.dev/route";
/// On a workload whose replica count follows the gateway's load: its [`Scaling`].
pub const SCALING: &str = "salver.dev/scaling";
/// On a Deployment: a digest of its pod template, which tells a new revision from the one that
/// runs.
pub const REVISION: &str = "salver.dev/revision";
/// The whole selector of a Service that leads to the gateway. No pod has this label.
pub const BEHIND: &str = "salver.dev/behind";
/// On such a Service: its own selector, so that it can be put back with no operator.
pub const SELECTOR: &str = "salver.dev/selector";
/// Ends the name of the Deployment that runs a release, or the canary of `canaryTrafficPercent`.
pub const CANDIDATE_SUFFIX: &str = "-next";
/// On the pods of a language model's release, in place of the value of [`keys::SERVING`]. So no
/// Service or InferencePool selects them.
pub const CANDIDATE: &str = "candidate";

/// On an EndpointSlice: its Service, and that it is Salver's.
pub const SLICE_OF: &str = "kubernetes.io/service-name";
pub const OUR_SLICE: (&str, &str) = ("endpointslice.kubernetes.io/managed-by", "salver.dev");

/// The seconds for which a stopping gateway waits until no Service leads to it.
pub const LONGEST_WITHDRAWAL: u32 = 600;

/// The component of a language model whose pods read prompts for those of its first component.
/// It has no version if the gateway cannot use them.
pub const PREFILL: &str = "prefill";

pub const DEFAULT_IDLE: u32 = 300;
pub const DEFAULT_WAIT: u32 = 300;
pub const DEFAULT_TIMEOUT: u32 = 600;

/// Host or model names, each with the second at which the service first claimed it. The oldest
/// claim wins.
pub type Claims = BTreeMap<String, i64>;

fn is_false(value: &bool) -> bool {
    !value
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceRoute {
    /// The service was created after the gateway was installed, and so is served by default.
    #[serde(skip_serializing_if = "is_false")]
    pub is_native: bool,
    /// Only the internal listener serves it.
    #[serde(skip_serializing_if = "is_false")]
    pub is_private: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub exposes_control_paths: bool,
    /// Every caller must authenticate, by the service's annotation or by the configuration.
    #[serde(skip_serializing_if = "is_false")]
    pub is_protected: bool,
    /// See [`FALLBACK`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
    #[serde(skip_serializing_if = "is_false")]
    pub explains_picks: bool,
    /// A language model's name, and its adapters'. They are listed even if the gateway does not
    /// serve it, so that its callers' prompts never go to another namespace's model of that name.
    #[serde(skip_serializing_if = "Claims::is_empty")]
    pub models: Claims,
    /// The one of `models` that is no adapter, where there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_model: Option<String>,
    /// Those of `models` that the configuration pins, each with the namespace that has the name.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub pins: StringMap,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<GroupMembership>,
    /// The first gets the requests for the service as a whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Component>,
}

/// A language model's `route.group` and `route.weight`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupMembership {
    pub name: String,
    pub weight: u32,
}

/// What a service's annotations say of being served by the gateway, if anything.
pub fn opt_in<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Option<bool> {
    let enabled = annotation(ENABLED).map(|value| value == "true");
    enabled.or((annotation(EXPOSE) == Some("true")).then_some(true))
}

/// What they say of authentication, if anything. A value that admission would reject requires it.
pub fn requires_auth<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Option<bool> {
    let is_enabled = annotation(ENABLE_AUTH).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let own = annotation(AUTH).map(|value| value != "none");
    is_enabled.then_some(true).or(own)
}

impl ServiceRoute {
    pub fn of(status_annotations: Option<&StringMap>) -> Option<ServiceRoute> {
        serde_json::from_str(status_annotations?.get(ROUTE)?).ok()
    }

    pub fn component(&self, name: &str) -> Option<&Component> {
        self.components
            .iter()
            .find(|component| component.name == name)
    }

    pub fn listener_ports(&self) -> impl Iterator<Item = u16> {
        self.components
            .iter()
            .flat_map(|component| &component.ports)
            .filter_map(|port| port.listener_port)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Component {
    pub name: String,
    /// Its Kubernetes Service. [`PREFILL`] has none, since no caller reaches it.
    pub service: String,
    #[serde(skip_serializing_if = "Claims::is_empty")]
    pub hosts: Claims,
    pub ports: Vec<Port>,
    /// The stable version first. A stopped service has none.
    pub versions: Vec<Version>,
    /// Set while a release tests the second version.
    pub trial: Option<Trial>,
    /// Pod groups that a promotion or a rollback has left behind. Each is kept for a while from the
    /// second given.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub retiring: BTreeMap<String, Option<i64>>,
    #[serde(rename = "path")]
    pub redirect: Option<Redirect>,
    #[serde(skip_serializing_if = "is_false")]
    pub is_scaled: bool,
    /// Why a new pod would fail to start, as the reason of a condition.
    pub fault: Option<String>,
    /// The name that its server is told to give its one model.
    pub model: Option<String>,
    /// The most requests that all gateways together give one pod at once.
    pub concurrency: Option<u32>,
    pub wait: Option<u32>,
    pub timeout: Option<u32>,
}

/// The steps by which a component's Service moves to the gateway, and back to its pods.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Redirect {
    /// The gateways have been opening its listener ports since this second. The Service still
    /// selects the pods.
    Opening(i64),
    /// The Service leads to the gateway alone.
    #[serde(rename = "through")]
    Active,
    /// The Service leads to both the pods and the gateway. It has had pods since this second.
    Leaving(Option<i64>),
}

/// A port of a component's Service.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Option<String>,
    #[serde(skip_serializing_if = "is_false")]
    pub is_grpc: bool,
    /// The gateway's port for this one. The `Host` header cannot tell Services apart, since a short
    /// name is the same in every namespace.
    #[serde(rename = "door")]
    pub listener_port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Version {
    /// The [`pod_group`] of its pods.
    pub pods: String,
    pub percent: u32,
    /// Where its pods listen, for each of the component's ports.
    pub ports: Vec<u16>,
    /// If its pods speak TLS: the SHA-256 of their certificate's public key, in hex.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<String>,
}

/// The name by which a route finds a pod with these labels, if the pod is one that serves
/// requests.
pub fn pod_group(labels: &StringMap) -> Option<String> {
    let label = |key: &str| labels.get(key).map(String::as_str);
    if label(keys::PART_OF_LLM.0) != Some(keys::PART_OF_LLM.1) {
        return label(keys::APP_LABEL).map(str::to_owned);
    }
    let service = label(keys::NAME_LABEL)?;
    match (label(keys::SERVING.0)?, label(keys::ROLE_LABEL)) {
        (CANDIDATE, _) => Some(candidate_pod_group(service)),
        (other, _) if other != keys::SERVING.1 => None,
        (_, Some(PREFILL)) => Some(prefill_pod_group(service)),
        _ => Some(llm_pod_group(service)),
    }
}

/// Whether a Deployment runs a release, or the canary of `canaryTrafficPercent`.
pub fn is_candidate(deployment: &ObjectMeta) -> bool {
    let graph = deployment
        .labels
        .as_ref()
        .and_then(|all| all.get(keys::GRAPH_LABEL));
    deployment
        .annotations
        .as_ref()
        .is_some_and(|all| all.contains_key(REVISION))
        && deployment
            .name
            .as_ref()
            .is_some_and(|name| name.ends_with(CANDIDATE_SUFFIX) && Some(name) != graph)
}

/// The pod group of an LLMInferenceService. No label's value holds a slash.
pub fn llm_pod_group(service: &str) -> String {
    format!("llm/{service}")
}

/// The group of the pods that run its release.
pub fn candidate_pod_group(service: &str) -> String {
    format!("llm/{service}/next")
}

/// A pod group without its prefix, which leaves the name of its Deployment or language model.
pub fn version_name(pod_group: &str) -> &str {
    let mut prefixes = ["isvc.", "llm/"].into_iter();
    prefixes
        .find_map(|prefix| pod_group.strip_prefix(prefix))
        .unwrap_or(pod_group)
}

/// The group of its prefill pods.
pub fn prefill_pod_group(service: &str) -> String {
    format!("llm/{service}/{PREFILL}")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scaling {
    /// `SERVICE/COMPONENT`, whose load it follows.
    pub of: String,
    /// The component whose load sets the count while it is awake, if that is another. Prefill pods
    /// have no load while there are none, so they wake and sleep with the decode pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sized_by: Option<String>,
    /// Its share of that load.
    pub percent: u32,
    pub min: i32,
    pub max: i32,
    pub target: ScaleTarget,
    /// Whether the engines' own measure of how full they are replaces `target`, where there is one.
    #[serde(default, skip_serializing_if = "is_false")]
    pub follows_pressure: bool,
    /// The seconds without a request after which it goes to `min`.
    pub idle: u32,
}

impl Scaling {
    /// That of a second Deployment, which gets this share of the load and of the minimum.
    pub fn for_candidate(self, percent: u32) -> Scaling {
        let share = (f64::from(self.min) * f64::from(percent) / 100.0).ceil() as i32;
        Scaling {
            percent,
            min: self.min.min(share.max(1)),
            ..self
        }
    }
}

/// The load that one replica should carry.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ScaleTarget {
    Concurrency(u32),
    Rps(u32),
}
