//! The names of a service's objects, and the values of their `app.kubernetes.io/component` label.

pub(super) use crate::core::names::child_name;

pub const WORKLOAD: &str = "llminferenceservice-workload";
pub const ROUTER: &str = "llminferenceservice-router";
pub const SCHEDULER: &str = "llminferenceservice-router-scheduler";
pub const TOKENIZER: &str = "tokenizer";

pub const SERVICE_SUFFIX: &str = "-kserve-workload-svc";
pub const POOL_SUFFIX: &str = "-inference-pool";
pub const ROUTE_SUFFIX: &str = "-kserve-route";
pub const SCHEDULER_SUFFIX: &str = "-kserve-router-scheduler";
pub const TOKENIZER_SUFFIX: &str = "-tokenizer";

/// Where an engine or its routing sidecar listens.
pub const PORT: i32 = 8000;
