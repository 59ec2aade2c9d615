//! Why a request got no response.

use std::fmt;

use http::{Request, StatusCode};

use crate::body::{Body, BodyError};

#[derive(thiserror::Error)]
pub enum SendError {
    /// No byte of the request has left, so it can go elsewhere.
    #[error("{cause}")]
    NotSent {
        request: Box<Request<Body>>,
        cause: String,
    },
    /// The server may have acted on it.
    #[error("{0}")]
    Broken(String),
    /// The fault is the client's.
    #[error("cannot read the request: {0}")]
    RequestBody(BodyError),
}

impl SendError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::RequestBody(error) => error.status(),
            _ => StatusCode::BAD_GATEWAY,
        }
    }

    pub(super) fn not_sent(request: Request<Body>, cause: impl ToString) -> Self {
        Self::NotSent {
            request: Box::new(request),
            cause: cause.to_string(),
        }
    }
}

/// The request is left out, since its headers may hold credentials.
impl fmt::Debug for SendError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
