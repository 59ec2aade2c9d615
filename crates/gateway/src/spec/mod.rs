//! What a feed tells the gateway: services, their components and versions, and pods.

mod access;
mod from_api;
mod settings;

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

pub use access::*;
use salver_api::Kind;
pub use salver_api::gateway::PREFILL;
pub use salver_api::release::Trial;
use salver_inference::Protocol;
use salver_inference::translate::Signature;
use serde::{Deserialize, Serialize};
pub use settings::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ServiceKind {
    Inference,
    Llm,
    Graph,
}

impl ServiceKind {
    pub const ALL: [Self; 3] = [Self::Inference, Self::Llm, Self::Graph];

    pub fn of_api(self) -> Kind {
        match self {
            Self::Inference => Kind::InferenceService,
            Self::Llm => Kind::LlmService,
            Self::Graph => Kind::Graph,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServiceId {
    pub namespace: String,
    pub name: String,
    pub kind: ServiceKind,
}

impl ServiceId {
    pub fn new(kind: ServiceKind, namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            kind,
        }
    }

    /// The ID of a second version of this service, while that starts or drains. Only a listener for
    /// one of its components reaches it. No real name has a `#`.
    pub fn standby(&self, number: u64) -> Self {
        let name = format!("{}#{number}", self.name);
        Self::new(self.kind, &self.namespace, &name)
    }

    pub(crate) fn is_standby(&self) -> bool {
        self.name.contains('#')
    }

    /// The name that callers use, for a standby too.
    pub(crate) fn public_name(&self) -> &str {
        self.name.split('#').next().unwrap_or_default()
    }
}

impl fmt::Display for ServiceId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub id: ServiceId,
    /// Orders services that claim a name in the same second.
    pub created: i64,
    /// Whether the public listener serves it.
    pub is_public: bool,
    /// Whether callers from outside may load and unload its models.
    pub exposes_control_paths: bool,
    pub access: Access,
    /// The service of its namespace that responds while this one is waking or down.
    pub fallback: Option<String>,
    /// Whether a header of each response says why its pod was chosen.
    pub explains_picks: bool,
    /// A language model, and then its adapters.
    pub models: Vec<Model>,
    pub group: Option<Group>,
    /// Set for an engine that would respond to any model name.
    pub engine: Option<Engine>,
    /// The first gets the requests for the service as a whole. With none, the service is not
    /// served, but the names of its models still count as taken.
    pub components: Vec<Component>,
}

impl Service {
    /// A public service with no components.
    pub fn new(id: ServiceId) -> Self {
        Self {
            id,
            created: 0,
            is_public: true,
            exposes_control_paths: false,
            access: Access::default(),
            fallback: None,
            explains_picks: false,
            models: Vec::new(),
            group: None,
            engine: None,
            components: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    /// The name that the engine knows. Other namespaces may have it too.
    pub name: String,
    /// `publishers/NAMESPACE/models/NAME`.
    pub qualified_name: String,
    /// When the service first had it.
    pub since: i64,
    /// The namespace to which an administrator has given the plain name.
    pub pinned_to: Option<String>,
}

/// Services of one namespace and group share the requests for a model by weight.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub weight: u32,
}

/// An engine whose model names the gateway checks. A request that names none means the first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Engine {
    /// The only name that it takes, if it cannot be told its model's.
    pub alias: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Component {
    /// Such as `predictor`. The one named [`EXPLAINER`] gets the service's `:explain` requests.
    pub name: String,
    /// What errors call it.
    pub label: String,
    /// Each with the second at which it was claimed. The oldest claim wins.
    pub hosts: Vec<(String, i64)>,
    pub ports: Vec<Port>,
    /// The stable version first. A stopped service has none.
    pub versions: Vec<Version>,
    /// Set while a release tests the second version.
    pub trial: Option<Trial>,
    /// The name that its server gives its one model, if that is known.
    pub model: Option<String>,
    /// Components of the same service without which it cannot respond.
    pub needs: Vec<String>,
    /// Its callers have a direct path, and should reconnect to find it.
    pub is_bypassed: bool,
    pub policy: Policy,
}

pub const EXPLAINER: &str = "explainer";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Port {
    pub is_grpc: bool,
    /// Its pods may not listen there, so a failure there says nothing of their health.
    pub is_optional: bool,
    /// A port of the gateway that stands for this one.
    pub listener_port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Version {
    /// Its label in metrics.
    pub name: String,
    /// The [`Pod::group`] of its pods.
    pub pods: String,
    pub percent: u32,
    /// Where its pods listen, for each of the component's ports.
    pub ports: Vec<u16>,
    /// If its pods speak TLS: the SHA-256 of their certificate's public key, in hex.
    pub pin: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub with_no_pod: WithNoPod,
    /// Whether its load is reported to whoever scales it.
    pub is_scaled: bool,
    /// The most requests that all gateways together give one pod at once.
    pub concurrency: Option<u32>,
    /// How long a request may wait in the queue.
    pub wait: Duration,
    /// How long a pod may take to begin its response.
    pub timeout: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            with_no_pod: WithNoPod::Fail("has no ready replica".to_owned()),
            is_scaled: false,
            concurrency: None,
            wait: Duration::MAX,
            timeout: Duration::MAX,
        }
    }
}

/// What becomes of a request that finds no ready pod.
#[derive(Clone, Debug, PartialEq)]
pub enum WithNoPod {
    /// It fails. The text follows the component's label in the error.
    Fail(String),
    /// It waits for the first start. Until then, the component is not healthy.
    Wait,
    /// It waits, and so wakes the component, which counts as healthy while it sleeps.
    Wake,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodId {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone)]
pub struct Pod {
    pub id: PodId,
    pub uid: Option<String>,
    /// What responses call its version, where that is more exact than [`Version::name`].
    pub revision: Option<String>,
    /// Names the pods of one version, within their namespace.
    pub group: String,
    pub address: IpAddr,
    pub state: PodState,
    /// With a dialect, requests in the other protocol are translated for it.
    pub dialect: Option<Arc<Dialect>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodState {
    Ready,
    /// It is ready once these pass. The gateway tries them itself while requests wait, since the
    /// kubelet may not for seconds.
    Starting(Arc<[Probe]>),
    /// It gets no new requests, and may finish those that it has.
    Unready,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    /// The port accepts a connection.
    Connect { port: u16 },
    /// A GET gives 2xx or 3xx.
    Get {
        port: u16,
        path: String,
        headers: Vec<(String, String)>,
    },
}

/// What a model server understands.
pub struct Dialect {
    /// The name that it knows its model by.
    pub model: String,
    pub protocol: Protocol,
    /// It takes predictions in the other protocol too.
    pub translates: bool,
    pub signature: Signature,
}

/// One of the gateways that serve the same table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Replica {
    /// Its peer listener.
    pub address: SocketAddr,
    pub is_ready: bool,
    pub is_this_one: bool,
}
