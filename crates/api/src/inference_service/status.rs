//! What the operator reports about an InferenceService.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Role;
use crate::StringMap;
use crate::condition::{self, Condition, Truth};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    pub annotations: Option<StringMap>,
    /// Where callers outside the cluster reach the service.
    pub url: Option<String>,
    /// Where callers inside the cluster reach it.
    pub address: Option<Address>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub components: BTreeMap<String, ComponentStatus>,
    #[serde(default)]
    pub model_status: ModelStatus,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub canary_statuses: Vec<CanaryStatus>,
    pub deployment_mode: Option<String>,
    pub serving_runtime_name: Option<String>,
    pub cluster_serving_runtime_name: Option<String>,
}

impl Status {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        condition::find(&self.conditions, name)
    }

    pub fn truth(&self, name: &str) -> Truth {
        self.condition(name)
            .map_or(Truth::Unknown, |condition| condition.status)
    }

    pub fn component(&self, role: Role) -> Option<&ComponentStatus> {
        self.components.get(role.as_str())
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    pub url: Option<String>,
    pub name: Option<String>,
    #[serde(rename = "CACerts")]
    pub ca_certs: Option<String>,
    pub audience: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComponentStatus {
    /// Set once the component has been ready, and kept from then on.
    pub url: Option<String>,
    pub rest_url: Option<String>,
    pub grpc_url: Option<String>,
    pub address: Option<Address>,
    pub latest_created_revision: Option<String>,
    pub latest_ready_revision: Option<String>,
    pub latest_rolledout_revision: Option<String>,
    pub previous_rolledout_revision: Option<String>,
    pub traffic: Option<Vec<Traffic>>,
}

/// A share of a Knative Service's traffic.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    pub tag: Option<String>,
    pub revision_name: Option<String>,
    pub configuration_name: Option<String>,
    pub latest_revision: Option<bool>,
    pub percent: Option<i64>,
    pub url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CanaryStatus {
    pub name: String,
    pub ready: bool,
    pub traffic_percent: i32,
    #[serde(default)]
    pub model_status: ModelStatus,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelStatus {
    #[schemars(extend("x-default" = "UpToDate"))]
    pub transition_status: Transition,
    pub states: Option<ModelStates>,
    pub last_failure_info: Option<FailureInfo>,
    pub copies: Option<ModelCopies>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Transition {
    #[default]
    #[serde(rename = "")]
    Unset,
    UpToDate,
    InProgress,
    BlockedByFailedLoad,
    InvalidSpec,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelStates {
    #[schemars(extend("x-default" = "Pending"))]
    pub active_model_state: ModelState,
    #[schemars(extend("x-default" = ""))]
    pub target_model_state: Option<ModelState>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ModelState {
    #[default]
    #[serde(rename = "")]
    Unset,
    Pending,
    Standby,
    Loading,
    Loaded,
    FailedToLoad,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelCopies {
    #[schemars(extend("x-default" = 0))]
    pub failed_copies: i64,
    pub total_copies: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureInfo {
    pub reason: Option<FailureReason>,
    pub message: Option<String>,
    pub exit_code: Option<i32>,
    pub location: Option<String>,
    pub model_revision_name: Option<String>,
    pub time: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailureReason {
    ModelLoadFailed,
    RuntimeUnhealthy,
    RuntimeDisabled,
    NoSupportingRuntime,
    RuntimeNotRecognized,
    InvalidPredictorSpec,
}
