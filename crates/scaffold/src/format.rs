//! The formats that can be told from a model's files.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Sklearn,
    XgBoost,
    LightGbm,
    MlFlow,
    Onnx,
    TensorFlow,
    /// A TorchServe archive.
    PyTorch,
    Pmml,
    Paddle,
    /// A model in Hugging Face's layout that generates no text.
    HuggingFace,
    /// A model in Hugging Face's layout that generates text.
    Llm,
    Gguf,
}

impl Format {
    pub const ALL: [Self; 12] = [
        Self::Sklearn,
        Self::XgBoost,
        Self::LightGbm,
        Self::MlFlow,
        Self::Onnx,
        Self::TensorFlow,
        Self::PyTorch,
        Self::Pmml,
        Self::Paddle,
        Self::HuggingFace,
        Self::Llm,
        Self::Gguf,
    ];

    /// Its value for `--format`. For a predictive model, that is its `modelFormat` too.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sklearn => "sklearn",
            Self::XgBoost => "xgboost",
            Self::LightGbm => "lightgbm",
            Self::MlFlow => "mlflow",
            Self::Onnx => "onnx",
            Self::TensorFlow => "tensorflow",
            Self::PyTorch => "pytorch",
            Self::Pmml => "pmml",
            Self::Paddle => "paddle",
            Self::HuggingFace => "huggingface",
            Self::Llm => "llm",
            Self::Gguf => "gguf",
        }
    }

    pub(crate) fn names() -> String {
        Self::ALL.map(Self::name).join(", ")
    }

    /// The endings of the files that may hold its weights.
    pub(crate) fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Sklearn => &["joblib", "pkl", "pickle"],
            Self::XgBoost => &["ubj", "bst", "json"],
            Self::LightGbm => &["bst", "txt"],
            Self::Onnx => &["onnx"],
            Self::PyTorch => &["mar"],
            Self::Pmml => &["pmml"],
            Self::Paddle => &["pdiparams"],
            Self::Gguf => &["gguf"],
            Self::MlFlow | Self::TensorFlow | Self::HuggingFace | Self::Llm => &[],
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mut all = Self::ALL.into_iter();
        all.find(|format| format.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("the formats are {}", Self::names()))
    }
}
