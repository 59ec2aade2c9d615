//! LocalModelNodeGroup and LocalModelNode: the disks that hold cached models.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PersistentVolumeSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::convert::convertible;
use crate::model_cache::CacheStorage;
use crate::objects::objects;

objects! {
    /// Some nodes, and the folder on each that holds cached models.
    pub struct NodeGroup {
        #[serde(default)]
        pub metadata: ObjectMeta,
        #[serde(default)]
        pub spec: NodeGroupSpec,
        pub status: Option<NodeGroupStatus>,
    }

    pub struct NodeGroupSpec {
        /// The most that the models on one node may add up to.
        pub storage_limit: Quantity,
        /// For every volume of the group. Its node affinity picks the nodes.
        #[serde(deserialize_with = "crate::convert::from_json")]
        pub persistent_volume_spec: PersistentVolumeSpec,
        /// For every claim on those volumes.
        #[serde(deserialize_with = "crate::convert::from_json")]
        pub persistent_volume_claim_spec: PersistentVolumeClaimSpec,
    }

    pub struct NodeGroupStatus {
        pub used: Option<Quantity>,
        pub available: Option<Quantity>,
    }

    /// The models that one node should hold. The operator writes it.
    pub struct ModelNode {
        #[serde(default)]
        pub metadata: ObjectMeta,
        #[serde(default)]
        pub spec: ModelNodeSpec,
        pub status: Option<ModelNodeStatus>,
    }

    pub struct ModelNodeSpec {
        pub local_models: Vec<NodeModel>,
    }

    pub struct NodeModel {
        pub source_model_uri: String,
        /// The name of its cache.
        pub model_name: String,
        /// Set for a LocalModelNamespaceCache.
        pub namespace: Option<String>,
        pub node_group: Option<String>,
        pub service_account_name: Option<String>,
        pub storage: Option<CacheStorage>,
    }

    pub struct ModelNodeStatus {
        /// By `NAME` or `NAMESPACE/NAME` of the cache.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub model_status: BTreeMap<String, ModelState>,
    }
}

convertible!(NodeGroup, NodeGroupStatus, ModelNode, ModelNodeStatus);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ModelState {
    #[default]
    #[serde(rename = "")]
    Unknown,
    ModelDownloadPending,
    ModelDownloading,
    ModelDownloaded,
    ModelDownloadError,
}

impl NodeModel {
    pub fn status_key(&self) -> String {
        match self.namespace.as_deref() {
            None | Some("") => self.model_name.clone(),
            Some(namespace) => format!("{namespace}/{}", self.model_name),
        }
    }
}

impl ModelNode {
    pub fn state(&self, model: &NodeModel) -> ModelState {
        let state = self
            .status
            .as_ref()
            .and_then(|status| status.model_status.get(&model.status_key()));
        state.copied().unwrap_or_default()
    }
}
