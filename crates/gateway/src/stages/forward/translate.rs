//! A prediction that is asked for in the protocol that the pod does not speak.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, header};
use salver_http::{Body, BodyError, Budget, JSON, read_within};
use salver_inference::{Protocol, translate};
use serde_json::{Value, json};

use crate::error::Error;
use crate::openai::LARGEST_BODY;
use crate::pool::PoolError;
use crate::spec::Dialect;

/// Headers that say a body is compressed, or holds V2's binary tensors.
const NOT_PLAIN: [&str; 2] = ["Content-Encoding", "Inference-Header-Content-Length"];

pub(super) struct Translation {
    /// The caller's body, in case another pod gets the request.
    pub original: Bytes,
    dialect: Arc<Dialect>,
    /// A V2 request's ID, which its response must repeat.
    id: Option<String>,
}

impl Translation {
    /// Replaces the request's body.
    pub async fn begin(
        request: &mut Request<Body>,
        dialect: &Arc<Dialect>,
        budget: &Arc<Budget>,
    ) -> Result<Self, Error> {
        if let Some(name) = NOT_PLAIN
            .iter()
            .find(|name| request.headers().contains_key(**name))
        {
            return Err(Error::UnsupportedMedia(format!(
                "a request that is translated must be plain JSON, with no {name} header; or use the \
                 model's own protocol"
            )));
        }
        let body = std::mem::take(request.body_mut());
        let original = read_within(budget, body, LARGEST_BODY).await.map_err(|error| match error {
            BodyError::TooLarge(_) => Error::TooLarge(format!(
                "a request that is translated may have at most {} MiB; send a smaller batch, or use \
                 the model's own protocol",
                LARGEST_BODY >> 20
            )),
            error => error.into(),
        })?;
        let (json, spoken) = (original.clone(), Arc::clone(dialect));
        let translation = off_thread(move || match spoken.protocol {
            Protocol::V1 => translate::request_to_v1(&json),
            Protocol::V2 => Ok((translate::request_to_v2(&json, &spoken.signature)?, None)),
        });
        let (translated, id) = translation.await.map_err(Error::BadRequest)?;
        describe_new_json(request.headers_mut());
        request.headers_mut().remove(header::ACCEPT_ENCODING);
        *request.body_mut() = Body::whole(translated);
        Ok(Self {
            original,
            dialect: Arc::clone(dialect),
            id,
        })
    }

    pub async fn finish(
        self,
        response: Response<Body>,
        budget: &Arc<Budget>,
    ) -> Result<Response<Body>, PoolError> {
        let Self {
            original,
            dialect,
            id,
        } = self;
        drop(original);
        let (mut head, body) = response.into_parts();
        let json = read_within(budget, body, LARGEST_BODY).await;
        let json = json.map_err(|error| PoolError::Untranslatable(error.to_string()))?;
        let json = if head.status.is_success() {
            let translation = off_thread(move || match dialect.protocol {
                Protocol::V1 => translate::response_to_v2(&json, dialect.model.clone(), id),
                Protocol::V2 => translate::response_to_v1(&json, &dialect.signature),
            });
            translation.await.map_err(PoolError::Untranslatable)?.into()
        } else {
            as_error(json, head.status.canonical_reason().unwrap_or_default())
        };
        describe_new_json(&mut head.headers);
        Ok(Response::from_parts(head, Body::whole(json)))
    }
}

/// A large body takes long enough to hold up other requests.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(error.to_string()))
}

fn describe_new_json(headers: &mut HeaderMap) {
    headers.remove(header::CONTENT_LENGTH);
    headers.insert(header::CONTENT_TYPE, JSON);
}

/// The protocols share one form of error, but servers also send plain text.
fn as_error(response: Bytes, status: &str) -> Bytes {
    if serde_json::from_slice::<Value>(&response).is_ok_and(|json| json.is_object()) {
        return response;
    }
    let text = String::from_utf8_lossy(&response);
    // A Python traceback indents its frames, and ends with the exception.
    let lines: Vec<_> = text.trim().lines().collect();
    let frames = lines
        .iter()
        .rposition(|line| text.contains("Traceback") && line.starts_with("  File \""));
    let message: Vec<_> = match frames {
        Some(last) => lines[last..]
            .iter()
            .copied()
            .skip_while(|line| line.starts_with(' '))
            .collect(),
        None => lines,
    };
    let message = if message.is_empty() {
        status.to_owned()
    } else {
        message.join("\n")
    };
    json!({"error": message}).to_string().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_become_error_objects() {
        let traceback = "Traceback (most recent call last):\n  File \"m.py\", line 1\n    \
                         f(x)\nValueError: 3\nnot 4\n";
        for (response, expected) in [
            (r#"{"error":"as it was"}"#, r#"{"error":"as it was"}"#),
            ("out of memory\n", r#"{"error":"out of memory"}"#),
            (traceback, r#"{"error":"ValueError: 3\nnot 4"}"#),
            ("", r#"{"error":"Bad Gateway"}"#),
        ] {
            assert_eq!(as_error(response.into(), "Bad Gateway"), expected);
        }
    }
}
