//! Bodies: streamed through, made here, or read whole.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::{BodyExt, Either, Full, LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use serde_json::Value;

use crate::error::root_cause;
use crate::rename::Renamed;

/// The most that is read into memory of one request or answer.
pub(crate) const LIMIT: usize = 64 << 20;

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub(crate) type Body = Either<Either<Incoming, Renamed<Incoming>>, Full<Bytes>>;

pub(crate) fn streamed(body: Incoming) -> Body {
    Either::Left(Either::Left(body))
}

pub(crate) fn renamed(body: Renamed<Incoming>) -> Body {
    Either::Left(Either::Right(body))
}

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Either::Right(Full::new(bytes.into()))
}

pub(crate) fn json(status: StatusCode, value: &Value) -> Response<Body> {
    let mut response = Response::new(whole(value.to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, JSON);
    response
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("it is over {} MiB", LIMIT >> 20)]
    TooLarge,
    #[error("it broke off: {0}")]
    Broken(String),
}

pub(crate) async fn read(body: Incoming) -> Result<Bytes, ReadError> {
    if body.size_hint().lower() > LIMIT as u64 {
        return Err(ReadError::TooLarge);
    }
    match Limited::new(body, LIMIT).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(ReadError::TooLarge),
        Err(error) => Err(ReadError::Broken(root_cause(&*error))),
    }
}
