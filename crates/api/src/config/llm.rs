//! The keys that only LLMInferenceServices read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Check;

/// The certificates of LLMs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LlmCertificates {
    /// The annotations that may say when a service's certificate is due. The first is the one
    /// written.
    pub expiration_annotations: Vec<String>,
}

impl Check for LlmCertificates {
    fn check(&mut self) -> Result<(), String> {
        if self.expiration_annotations.is_empty() {
            self.expiration_annotations
                .push("certificates.kserve.io/expiration".to_owned());
        }
        Ok(())
    }
}

/// Where KEDA reads the replica counts that the workload variant autoscaler asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct VariantAutoscaler {
    pub prometheus: Prometheus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Prometheus {
    /// The Prometheus that has the autoscaler's metrics, for `scaling.wva.keda`.
    pub url: String,
    /// Whether KEDA accepts any certificate from it.
    pub tls_insecure_skip_verify: bool,
    /// KEDA's `authModes` for it.
    pub auth_modes: String,
    /// The name of KEDA's authentication object for it.
    pub trigger_auth_name: String,
    /// That object's kind.
    pub trigger_auth_kind: String,
}

impl Check for VariantAutoscaler {}
