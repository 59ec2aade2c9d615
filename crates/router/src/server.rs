//! Takes requests for one graph, within its timeouts.

use std::sync::Arc;
use std::time::Duration;

use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use salver_api::graph::{Nodes, READY_PATH, Timeouts};
use salver_http::{Body, Server};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::error::GraphError;
use crate::graph::{Graph, Invalid};
use crate::headers::{JSON, Propagation};
use crate::run::Run;
use crate::service::StepResponse;
use crate::{BODY_LIMIT, Options, json};

const DEFAULT_SECONDS: i64 = 60;
/// Stands for no limit, so that every request takes the same path.
const NEVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// The part of a graph's spec that is the router's.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    nodes: Nodes,
    router_timeouts: Option<Timeouts>,
}

pub struct Router {
    graph: Graph,
    propagation: Propagation,
    read_timeout: Duration,
    write_timeout: Duration,
    is_post_only: bool,
}

/// Why a request gets an error.
struct RequestError(StatusCode, String);

impl Router {
    pub fn from_json(spec: &str, options: &Options) -> Result<Router, Invalid> {
        let spec: Spec = serde_json::from_str(spec).map_err(|error| Invalid(error.to_string()))?;
        Router::new(
            &spec.nodes,
            &spec.router_timeouts.unwrap_or_default(),
            options,
        )
    }

    pub fn new(nodes: &Nodes, timeouts: &Timeouts, options: &Options) -> Result<Router, Invalid> {
        Ok(Router {
            graph: Graph::new(nodes, timeouts.service_client.and_then(limit), options)?,
            propagation: Propagation::new(options.propagate.as_deref()),
            read_timeout: limit(timeouts.server_read.unwrap_or(DEFAULT_SECONDS)).unwrap_or(NEVER),
            write_timeout: limit(timeouts.server_write.unwrap_or(DEFAULT_SECONDS)).unwrap_or(NEVER),
            is_post_only: options.is_post_only,
        })
    }

    /// Whether a request may be in V1 or in V2, since the root translates it for the steps of the
    /// other.
    pub fn takes_either_protocol(&self) -> bool {
        self.graph.nodes[self.graph.root].mixes_protocols
    }

    /// After `stop` it serves for `linger` more, but is not ready. Then it finishes the requests
    /// under way.
    pub async fn serve(self, listener: TcpListener, linger: Duration, stop: CancellationToken) {
        salver_http::raise_descriptor_limit();
        if let Ok(address) = listener.local_addr() {
            tracing::info!(%address, "listening");
        }
        let server = Server {
            body_limit: BODY_LIMIT as u64,
            linger,
            drain: self.write_timeout,
            ..Server::default()
        };
        let shared = Arc::new((self, stop.clone()));
        let handler = move |request: Request<Body>, _| {
            let shared = Arc::clone(&shared);
            // Boxed, so that a connection is small, and a request's state is not copied from future
            // to future.
            Box::pin(async move {
                let (router, stop) = &*shared;
                if request.uri().path() == READY_PATH {
                    readiness(stop)
                } else {
                    router.handle(request).await
                }
            })
        };
        server.serve(listener, stop, handler).await;
    }

    async fn handle(&self, request: Request<Body>) -> Response<Body> {
        let late = |_| {
            Err(too_slow(
                StatusCode::GATEWAY_TIMEOUT,
                "no response",
                self.write_timeout,
                "serverWrite",
            ))
        };
        match timeout(self.write_timeout, self.run(request))
            .await
            .unwrap_or_else(late)
        {
            Ok(response) => respond(response),
            Err(RequestError(status, cause)) => {
                if status.is_server_error() {
                    tracing::warn!(cause, "a request failed");
                }
                let report =
                    serde_json::json!({"error": "Failed to process request", "cause": cause});
                let mut response = salver_http::json(status, &report);
                if status == StatusCode::REQUEST_TIMEOUT {
                    response
                        .headers_mut()
                        .insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            }
        }
    }

    async fn run(&self, request: Request<Body>) -> Result<StepResponse, RequestError> {
        if self.is_post_only && request.method() != Method::POST {
            return Err(RequestError(
                StatusCode::NOT_FOUND,
                "a graph has no metadata, and takes only POST".to_owned(),
            ));
        }
        let headers = self.propagation.select(request.headers());
        let input = timeout(self.read_timeout, crate::read(request.into_body()))
            .await
            .map_err(|_| {
                too_slow(
                    StatusCode::REQUEST_TIMEOUT,
                    "no whole request",
                    self.read_timeout,
                    "serverRead",
                )
            })?
            .map_err(|error| {
                RequestError(error.status(), format!("cannot read the request: {error}"))
            })?;
        let run = Run {
            graph: &self.graph,
            headers: &headers,
            translates: false,
        };
        run.node(self.graph.root, input)
            .await
            .map_err(|failure| match failure {
                GraphError::NoMatch => RequestError(StatusCode::NOT_FOUND, failure.to_string()),
                _ => RequestError(StatusCode::INTERNAL_SERVER_ERROR, failure.to_string()),
            })
    }
}

fn limit(seconds: i64) -> Option<Duration> {
    (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs()).min(NEVER))
}

fn too_slow(status: StatusCode, what: &str, limit: Duration, field: &str) -> RequestError {
    RequestError(
        status,
        format!(
            "{what} within {} seconds, which is routerTimeouts.{field}",
            limit.as_secs()
        ),
    )
}

fn readiness(stop: &CancellationToken) -> Response<Body> {
    let (status, text) = if stop.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else {
        (StatusCode::OK, "")
    };
    respond(StepResponse {
        status,
        content_type: None,
        body: text.into(),
    })
}

/// JSON is labelled so whatever the step called it. A step that says it sent JSON is believed,
/// which saves a scan.
fn respond(
    StepResponse {
        status,
        content_type,
        body,
    }: StepResponse,
) -> Response<Body> {
    let is_labelled = content_type.as_ref().is_some_and(|label| {
        label.as_bytes().split(|byte| *byte == b';').next() == Some(b"application/json")
    });
    let content_type = if is_labelled || json::is_valid(&body) {
        Some(JSON)
    } else {
        content_type
    };
    let mut response = Response::new(Body::whole(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .extend(content_type.map(|label| (CONTENT_TYPE, label)));
    response
}
