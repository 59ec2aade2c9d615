//! A proxy's own errors, in a form that the caller's client library shows.

use http::{HeaderValue, Request, Response, StatusCode, header};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

use crate::body::{Body, BodyError};
use crate::headers::is_grpc;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

const GRPC_MESSAGE: &AsciiSet = &CONTROLS.add(b'%');

pub fn json(status: StatusCode, value: &Value) -> Response<Body> {
    let mut response = Response::new(Body::whole(value.to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, JSON);
    response
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorFormat {
    /// `{"error": TEXT}`, as in both inference protocols.
    Inference,
    OpenAi,
    Anthropic,
    Grpc,
}

impl ErrorFormat {
    pub fn of<B>(request: &Request<B>) -> Self {
        if is_grpc(request) {
            Self::Grpc
        } else {
            Self::Inference
        }
    }

    /// A 429 or a 503 also says when to try again.
    pub fn response(self, status: StatusCode, message: impl ToString) -> Response<Body> {
        let message = message.to_string();
        let mut response = match self {
            Self::Inference => json(status, &json!({"error": message})),
            Self::OpenAi => {
                let kind = match status.as_u16() {
                    429 => "rate_limit_error",
                    400..500 => "invalid_request_error",
                    _ => "server_error",
                };
                let error = json!({"message": message, "type": kind});
                json(status, &json!({"error": error}))
            }
            Self::Anthropic => {
                let kind = match status.as_u16() {
                    401 => "authentication_error",
                    403 => "permission_error",
                    404 => "not_found_error",
                    413 => "request_too_large",
                    429 => "rate_limit_error",
                    400..500 => "invalid_request_error",
                    _ => "api_error",
                };
                let error = json!({"message": message, "type": kind});
                json(status, &json!({"type": "error", "error": error}))
            }
            Self::Grpc => grpc(status, &message),
        };
        if matches!(
            status,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
        ) {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }

    pub fn unreadable_body(self, error: &BodyError) -> Response<Body> {
        self.response(
            error.status(),
            format_args!("cannot read the request: {error}"),
        )
    }
}

/// gRPC fails with a 200 whose headers stand for its trailers.
fn grpc(status: StatusCode, message: &str) -> Response<Body> {
    let code = match status.as_u16() {
        400 => 3,       // INVALID_ARGUMENT
        408 | 504 => 4, // DEADLINE_EXCEEDED
        401 => 16,      // UNAUTHENTICATED
        403 => 7,       // PERMISSION_DENIED
        404 => 5,       // NOT_FOUND
        413 | 429 => 8, // RESOURCE_EXHAUSTED
        _ => 14,        // UNAVAILABLE
    };
    let mut response = Response::new(Body::empty());
    let headers = response.headers_mut();
    headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/grpc"),
    );
    headers.insert("grpc-status", HeaderValue::from(code));
    if let Ok(message) =
        HeaderValue::try_from(utf8_percent_encode(message, GRPC_MESSAGE).to_string())
    {
        headers.insert("grpc-message", message);
    }
    response
}
