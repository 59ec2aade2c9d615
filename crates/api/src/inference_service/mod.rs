//! InferenceService, version v1beta1.

mod autoscaling;
mod component;
mod predictor;
mod status;

use std::fmt;

pub use autoscaling::*;
pub use component::*;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use predictor::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
pub use status::*;

use crate::convert::convertible;
use crate::objects::named;
use crate::tracing::Tracing;

/// A model, served behind one URL.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InferenceService {
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: InferenceServiceSpec,
    pub status: Option<Status>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InferenceServiceSpec {
    /// The model server.
    pub predictor: Box<Predictor>,
    /// Processes the predictor's requests and responses.
    pub transformer: Option<Box<Transformer>>,
    /// Serves `:explain` requests.
    pub explainer: Option<Box<Explainer>>,
    /// Further predictors that each take a share of the traffic.
    pub canary: Option<Vec<Canary>>,
    /// Has each component send OpenTelemetry traces.
    pub tracing: Option<Tracing>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Canary {
    /// What differs from the stable predictor. It needs a `name`.
    pub predictor: Box<Predictor>,
    #[schemars(range(min = 0, max = 100))]
    pub traffic_percent: i32,
}

convertible!(InferenceService, InferenceServiceSpec, Predictor, Status);

named!(InferenceService);

impl InferenceService {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn canaries(&self) -> &[Canary] {
        self.spec.canary.as_deref().unwrap_or_default()
    }

    pub fn component(&self, role: Role) -> Option<&Component> {
        match role {
            Role::Predictor => Some(&self.spec.predictor.component),
            Role::Transformer => self
                .spec
                .transformer
                .as_ref()
                .map(|transformer| &transformer.component),
            Role::Explainer => self
                .spec
                .explainer
                .as_ref()
                .map(|explainer| &explainer.component),
        }
    }

    /// The components that this service has, the predictor first.
    pub fn components(&self) -> impl Iterator<Item = (Role, &Component)> {
        Role::ALL
            .into_iter()
            .filter_map(|role| Some((role, self.component(role)?)))
    }

    /// The component that a prediction request reaches first.
    pub fn entry(&self) -> Role {
        if self.spec.transformer.is_some() {
            Role::Transformer
        } else {
            Role::Predictor
        }
    }
}

/// The part that a component plays in a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    Predictor,
    Transformer,
    Explainer,
}

impl Role {
    pub const ALL: [Role; 3] = [Role::Predictor, Role::Transformer, Role::Explainer];

    pub fn as_str(self) -> &'static str {
        match self {
            Role::Predictor => "predictor",
            Role::Transformer => "transformer",
            Role::Explainer => "explainer",
        }
    }

    /// The spelling in conditions.
    pub fn title(self) -> &'static str {
        match self {
            Role::Predictor => "Predictor",
            Role::Transformer => "Transformer",
            Role::Explainer => "Explainer",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What runs a service's pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub enum Mode {
    #[default]
    Standard,
    Knative,
    ModelMesh,
}

impl Mode {
    /// Takes the old names too.
    pub fn parse(name: &str) -> Option<Mode> {
        match name {
            "Standard" | "RawDeployment" => Some(Mode::Standard),
            "Knative" | "Serverless" => Some(Mode::Knative),
            "ModelMesh" => Some(Mode::ModelMesh),
            _ => None,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Mode::Standard => "Standard",
            Mode::Knative => "Knative",
            Mode::ModelMesh => "ModelMesh",
        }
    }
}

impl TryFrom<String> for Mode {
    type Error = String;

    fn try_from(name: String) -> Result<Mode, String> {
        Mode::parse(&name).ok_or_else(|| {
            format!("{name:?} is no deployment mode; use Standard, Knative or ModelMesh")
        })
    }
}
