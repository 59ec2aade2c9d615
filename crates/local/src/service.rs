//! What serving needs to know of one InferenceService's plan.

use std::path::PathBuf;

use salver_proxy::Protocol;

use crate::workload::Workload;

pub struct Service {
    pub name: String,
    /// The manifest's folder, where relative paths start.
    pub folder: PathBuf,
    /// The model's format, if a runtime of the catalogue serves it.
    pub built_in_format: Option<String>,
    /// What the predictor is declared to speak.
    pub protocol: Option<Protocol>,
    pub example_request: Option<String>,
    pub predictor: Workload,
    pub transformer: Option<Workload>,
    pub explainer: Option<Workload>,
}
