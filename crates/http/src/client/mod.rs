//! One server, and the connections that are kept open to it.

mod connector;
mod error;
mod http1;
mod http2;
mod idle;
mod tunnel;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub use error::SendError;
use futures::future::BoxFuture;
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Request, Response, Uri, Version, header};
use rustls::ClientConfig;

use self::connector::Connector;
use self::idle::Idle;
use crate::body::Body;
use crate::headers::{is_grpc, join_cookies};

type Sent = Result<Response<Body>, SendError>;

pub struct Upstream {
    connector: Connector,
    /// For a request that has no `Host`.
    authority: Option<HeaderValue>,
    http1: Arc<Idle<http1::Connection>>,
    http2: Arc<Idle<http2::Connection>>,
}

impl Upstream {
    /// `host` is a name or an address. A name is looked up for each new connection.
    pub fn new(host: &str, port: u16) -> Self {
        let host = host.trim_matches(['[', ']']);
        let authority = if host.contains(':') {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        };
        Self {
            connector: Connector {
                host: host.to_owned(),
                port,
                tls: None,
                timeout: Duration::from_secs(10),
            },
            authority: authority.try_into().ok(),
            http1: Idle::new(),
            http2: Idle::new(),
        }
    }

    pub fn at(address: SocketAddr) -> Self {
        Self::new(&address.ip().to_string(), address.port())
    }

    pub fn with_tls(mut self, config: Arc<ClientConfig>) -> Self {
        self.connector.tls = Some(config.into());
        self
    }

    pub fn with_connect_timeout(mut self, timeout: Duration) -> Self {
        self.connector.timeout = timeout;
        self
    }

    /// Sends a request with its own path, query and `Host`: gRPC over HTTP/2, and all else over
    /// HTTP/1.1. Dropping the future or the response's body cancels it.
    pub fn send(&self, request: Request<Body>) -> BoxFuture<'_, Sent> {
        if is_grpc(&request) {
            Box::pin(self.send_http2(request))
        } else {
            Box::pin(self.send_http1(request))
        }
    }

    async fn send_http1(&self, mut request: Request<Body>) -> Sent {
        let connection = match self.http1.take() {
            Some(connection) => connection,
            None => match Box::pin(self.connector.connect()).await {
                Ok(stream) => http1::Connection::new(stream),
                Err(cause) => return Err(SendError::not_sent(request, cause)),
            },
        };
        let host = match request.uri().authority() {
            Some(authority) => HeaderValue::from_str(authority.as_str()).ok(),
            None if request.headers().contains_key(header::HOST) => None,
            None => self.authority.clone(),
        };
        if let Some(host) = host {
            request.headers_mut().insert(header::HOST, host);
        }
        if request.version() == Version::HTTP_2 {
            join_cookies(request.headers_mut());
        }
        connection.send(request, &self.http1).await
    }

    async fn send_http2(&self, mut request: Request<Body>) -> Sent {
        if request.uri().authority().is_none() {
            let host = request.headers_mut().remove(header::HOST);
            let host = host.or_else(|| self.authority.clone());
            let mut uri = request.uri().clone().into_parts();
            uri.scheme = Some(Scheme::HTTP);
            uri.authority = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
            *request.uri_mut() =
                Uri::from_parts(uri).map_err(|error| SendError::Broken(error.to_string()))?;
        }
        while let Some(connection) = self.http2.take() {
            match connection.send(request, &self.http2).await {
                // The server has closed it meanwhile, which says nothing of a new one.
                Err(SendError::NotSent {
                    request: unsent, ..
                }) => request = *unsent,
                sent => return sent,
            }
        }
        let opening = async { http2::Connection::open(self.connector.connect().await?).await };
        match opening.await {
            Ok(connection) => connection.send(request, &self.http2).await,
            Err(cause) => Err(SendError::not_sent(request, cause)),
        }
    }
}
