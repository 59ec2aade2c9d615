//! The predictor and its model.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Component, Storage};
use crate::extended::Extended;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Predictor {
    /// Tells this predictor apart from its canaries, and becomes part of its objects' names.
    #[schemars(pattern("^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: Option<String>,
    /// A model for a serving runtime to load, in place of a container of your own.
    pub model: Option<Box<Model>>,
    #[serde(flatten)]
    pub legacy: Legacy,
    /// The ClusterStorageContainer that downloads the model.
    pub storage_container_name: Option<String>,
    /// Spreads the model over several nodes.
    pub worker_spec: Option<Box<Worker>>,
    #[serde(flatten)]
    pub component: Component,
}

/// Older spellings of `model`, one per format.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Legacy {
    pub sklearn: Option<Box<ModelServer>>,
    pub tensorflow: Option<Box<ModelServer>>,
    pub xgboost: Option<Box<ModelServer>>,
    pub pytorch: Option<Box<ModelServer>>,
    pub triton: Option<Box<ModelServer>>,
    pub onnx: Option<Box<ModelServer>>,
    pub huggingface: Option<Box<ModelServer>>,
    pub pmml: Option<Box<ModelServer>>,
    pub lightgbm: Option<Box<ModelServer>>,
    pub paddle: Option<Box<ModelServer>>,
}

macro_rules! by_format {
    ($legacy:ident, $($borrow:tt)+) => {
        [
            ("sklearn", $($borrow)+ $legacy.sklearn),
            ("tensorflow", $($borrow)+ $legacy.tensorflow),
            ("xgboost", $($borrow)+ $legacy.xgboost),
            ("pytorch", $($borrow)+ $legacy.pytorch),
            ("triton", $($borrow)+ $legacy.triton),
            ("onnx", $($borrow)+ $legacy.onnx),
            ("huggingface", $($borrow)+ $legacy.huggingface),
            ("pmml", $($borrow)+ $legacy.pmml),
            ("lightgbm", $($borrow)+ $legacy.lightgbm),
            ("paddle", $($borrow)+ $legacy.paddle),
        ]
    };
}

impl Legacy {
    /// The keys that are set. Each is also the name of its model format.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &ModelServer)> {
        by_format!(self, &)
            .into_iter()
            .filter_map(|(format, server)| Some((format, server.as_deref()?)))
    }

    pub fn take_first(&mut self) -> Option<(&'static str, ModelServer)> {
        by_format!(self, &mut)
            .into_iter()
            .find_map(|(format, server)| Some((format, *server.take()?)))
    }
}

impl Predictor {
    pub fn variant(&self) -> Option<&str> {
        self.name.as_deref().filter(|name| !name.is_empty())
    }

    /// Whether its server starts empty, and is given its models as TrainedModels.
    pub fn is_multi_model(&self) -> bool {
        match (self.component.pod.containers.first(), &self.model) {
            (Some(first), _) => {
                let mut env = first.env.iter().flatten();
                let flag = env.find(|variable| variable.name == "MULTI_MODEL_SERVER");
                flag.is_some_and(|flag| flag.value.as_deref() == Some("true"))
            }
            (None, Some(model)) => {
                !model.has_storage()
                    && self.component.mounts().is_empty()
                    && model.model_format.name != "huggingface"
            }
            (None, None) => false,
        }
    }

    /// Every model that is set, under its key. A valid predictor has at most one.
    pub fn servers(&self) -> impl Iterator<Item = (&'static str, &ModelServer)> {
        self.legacy
            .iter()
            .chain(self.model.iter().map(|model| ("model", &model.server)))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    #[serde(default)]
    pub model_format: ModelFormat,
    /// A ServingRuntime or ClusterServingRuntime. One is chosen by format when this is unset.
    pub runtime: Option<String>,
    #[serde(flatten)]
    pub server: ModelServer,
}

impl Model {
    pub fn has_storage(&self) -> bool {
        self.server.storage_uri.is_some() || self.server.storage.is_some()
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelFormat {
    pub name: String,
    pub version: Option<String>,
}

/// Where a model is, and what to change in its runtime's container.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelServer {
    /// Where the model is, such as `s3://bucket/path`.
    pub storage_uri: Option<String>,
    pub storage: Option<Storage>,
    /// Replaces the tag of the runtime's image.
    pub runtime_version: Option<String>,
    /// `v1`, `v2`, `grpc-v1` or `grpc-v2`.
    pub protocol_version: Option<String>,
    pub confidential: Option<Confidential>,
    #[serde(flatten)]
    pub container: Extended<Container>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Confidential {
    pub enabled: bool,
    pub resource_id: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Worker {
    #[serde(flatten)]
    pub pod: Extended<PodSpec>,
    pub pipeline_parallel_size: Option<i64>,
    pub tensor_parallel_size: Option<i64>,
}
