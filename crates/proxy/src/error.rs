//! What the proxy answers when it cannot pass a request on.

use http::{HeaderValue, Method, Response, StatusCode, header};
use serde_json::{Value, json};

use crate::body::{self, Body};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("there is no model named {name:?}; this server has: {known}")]
    UnknownModel { name: String, known: String },
    #[error("this path names no model; use /v1/models/NAME:predict or /v2/models/NAME/infer, for one of: {known}")]
    UnknownPath { known: String },
    #[error("this path names no model; use /v1/chat/completions, or a path below a service's own, such as {own}")]
    NoOpenAiPath { own: String },
    #[error("{0} has no explainer; add one to its spec")]
    NoExplainer(String),
    #[error("this path takes {0} requests")]
    WrongMethod(Method),
    #[error("{0}")]
    BadRequest(String),
    #[error(
        "a request that is translated may have at most {} MiB; send a smaller batch, or use the model's own protocol",
        body::LIMIT >> 20
    )]
    TooLarge,
    #[error("a request may have at most {} MiB", body::LIMIT >> 20)]
    PromptTooLarge,
    #[error("a request that is translated must be plain JSON, with no {0} header; or use the model's own protocol")]
    NotPlainJson(&'static str),
    #[error("{backend} is not ready: {reason}")]
    NotReady { backend: String, reason: String },
    #[error("{backend} did not answer: {cause}; see its log")]
    NoAnswer { backend: String, cause: String },
    #[error("the answer of {backend} cannot be translated: {cause}; use the model's own protocol")]
    BadAnswer { backend: String, cause: String },
}

impl Error {
    /// Both protocols report a failure as `{"error": TEXT}`.
    pub fn into_response(self) -> Response<Body> {
        self.respond(|message| json!({"error": message}))
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Self::UnknownModel { .. } | Self::UnknownPath { .. } | Self::NoOpenAiPath { .. } | Self::NoExplainer(_) => {
                StatusCode::NOT_FOUND
            }
            Self::WrongMethod(_) => StatusCode::METHOD_NOT_ALLOWED,
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge | Self::PromptTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::NotPlainJson(_) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::NotReady { .. } => StatusCode::SERVICE_UNAVAILABLE,
            Self::NoAnswer { .. } | Self::BadAnswer { .. } => StatusCode::BAD_GATEWAY,
        }
    }

    /// `form` puts the message into the protocol's JSON.
    pub fn respond(self, form: impl Fn(String) -> Value) -> Response<Body> {
        let mut response = body::json(self.status(), &form(self.to_string()));
        if let Self::NotReady { .. } = self {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        } else if let Self::WrongMethod(allowed) = &self
            && let Ok(allowed) = HeaderValue::from_str(allowed.as_str())
        {
            response.headers_mut().insert(header::ALLOW, allowed);
        }
        response
    }
}

/// The innermost cause. The outer ones say only "client error".
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
