//! The `reason` of each condition and event that Salver writes.
//!
//! Scripts and alerts match on these, and many are KServe's, so a spelling never changes. A
//! condition may also repeat the reason of a child, such as a Deployment's, which is not listed.

use std::fmt;

use serde::{Serialize, Serializer};

/// A reason is spelt as its variant, unless a spelling follows.
macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident $(= $spelling:literal)?,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Reason { $($(#[$doc])* $variant),* }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Reason::$variant => [$($spelling,)? stringify!($variant)][0]),* }
            }
        }
    };
}

reasons! {
    // A spec that cannot be planned.
    InvalidSpec,
    InvalidStorage,
    InvalidPredictorSpec,
    InvalidGpuAllocation = "InvalidGPUAllocation",
    RuntimeDisabled,
    NoSupportingRuntime,
    RuntimeNotRecognized,
    /// Knative mode, in a cluster without Knative.
    ServerlessModeRejected,
    AddOnMissing,
    MalformedObject,
    SecretNotFound,
    ServiceAccountNotFound,

    // The operator's configuration.
    /// A key cannot be read.
    InvalidConfig,
    /// A key lacks a setting that this service needs.
    InvalidConfiguration,
    ConfigMissing,

    // Workloads and their pods.
    Starting,
    Progressing,
    RollingOut,
    Stopped,
    Unschedulable,
    ImagePullFailed,
    CreateContainerConfigError,
    CreateContainerError,
    ContainerCrashed,
    OutOfMemory,
    ModelLoadFailed,
    CanariesNotReady,
    AllCanariesReady,
    ScaledObjectProgressing,
    HpaProgressing = "HPAProgressing",
    ImageVolumeUnsupported,
    ImageVolumeSubPathUnsupported,
    ImageVolumeAlpha,
    /// Pods that keep an older template have more access than their spec gives.
    TemplateHoldsLeak,

    // Hosts, routes and Salver's gateway.
    InvalidHost,
    HostTooLong,
    HostTaken,
    InvalidPath,
    ParentStatusNotAvailable,
    VirtualServiceCrdNotFound = "VirtualServiceCRDNotFound",
    GatewayFull,
    GatewayUnavailable,
    NoGateway,
    /// An LLM's engines pass on their KV caches by a protocol that the gateway does not speak.
    UnsupportedConnector,
    /// The gateway would admit callers that a NetworkPolicy keeps out.
    NetworkPolicy,
    /// Istio's policies go by the caller's identity, which the gateway would hide.
    MeshPolicy,
    /// Salver cannot put a service that requires authentication behind the gateway.
    CannotProtect,
    /// It can, but a Service still leads to the pods.
    NotBehindGateway,
    /// Its pods are on their nodes' network, where no NetworkPolicy applies.
    HostNetwork,

    // LLMInferenceServices and their configs.
    ConfigNotFound,
    CombineBaseError,
    InvalidRenderedConfig,
    OutdatedSchedulerConfig,
    RefsInvalid,
    /// A rule could match another namespace's requests.
    ForeignRouteMatch,
    GatewaysNotReady,
    HttpRoutesNotReady = "HTTPRoutesNotReady",
    WaitingForGateway,
    InferencePoolFetchError,
    InferencePoolNotReady,
    MemberDivergence,
    ModelNameCollision,
    FinalizationPending,
    InUse,
    NotInUse,
    DeletionBlocked,

    // The services that a graph or a TrainedModel names.
    InferenceServiceNotFound,
    InferenceServiceNotReady,
    /// The service takes no TrainedModels.
    IsNotMmsPredictor = "IsNotMMSPredictor",

    // TrainedModels.
    MemoryResourceNotAvailable,
    NotListed,
    Loading,
    NotReported,
    LoadFailed,

    // Releases.
    Releasing,
    /// A step lacks the requests to judge by.
    AwaitingTraffic,
    ReleasePromoted,
    ReleaseRejected,
    RolloutPolicyNotFound,

    // Model caches.
    NodeGroupNotFound,
    SharedVolume,
    StorageLimitExceeded,
    DownloadFailed,
    PvcNotFound = "PVCNotFound",
    UnsupportedVolumeMode,
    UnsupportedAccessMode,
    InsufficientCapacity,
    DestinationConflict,
    ImportPending,
    ImportRunning,
    ImportFailed,
    ImportSucceeded,

    // Writes to the API server.
    Created,
    Updated,
    Deleted,
    ReconcileFailed,
    UpdateFailed,
    ScaleFailed,
    OwnershipConflict,
    /// Something else keeps changing a child.
    ChildContested,

    // Events alone.
    InferenceServiceReady,
    LlmInferenceServiceReady = "LLMInferenceServiceReady",
    LlmInferenceServiceNotReady = "LLMInferenceServiceNotReady",
    InferenceGraphReady,
    InferenceGraphNotReady,
    InternalError,
    Error,
}

impl Reason {
    /// `None` for a reason that another controller wrote.
    pub fn parse(text: &str) -> Option<Reason> {
        Reason::ALL.iter().copied().find(|it| it.as_str() == text)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl PartialEq<Reason> for String {
    fn eq(&self, reason: &Reason) -> bool {
        self == reason.as_str()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reason_is_read_back_from_its_spelling() {
        assert_eq!(Reason::HpaProgressing.as_str(), "HPAProgressing");
        for reason in Reason::ALL {
            assert_eq!(Reason::parse(reason.as_str()), Some(*reason));
        }
    }
}
