//! LocalModelCache and LocalModelNamespaceCache, which differ only in scope.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::StringMap;
use crate::condition::Condition;
use crate::convert::convertible;
use crate::llm::Named;
use crate::objects::objects;

objects! {
    /// A model to keep on the disks of some nodes, or on a shared claim.
    pub struct ModelCache {
        #[serde(default)]
        pub metadata: ObjectMeta,
        #[serde(default)]
        pub spec: CacheSpec,
        pub status: Option<CacheStatus>,
    }

    pub struct CacheSpec {
        /// Services whose URI is this, or lies below it, use the cache. It cannot be changed.
        pub source_model_uri: String,
        /// The room that the model needs.
        pub model_size: Quantity,
        /// The LocalModelNodeGroups that hold it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(min = 1))]
        pub node_groups: Vec<String>,
        /// For a namespace's cache, in place of `nodeGroups`: a ReadWriteMany claim to hold it.
        pub pvc_ref: Option<String>,
        /// Whose credentials the download uses.
        pub service_account_name: Option<String>,
        /// An entry of the `storage-config` Secret, in place of a ServiceAccount.
        pub storage: Option<CacheStorage>,
    }

    pub struct CacheStorage {
        pub key: Option<String>,
        pub parameters: Option<StringMap>,
    }

    pub struct CacheStatus {
        pub node_status: Option<BTreeMap<String, NodeState>>,
        pub copies: Option<Copies>,
        pub inference_services: Option<Vec<Named>>,
        pub llm_inference_services: Option<Vec<Named>>,
        /// With a `pvcRef`, `Ready` says whether the claim has the model.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub conditions: Vec<Condition>,
    }

    pub struct Copies {
        pub available: Option<i64>,
        pub total: Option<i64>,
        pub failed: Option<i64>,
    }
}

convertible!(ModelCache, CacheStatus);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum NodeState {
    #[serde(rename = "")]
    Unknown,
    NodeNotReady,
    NodeDownloadPending,
    NodeDownloading,
    NodeDownloaded,
    NodeDownloadError,
}
