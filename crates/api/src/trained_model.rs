//! TrainedModel: one of many models on a server that starts empty.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::StringMap;
use crate::condition::Condition;
use crate::convert::convertible;
use crate::inference_service::Address;
use crate::objects::objects;

objects! {
    /// A model for a multi-model InferenceService to load.
    pub struct TrainedModel {
        #[serde(default)]
        pub metadata: ObjectMeta,
        #[serde(default)]
        pub spec: TrainedModelSpec,
        pub status: Option<TrainedModelStatus>,
    }

    pub struct TrainedModelSpec {
        /// The service, in this namespace, that serves the model.
        pub inference_service: String,
        pub model: ModelSpec,
    }

    pub struct ModelSpec {
        /// Where the model is, such as `s3://bucket/path`.
        pub storage_uri: String,
        pub framework: String,
        /// What the model takes of the server's memory limit. It cannot be changed.
        pub memory: Quantity,
    }

    pub struct TrainedModelStatus {
        pub observed_generation: Option<i64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub conditions: Vec<Condition>,
        pub annotations: Option<StringMap>,
        /// Where callers outside the cluster reach the model.
        pub url: Option<String>,
        /// Where callers inside the cluster reach it.
        pub address: Option<Address>,
    }

    /// An entry of `models.json`, which tells a server's puller what to load.
    pub struct ListedModel {
        pub model_name: String,
        pub model_spec: ModelSpec,
    }
}

convertible!(TrainedModel, TrainedModelStatus);

/// The key of a service's ConfigMap that its pullers follow.
pub const MODEL_LIST: &str = "models.json";

impl ListedModel {
    /// Those in a ConfigMap's [`MODEL_LIST`].
    pub fn all_in(config_map: &serde_json::Value) -> Vec<ListedModel> {
        let list = config_map["data"][MODEL_LIST].as_str();
        list.and_then(|list| serde_json::from_str(list).ok())
            .unwrap_or_default()
    }
}

/// Where the sidecar's metrics port has its [`LoadReport`].
pub const REPORT_PATH: &str = "/models";

/// The state of each model of a puller's list, by its [`fingerprint`]. Later releases read it.
pub type LoadReport = BTreeMap<String, Load>;

/// From best to worst. A cause continues a sentence whose subject is the pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Load {
    Loaded,
    Waiting,
    Unknown(String),
    Failed(String),
}

/// Stands for one version of a model, and shows neither its name nor its URI, which may be signed.
/// It is FNV-1a.
pub fn fingerprint(name: &str, uri: &str) -> String {
    let bytes = name.bytes().chain([0]).chain(uri.bytes());
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!("{hash:016x}")
}
