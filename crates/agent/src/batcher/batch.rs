//! Sends one batch to the model server, and responds to each of its callers.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use salver_http::Body;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::key::BatchKey;
use super::rows::{self, Rows};
use crate::metrics::Metrics;
use crate::model_server::ModelServer;

const LARGEST_ANSWER: usize = 256 << 20;
const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub(super) struct Caller {
    pub rows: Rows,
    pub tracing: HeaderMap,
    pub reply: oneshot::Sender<Response<Body>>,
}

#[derive(Clone)]
pub(super) struct Sender {
    pub server: Arc<ModelServer>,
    pub metrics: Arc<Metrics>,
}

enum Fault {
    /// Some caller's rows may be the cause, and the message may quote them.
    Rows(StatusCode, String),
    /// It would be the same for any rows.
    Server(StatusCode, String),
}

impl Sender {
    /// One caller's bad rows must neither fail the others nor show them anything, so each then gets
    /// a call of its own.
    pub async fn send(&self, key: &Arc<BatchKey>, callers: Vec<Caller>) {
        let suspects = self.attempt(key, callers).await;
        self.metrics
            .batches_split
            .inc_by(u64::from(!suspects.is_empty()));
        for caller in suspects {
            let (sender, key) = (self.clone(), key.clone());
            tokio::spawn(async move { sender.attempt(&key, vec![caller]).await });
        }
    }

    /// Returns the callers if they are several, and one of them may be to blame for a failure.
    async fn attempt(&self, key: &BatchKey, mut callers: Vec<Caller>) -> Vec<Caller> {
        callers.retain(|caller| !caller.reply.is_closed());
        if callers.is_empty() {
            return callers;
        }
        let counts = Vec::from_iter(callers.iter().map(|caller| caller.rows.count));
        self.metrics.batches.inc();
        self.metrics
            .batch_instances
            .inc_by(counts.iter().sum::<usize>() as u64);
        let request = request(key, &callers);
        let all_have_left = poll_fn(|cx| {
            match callers
                .iter_mut()
                .all(|caller| caller.reply.poll_closed(cx).is_ready())
            {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        });
        let outcome = tokio::select! {
            outcome = self.call(request, counts.len() == 1) => outcome,
            () = all_have_left => return Vec::new(),
        };
        let fault = match outcome {
            Ok(body) => match rows::divide(&body, counts.into_iter()) {
                Ok(parts) => {
                    let id = Uuid::new_v4().to_string();
                    for (caller, part) in callers.into_iter().zip(parts) {
                        caller.reply(StatusCode::OK, rows::success(&id, part));
                    }
                    return Vec::new();
                }
                Err(message) => Fault::Rows(StatusCode::BAD_GATEWAY, message),
            },
            Err(fault) => fault,
        };
        match fault {
            Fault::Rows(..) if callers.len() > 1 => return callers,
            Fault::Rows(status, message) | Fault::Server(status, message) => {
                callers
                    .into_iter()
                    .for_each(|caller| caller.reply(status, rows::failure(&message)));
            }
        }
        Vec::new()
    }

    async fn call(
        &self,
        request: http::Result<Request<Body>>,
        is_alone: bool,
    ) -> Result<Bytes, Fault> {
        let request =
            request.map_err(|error| Fault::Server(StatusCode::BAD_REQUEST, error.to_string()))?;
        let response = self
            .server
            .send(request)
            .await
            .map_err(|(status, message)| Fault::Server(status, message))?;
        let status = response.status();
        let unreadable = |error| {
            Fault::Rows(
                StatusCode::BAD_GATEWAY,
                format!("cannot read the model's response: {error}"),
            )
        };
        let body = response
            .into_body()
            .read(LARGEST_ANSWER)
            .await
            .map_err(unreadable)?;
        match status.as_u16() {
            200 => Ok(body),
            // More calls would only add to an overload.
            429 | 502..=504 if !is_alone => Err(Fault::Server(
                status,
                format!("the model server responded with {status}"),
            )),
            400.. => Err(Fault::Rows(
                status,
                String::from_utf8_lossy(&body).into_owned(),
            )),
            _ => Err(Fault::Server(
                StatusCode::BAD_GATEWAY,
                format!("the model server responded with {status}"),
            )),
        }
    }
}

/// What each of the callers sent, with the instances of all. Of the tracing headers it has those
/// that they agree on.
fn request(key: &BatchKey, callers: &[Caller]) -> http::Result<Request<Body>> {
    let is_shared = |name: &_| {
        callers
            .windows(2)
            .all(|pair| pair[0].tracing.get_all(name) == pair[1].tracing.get_all(name))
    };
    let tracing = callers
        .iter()
        .take(1)
        .flat_map(|caller| &caller.tracing)
        .filter(|(name, _)| is_shared(*name));
    let headers = key
        .headers
        .iter()
        .map(|(name, value)| (name, value))
        .chain(tracing);
    let request = headers.fold(Request::post(&key.target), |request, (name, value)| {
        request.header(name, value)
    });
    let body = rows::join(callers.iter().map(|caller| &caller.rows), &key.fields);
    request
        .header(header::CONTENT_TYPE, JSON)
        .body(Body::whole(body))
}

impl Caller {
    fn reply(self, status: StatusCode, body: Vec<u8>) {
        let mut response = Response::new(Body::whole(body));
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, JSON);
        let _ = self.reply.send(response);
    }
}
