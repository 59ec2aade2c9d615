//! The model server that requests are passed on to.

use std::net::Ipv4Addr;

use http::{Request, Response, StatusCode};
use prometheus_client::metrics::counter::Counter;
use salver_http::{Body, SendError, Upstream};

use crate::metrics::Metrics;

pub(crate) struct ModelServer {
    upstream: Upstream,
    port: u16,
    failures: Counter,
}

impl ModelServer {
    pub fn new(port: u16, metrics: &Metrics) -> Self {
        let upstream = Upstream::at((Ipv4Addr::LOCALHOST, port).into());
        Self {
            upstream,
            port,
            failures: metrics.server_failures.clone(),
        }
    }

    /// The error is what to tell the caller.
    pub async fn send(
        &self,
        request: Request<Body>,
    ) -> Result<Response<Body>, (StatusCode, String)> {
        self.upstream
            .send(request)
            .await
            .map_err(|error| match error {
                SendError::RequestBody(_) => (error.status(), error.to_string()),
                SendError::NotSent { .. } | SendError::Broken(_) => {
                    self.failures.inc();
                    (
                        error.status(),
                        format!(
                            "the model server on port {} did not respond: {error}",
                            self.port
                        ),
                    )
                }
            })
    }
}
