//! What objects can be looked up by, besides their names.

mod extract;
mod fields;

pub(crate) use extract::{KEPT_HOSTS, claimed_hosts};

use crate::core::Key;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tag {
    /// Its labels say that it was made for this object.
    For(Key),
    /// An LLMInferenceService that may use a config of this name.
    Config(String),
    /// An LLMInferenceService in this namespace and routing group.
    Group(String, String),
    /// An LLMInferenceService in this namespace that serves a model of this name.
    Model(String, String),
    /// An LLMInferenceService, in any namespace, whose route has a model of this name.
    PlainModel(String),
    /// A TrainedModel that names this InferenceService.
    Parent(Key),
    /// A ConfigMap whose `models.json` has this TrainedModel. Its readers wake only when the tag
    /// comes or goes.
    Listed(Key),
    /// A workload whose pods mount this claim of a cache.
    Mounts(Key),
    /// Such a workload, by its cache.
    Reads(Key),
    /// A service, of either kind, that was matched with this cache.
    Cache(Key),
    /// A cache that names this LocalModelNodeGroup.
    NodeGroup(String),
    /// An EndpointSlice of the gateway in this namespace.
    Gateways(String),
    /// An InferenceService or a graph whose status names this host.
    Host(String),
    /// A child that Salver has written, and that has lost its owner: to a restore, or to
    /// `--cascade=orphan`.
    Orphan,
    /// A service whose route has this listener port.
    ListenerPort(u16),
    /// A workload that is scaled on the load of this `NAMESPACE/SERVICE/COMPONENT`.
    Follows(String),
    /// Such a workload, and whether it is awake.
    Scaled(bool),
    /// A NetworkPolicy in this namespace that is not Salver's.
    Policy(String),
    /// An ApiKey whose secret has this digest.
    KeyDigest([u8; 32]),
    /// A pod that has no sandbox yet, and cannot have one without the Secret of this name.
    Awaits(String),
}
