//! Every environment variable that Salver reads, or sets for its own use.
//!
//! The variables that a plan gives a model server are that server's interface, and stand beside the
//! code that plans its pod. Those of the clouds' own tools, such as `AWS_REGION`, are in [`storage`].

/// Which logs to write, as `--log`.
pub const LOG: &str = "SALVER_LOG";
/// The kubeconfig files, separated as in `PATH`. `--kubeconfig` overrides it.
pub const KUBECONFIG: &str = "KUBECONFIG";

// The operator. KServe's controller reads all but the first under the same names.

/// The start of a replica's identity in the Lease. Kubernetes sets it to the pod's name.
pub const HOSTNAME: &str = "HOSTNAME";
/// The operator's namespace, as `--namespace`.
pub const POD_NAMESPACE: &str = "POD_NAMESPACE";
/// Where Knative Serving runs, as `--knative-namespace`.
pub const KNATIVE_NAMESPACE: &str = "SYSTEM_NAMESPACE";
/// What the names of LLM presets start with, as `--preset-prefix`.
pub const PRESET_PREFIX: &str = "LLM_INFERENCE_SERVICE_CONFIG_PREFIX";
/// Whether a service keeps the presets that it first had, as `--pin-presets`.
pub const PIN_PRESETS: &str = "LLM_INFERENCE_SERVICE_VERSIONED_CONFIG";
/// Whether the deletion of a preset is rejected, as `--protect-presets`.
pub const PROTECT_PRESETS: &str = "PREVENT_WELL_KNOWN_CONFIG_DELETION";

// The node agent.

/// The agent's node, as `--node`. Its DaemonSet sets it.
pub const NODE_NAME: &str = "NODE_NAME";
