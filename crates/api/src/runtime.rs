//! ServingRuntime and ClusterServingRuntime.

use k8s_openapi::api::core::v1::{
    Affinity, Container, EnvVar, LocalObjectReference, PodResourceClaim, Toleration, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::StringMap;
use crate::convert::convertible;
use crate::extended::Extended;

/// A ServingRuntime or a ClusterServingRuntime: they differ in scope alone.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Runtime {
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: RuntimeSpec,
    pub status: Option<RuntimeStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuntimeStatus {}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeSpec {
    /// The model formats that this runtime can load.
    pub supported_model_formats: Option<Vec<SupportedFormat>>,
    /// The inference protocols that it speaks. None listed means all.
    pub protocol_versions: Option<Vec<String>>,
    /// Marks a runtime meant for ModelMesh, which is never chosen automatically.
    pub multi_model: Option<bool>,
    /// Takes the runtime out of use without deleting it.
    pub disabled: Option<bool>,
    /// The worker pods of a multi-node runtime.
    pub worker_spec: Option<Box<RuntimeWorker>>,
    #[serde(flatten)]
    pub pod: Extended<RuntimePod>,
    /// Read by ModelMesh only.
    pub grpc_endpoint: Option<String>,
    /// Read by ModelMesh only.
    pub grpc_data_endpoint: Option<String>,
    /// Read by ModelMesh only.
    pub http_data_endpoint: Option<String>,
    /// Read by ModelMesh only.
    pub replicas: Option<i64>,
    /// Read by ModelMesh only.
    pub storage_helper: Option<StorageHelper>,
    /// Read by ModelMesh only.
    pub built_in_adapter: Option<BuiltInAdapter>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SupportedFormat {
    pub name: String,
    pub version: Option<String>,
    /// Whether a service that names no runtime may be given this one.
    pub auto_select: Option<bool>,
    /// Among runtimes that fit, the highest priority wins.
    #[schemars(range(min = 1))]
    pub priority: Option<i32>,
}

/// The part of a pod that a runtime may set.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimePod {
    pub containers: Vec<Container>,
    pub volumes: Option<Vec<Volume>>,
    pub node_selector: Option<StringMap>,
    pub affinity: Option<Affinity>,
    pub tolerations: Option<Vec<Toleration>>,
    pub labels: Option<StringMap>,
    pub annotations: Option<StringMap>,
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    #[serde(rename = "hostIPC")]
    pub host_ipc: Option<bool>,
    pub scheduler_name: Option<String>,
    pub resource_claims: Option<Vec<PodResourceClaim>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeWorker {
    #[serde(flatten)]
    pub pod: Extended<RuntimePod>,
    pub pipeline_parallel_size: Option<i64>,
    pub tensor_parallel_size: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StorageHelper {
    pub disabled: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BuiltInAdapter {
    pub server_type: Option<String>,
    pub runtime_management_port: Option<i64>,
    pub mem_buffer_bytes: Option<i64>,
    pub model_loading_timeout_millis: Option<i64>,
    pub env: Option<Vec<EnvVar>>,
}

convertible!(Runtime, RuntimePod);

impl Runtime {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}

impl RuntimeSpec {
    pub fn formats(&self) -> &[SupportedFormat] {
        self.supported_model_formats.as_deref().unwrap_or_default()
    }

    pub fn protocols(&self) -> &[String] {
        self.protocol_versions.as_deref().unwrap_or_default()
    }

    pub fn is_disabled(&self) -> bool {
        self.disabled == Some(true)
    }

    pub fn is_multi_model(&self) -> bool {
        self.multi_model == Some(true)
    }
}

impl SupportedFormat {
    pub fn is_automatic(&self) -> bool {
        self.auto_select == Some(true)
    }
}
