//! Why a component gave no response.

use std::time::Duration;

use http::StatusCode;
use serde::{Deserialize, Serialize};

/// Each message follows the component's label.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub(crate) enum PoolError {
    #[error("{0}")]
    NoPod(String),
    #[error("is not ready: it is starting")]
    Starting,
    #[error("has {0} requests waiting already")]
    QueueTooLong(usize),
    #[error("has too many bytes of requests waiting already")]
    QueueTooLarge,
    #[error("is overloaded, and this request's turn did not come within {} seconds", .0.as_secs())]
    Overloaded(Duration),
    #[error("had no replica free within {} seconds", .0.as_secs())]
    WaitedTooLong(Duration),
    #[error("did not respond within {} seconds", .0.as_secs())]
    TimedOut(Duration),
    #[error("did not respond: {0}")]
    NoResponse(String),
    #[error("gave a response that cannot be translated: {0}; use the model's own protocol")]
    Untranslatable(String),
    /// The fault is the caller's.
    #[error("{0}")]
    #[serde(skip)]
    RequestBody(salver_http::BodyError),
}

impl PoolError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::NoPod(_) | Self::Starting | Self::WaitedTooLong(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::QueueTooLong(_) | Self::QueueTooLarge | Self::Overloaded(_) => {
                StatusCode::TOO_MANY_REQUESTS
            }
            Self::TimedOut(_) => StatusCode::GATEWAY_TIMEOUT,
            Self::NoResponse(_) | Self::Untranslatable(_) => StatusCode::BAD_GATEWAY,
            Self::RequestBody(error) => error.status(),
        }
    }
}
