//! Why a plan, or the writing of its children, has failed.

use salver_api::inference_service::FailureReason;

use crate::core::Key;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why a service cannot be brought to its spec.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The reason in conditions.
    pub reason: &'static str,
    pub message: String,
    /// Set when the fault lies in the predictor's model or runtime.
    pub model: Option<FailureReason>,
}

impl Failure {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Failure {
        Failure {
            reason,
            message: message.into(),
            model: None,
        }
    }

    pub(crate) fn of_model(model: FailureReason, message: impl Into<String>) -> Failure {
        let reason = match model {
            FailureReason::RuntimeDisabled => "RuntimeDisabled",
            FailureReason::NoSupportingRuntime => "NoSupportingRuntime",
            FailureReason::RuntimeNotRecognized => "RuntimeNotRecognized",
            _ => "InvalidPredictorSpec",
        };
        Failure {
            reason,
            message: message.into(),
            model: Some(model),
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Failure {
        Failure::new("InvalidSpec", message)
    }

    pub(crate) fn storage(message: impl Into<String>) -> Failure {
        Failure::new("InvalidStorage", message)
    }
}

/// A child that could not be written. Planning again with it puts the cause in the status.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub key: Key,
    pub failure: Failure,
}
