//! The responses that the gateway gives when it cannot pass a request on.

use http::{HeaderValue, Method, Response, StatusCode, header};
use salver_http::{Body, BodyError, ErrorFormat};

use crate::keys::{Limit, Reached};
use crate::pool::PoolError;
use crate::table::Destination;
use crate::users::Rejection;

/// Of a caller's own text, an error repeats at most this much.
const LONGEST_QUOTE: usize = 200;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    BadRequest(String),
    #[error(transparent)]
    Unauthenticated(#[from] Rejection),
    #[error(transparent)]
    OverLimit(Reached),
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
            Self::Unauthenticated(Rejection::TooMany) | Self::OverLimit(_) => {
                StatusCode::TOO_MANY_REQUESTS
            }
            Self::Unauthenticated(Rejection::Unavailable) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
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
        let headers = response.headers_mut();
        match &self {
            Self::WrongMethod(allowed) if let Ok(allowed) = allowed.as_str().parse() => {
                headers.insert(header::ALLOW, allowed);
            }
            Self::OverLimit(Reached { limit, seconds }) => {
                headers.insert(header::RETRY_AFTER, HeaderValue::from(*seconds));
                // OpenAI's and Anthropic's clients would try again at once, if the wait is long.
                if matches!(limit, Limit::Budget(..)) {
                    headers.insert("x-should-retry", HeaderValue::from_static("false"));
                }
            }
            _ if self.status() == StatusCode::UNAUTHORIZED => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            _ => {}
        }
        response
    }
}

/// A caller's text, in quotes and cut short.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(LONGEST_QUOTE)])
}
