//! Requests that the gateway makes on its own account. They carry nothing of any caller's.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http::request::Builder;
use http::{Request, StatusCode};
use salver_http::{Body, Upstream};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::spec::Probe;

const TIMEOUT: Duration = Duration::from_secs(2);
const LARGEST_RESPONSE: usize = 4 << 20;

/// The status and body of a GET, if they come within two seconds.
pub async fn get(upstream: &Upstream, path: &str) -> Option<(StatusCode, Bytes)> {
    send(upstream, Request::get(path), Body::empty()).await
}

pub(crate) async fn send(
    upstream: &Upstream,
    request: Builder,
    body: Body,
) -> Option<(StatusCode, Bytes)> {
    let exchange = async {
        let response = upstream.send(request.body(body).ok()?).await;
        let (head, body) = response.ok()?.into_parts();
        Some((head.status, body.read(LARGEST_RESPONSE).await.ok()?))
    };
    timeout(TIMEOUT, exchange).await.ok()?
}

pub(crate) async fn accepts_connections(address: SocketAddr) -> bool {
    matches!(
        timeout(TIMEOUT, TcpStream::connect(address)).await,
        Ok(Ok(_))
    )
}

impl Probe {
    pub async fn passes(&self, address: IpAddr) -> bool {
        match self {
            Self::Connect { port } => accepts_connections((address, *port).into()).await,
            Self::Get {
                port,
                path,
                headers,
            } => {
                let request = headers
                    .iter()
                    .fold(Request::get(path), |request, (name, value)| {
                        request.header(name, value)
                    });
                let response = send(
                    &Upstream::at((address, *port).into()),
                    request,
                    Body::empty(),
                )
                .await;
                response.is_some_and(|(status, _)| status.is_success() || status.is_redirection())
            }
        }
    }
}
