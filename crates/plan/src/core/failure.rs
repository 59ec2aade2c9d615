//! Why a plan, or the writing of its children, has failed.

use salver_api::Reason;
use salver_api::inference_service::FailureReason;

use crate::core::Key;

pub(crate) type Result<T, E = PlanFailure> = std::result::Result<T, E>;

/// Why a service cannot be brought to its spec.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct PlanFailure {
    /// The reason in conditions.
    pub reason: Reason,
    pub message: String,
    /// Set when the fault lies in the predictor's model or runtime.
    pub model: Option<FailureReason>,
}

impl PlanFailure {
    pub fn new(reason: Reason, message: impl Into<String>) -> PlanFailure {
        PlanFailure {
            reason,
            message: message.into(),
            model: None,
        }
    }

    pub(crate) fn of_model(model: FailureReason, message: impl Into<String>) -> PlanFailure {
        let reason = match model {
            FailureReason::RuntimeDisabled => Reason::RuntimeDisabled,
            FailureReason::NoSupportingRuntime => Reason::NoSupportingRuntime,
            FailureReason::RuntimeNotRecognized => Reason::RuntimeNotRecognized,
            _ => Reason::InvalidPredictorSpec,
        };
        PlanFailure {
            reason,
            message: message.into(),
            model: Some(model),
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> PlanFailure {
        PlanFailure::new(Reason::InvalidSpec, message)
    }

    pub(crate) fn storage(message: impl Into<String>) -> PlanFailure {
        PlanFailure::new(Reason::InvalidStorage, message)
    }
}

/// A child that could not be written. Planning again with it puts the cause in the status.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub key: Key,
    pub failure: PlanFailure,
}
