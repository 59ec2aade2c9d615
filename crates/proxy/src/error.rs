//! What the proxy answers when it cannot pass a request on.

use http::{HeaderValue, Method, Response, StatusCode, header};

use crate::pool::Refusal;
use crate::wire::{Body, BodyError, Style};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("there is no model named {name:?}; this server has: {known}")]
    UnknownModel { name: String, known: String },
    #[error(
        "this path names no model; use /v1/models/NAME:predict or /v2/models/NAME/infer, for one \
         of: {known}"
    )]
    UnknownPath { known: String },
    #[error(
        "this path names no model; use /v1/chat/completions, or a path below a service's own, \
         such as {own}"
    )]
    NoOpenAiPath { own: String },
    #[error("{0} has no explainer; add one to its spec")]
    NoExplainer(String),
    #[error("this path takes {0} requests")]
    WrongMethod(Method),
    #[error("{0}")]
    BadRequest(String),
    #[error(
        "a request that is translated may have at most {} MiB; send a smaller batch, or use the model's own protocol",
        crate::LIMIT >> 20
    )]
    TooLarge,
    #[error("a request may have at most {} MiB", crate::LIMIT >> 20)]
    PromptTooLarge,
    #[error(
        "a request that is translated must be plain JSON, with no {0} header; or use the model's \
         own protocol"
    )]
    NotPlainJson(&'static str),
    #[error("{backend} is not ready: {reason}")]
    NotReady { backend: String, reason: String },
    #[error("cannot read the request: {0}")]
    Unread(BodyError),
    #[error("{backend} {refusal}; see its log")]
    Refused { backend: String, refusal: Refusal },
    #[error("the answer of {backend} cannot be translated: {cause}; use the model's own protocol")]
    BadAnswer { backend: String, cause: String },
}

impl Error {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::UnknownModel { .. }
            | Self::UnknownPath { .. }
            | Self::NoOpenAiPath { .. }
            | Self::NoExplainer(_) => StatusCode::NOT_FOUND,
            Self::WrongMethod(_) => StatusCode::METHOD_NOT_ALLOWED,
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge | Self::PromptTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::NotPlainJson(_) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::NotReady { .. } => StatusCode::SERVICE_UNAVAILABLE,
            Self::Unread(error) => error.status(),
            Self::Refused { refusal, .. } => refusal.status(),
            Self::BadAnswer { .. } => StatusCode::BAD_GATEWAY,
        }
    }

    pub fn respond(self, style: Style) -> Response<Body> {
        let mut response = style.refuse(self.status(), &self);
        if let Self::WrongMethod(allowed) = &self
            && let Ok(allowed) = HeaderValue::from_str(allowed.as_str())
        {
            response.headers_mut().insert(header::ALLOW, allowed);
        }
        response
    }

    /// `too_large` says what the limit is for.
    pub fn unread(error: BodyError, too_large: Self) -> Self {
        if let BodyError::TooLarge(_) = error {
            too_large
        } else {
            Self::Unread(error)
        }
    }
}
