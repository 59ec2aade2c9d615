//! The way of a request: past the logger, then to the batcher or straight to the model server.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, header};
use salver_api::trained_model::REPORT_PATH;
use salver_http::{Body, ErrorFormat, Peer, add_forwarded_for};
use tokio_util::sync::CancellationToken;

use crate::batcher::{Batcher, Outcome};
use crate::logger::Logger;
use crate::metrics::{self, Metrics};
use crate::model_server::ModelServer;
use crate::probe::Readiness;
use crate::puller::Report;

const PROBE: HeaderName = HeaderName::from_static("k-network-probe");
const HASH: HeaderName = HeaderName::from_static("k-network-hash");

pub(crate) struct Proxy {
    pub server: Arc<ModelServer>,
    pub readiness: Readiness,
    pub logger: Option<Logger>,
    pub batcher: Option<Arc<Batcher>>,
    pub metrics: Arc<Metrics>,
    pub loads: Arc<Report>,
    pub stop: CancellationToken,
}

impl Proxy {
    pub async fn handle(self: Arc<Self>, mut request: Request<Body>, peer: Peer) -> Response<Body> {
        if request
            .headers()
            .get(PROBE)
            .is_some_and(|kind| kind == "queue" || kind == "probe")
        {
            // Boxed, so that other requests do not carry its size.
            return Box::pin(self.probe(request.headers())).await;
        }
        self.metrics.requests.inc();
        let error_format = ErrorFormat::of(&request);
        let mut logged = None;
        if let Some(logger) = self
            .logger
            .as_ref()
            .filter(|logger| !self.readiness.is_probe(&request) && !logger.is_copy(&request))
        {
            match logger.request(&mut request).await {
                Ok(call) => logged = Some((logger, call)),
                Err(error) => return error_format.unreadable_body(&error),
            }
        }
        // The server sees every request come from loopback.
        add_forwarded_for(request.headers_mut(), peer.0);
        let outcome = match &self.batcher {
            Some(batcher) => batcher.offer(request).await,
            None => Outcome::Declined(request),
        };
        let response = match outcome {
            Outcome::Responded(response) => response,
            Outcome::Declined(request) => self
                .server
                .send(request)
                .await
                .unwrap_or_else(|(status, message)| error_format.response(status, message)),
        };
        match logged {
            Some((logger, call)) => logger.response(call, response),
            None => response,
        }
    }

    /// The kubelet asks whether the server is ready. Knative's networking asks only that its hash
    /// be echoed.
    async fn probe(&self, headers: &HeaderMap) -> Response<Body> {
        let error = |status, message: &str| ErrorFormat::Inference.response(status, message);
        if self.stop.is_cancelled() {
            return error(StatusCode::SERVICE_UNAVAILABLE, "shutting down");
        }
        if headers[PROBE] == "queue" {
            return match self.readiness.check().await {
                Ok(()) => Response::new(Body::whole("queue")),
                Err(cause) => error(
                    StatusCode::SERVICE_UNAVAILABLE,
                    &format!("the server is not ready: {cause}"),
                ),
            };
        }
        let Some(hash) = headers.get(HASH) else {
            return error(
                StatusCode::BAD_REQUEST,
                "this probe needs a K-Network-Hash header",
            );
        };
        let mut response = Response::new(Body::empty());
        response.headers_mut().insert(HASH, hash.clone());
        response
    }

    pub fn metrics(&self, request: &Request<Body>) -> Response<Body> {
        if request.uri().path() == REPORT_PATH {
            return Response::new(Body::whole(self.loads.json()));
        }
        if request.uri().path() != "/metrics" {
            return ErrorFormat::Inference.response(
                StatusCode::NOT_FOUND,
                "this port has only /metrics and /models",
            );
        }
        self.metrics
            .log_queue_bytes
            .set(self.logger.as_ref().map_or(0, Logger::queued_bytes) as i64);
        let mut response = Response::new(Body::whole(self.metrics.text()));
        response.headers_mut().insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static(metrics::CONTENT_TYPE),
        );
        response
    }
}
