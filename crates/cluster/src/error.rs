//! Why a request to the API server failed.

use std::error::Error;

use http::StatusCode;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The server responded with an error.
    #[error("{message}")]
    Status { code: StatusCode, message: String },
    /// The connection could not be made, or broke. The request may have taken effect.
    #[error("{0}")]
    Transport(String),
    /// The request may have taken effect.
    #[error("the API server did not answer in time")]
    TimedOut,
    /// The request could not be encoded, or the response could not be decoded.
    #[error("{0}")]
    Encoding(String),
}

impl ApiError {
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            ApiError::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.status() == Some(StatusCode::NOT_FOUND)
    }

    pub fn is_unauthorized(&self) -> bool {
        self.status() == Some(StatusCode::UNAUTHORIZED)
    }

    pub fn is_forbidden(&self) -> bool {
        self.status() == Some(StatusCode::FORBIDDEN)
    }

    pub fn is_conflict(&self) -> bool {
        self.status() == Some(StatusCode::CONFLICT)
    }

    /// Whether the resource version that was asked for is older than the server remembers.
    pub fn is_expired(&self) -> bool {
        self.status() == Some(StatusCode::GONE)
    }

    /// Whether the object failed validation or admission.
    pub fn is_invalid(&self) -> bool {
        matches!(
            self.status(),
            Some(StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY)
        )
    }

    /// Whether the server objects to the request itself, so that an immediate retry is no use.
    pub fn is_rejection(&self) -> bool {
        self.is_invalid()
            || self.is_forbidden()
            || self.status() == Some(StatusCode::PAYLOAD_TOO_LARGE)
    }

    /// Reads the body of a failed response. A proxy's body is plain text, and not a `Status`.
    pub(crate) fn of_response(code: StatusCode, body: &[u8]) -> ApiError {
        let message = match serde_json::from_slice::<Status>(body) {
            Ok(status) => status.message,
            Err(_) => String::from_utf8_lossy(body).trim().to_owned(),
        };
        ApiError::Status { code, message }
    }
}

/// What is read of a `meta/v1` `Status`.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    code: u16,
    message: String,
}

impl From<Status> for ApiError {
    fn from(status: Status) -> ApiError {
        ApiError::Status {
            code: StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
            message: status.message,
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> ApiError {
        // The outer errors name only layers of the client.
        let mut cause: &dyn Error = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        ApiError::Transport(cause.to_string())
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> ApiError {
        ApiError::Encoding(error.to_string())
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> ApiError {
        ApiError::Encoding(error.to_string())
    }
}

impl From<tokio::time::error::Elapsed> for ApiError {
    fn from(_: tokio::time::error::Elapsed) -> ApiError {
        ApiError::TimedOut
    }
}
