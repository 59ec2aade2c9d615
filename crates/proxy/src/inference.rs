//! A prediction that is asked for in the protocol that the backend does not speak.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, header};
use serde_json::{Value, json};

use crate::backend::Dialect;
use crate::error::Error;
use crate::wire::{self, Body};
use crate::{Backend, LIMIT, Protocol, translate};

/// Headers that say a body is compressed, or holds V2's binary tensors.
const NOT_PLAIN: [&str; 2] = ["Content-Encoding", "Inference-Header-Content-Length"];

pub(crate) async fn translated(
    backend: &Backend,
    dialect: Arc<Dialect>,
    request: Request<Body>,
) -> Result<Response<Body>, Error> {
    let (spoken, for_response) = (dialect.protocol, Arc::clone(&dialect));
    let (mut head, question) = request.into_parts();
    if let Some(name) = NOT_PLAIN
        .into_iter()
        .find(|name| head.headers.contains_key(*name))
    {
        return Err(Error::NotPlainJson(name));
    }
    let question = question
        .read(LIMIT)
        .await
        .map_err(|error| Error::unread(error, Error::TooLarge))?;
    let (question, id) = off_thread(move || match spoken {
        Protocol::V1 => translate::request_to_v1(&question),
        Protocol::V2 => Ok((
            translate::request_to_v2(&question, &dialect.signature)?,
            None,
        )),
    })
    .await
    .map_err(Error::BadRequest)?;

    describe_new_json(&mut head.headers);
    head.headers.remove(header::ACCEPT_ENCODING);
    let path = backend.path(spoken, spoken.infer_suffix());
    let (mut head, answer) = backend
        .send(&path, Request::from_parts(head, Body::whole(question)))
        .await?
        .into_parts();

    let bad_answer = |cause: String| Error::BadAnswer {
        backend: backend.label.clone(),
        cause,
    };
    let answer = answer
        .read(LIMIT)
        .await
        .map_err(|error| bad_answer(error.to_string()))?;
    let model = backend.model.clone();
    let answer = if head.status.is_success() {
        let translation = off_thread(move || match spoken {
            Protocol::V1 => translate::response_to_v2(&answer, model, id),
            Protocol::V2 => translate::response_to_v1(&answer, &for_response.signature),
        });
        translation.await.map_err(bad_answer)?.into()
    } else {
        as_error(answer, head.status.canonical_reason().unwrap_or_default())
    };
    describe_new_json(&mut head.headers);
    Ok(Response::from_parts(head, Body::whole(answer)))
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
    headers.insert(header::CONTENT_TYPE, wire::JSON);
}

/// The protocols share one form of error, but servers also send plain text.
fn as_error(answer: Bytes, status: &str) -> Bytes {
    if serde_json::from_slice::<Value>(&answer).is_ok_and(|json| json.is_object()) {
        return answer;
    }
    let text = String::from_utf8_lossy(&answer);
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
        for (answer, expected) in [
            (r#"{"error":"as it was"}"#, r#"{"error":"as it was"}"#),
            ("out of memory\n", r#"{"error":"out of memory"}"#),
            (traceback, r#"{"error":"ValueError: 3\nnot 4"}"#),
            ("", r#"{"error":"Bad Gateway"}"#),
        ] {
            assert_eq!(as_error(answer.into(), "Bad Gateway"), expected);
        }
    }
}
