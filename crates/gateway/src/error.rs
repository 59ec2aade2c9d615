//! The responses that the gateway gives when it cannot pass a request on.

use http::{HeaderValue, Method, Response, StatusCode, header};
use salver_http::{Body, BodyError, ErrorFormat};

use crate::pool::PoolError;
use crate::table::Destination;

/// Of a caller's own text, an error repeats at most this much.
const LONGEST_QUOTE: usize = 200;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("this path takes {0} requests")]
    WrongMethod(Method),
    #[error("the request did not arrive within {0} seconds")]
    TooSlow(u64),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    UnsupportedMedia(String),
    #[error("cannot read the request: {0}")]
    RequestBody(#[from] BodyError),
    #[error("this address leads to no service now")]
    NoService,
    #[error("{label} {cause}")]
    Component { label: String, cause: PoolError },
}

impl Error {
    pub fn of(destination: &Destination, cause: PoolError) -> Self {
        match cause {
            PoolError::RequestBody(error) => Self::RequestBody(error),
            cause => Self::Component {
                label: destination.component().label.clone(),
                cause,
            },
        }
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::WrongMethod(_) => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooSlow(_) => StatusCode::REQUEST_TIMEOUT,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::UnsupportedMedia(_) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::RequestBody(error) => error.status(),
            Self::NoService => StatusCode::SERVICE_UNAVAILABLE,
            Self::Component { cause, .. } => cause.status(),
        }
    }

    pub fn into_response(self, format: ErrorFormat) -> Response<Body> {
        let mut response = format.response(self.status(), &self);
        if let Self::WrongMethod(allowed) = &self
            && let Ok(allowed) = HeaderValue::from_str(allowed.as_str())
        {
            response.headers_mut().insert(header::ALLOW, allowed);
        }
        response
    }
}

/// A caller's text, in quotes and cut short.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(LONGEST_QUOTE)])
}
