//! One server, and the connections that are kept open to it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::uri::{Authority, Scheme};
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use hyper::client::conn::{TrySendError, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

use super::http1::{Connection, Idle, Stream};
use super::{Body, BodyError, is_grpc, root_cause};

#[derive(thiserror::Error)]
pub enum Failure {
    /// No byte of the request has left, so it can go elsewhere.
    #[error("{cause}")]
    Unsent {
        request: Box<Request<Body>>,
        cause: String,
    },
    /// The server may have acted on it.
    #[error("{0}")]
    Broken(String),
    /// The fault is the client's.
    #[error("cannot read the request: {0}")]
    Request(BodyError),
}

impl std::fmt::Debug for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

impl Failure {
    pub fn status(&self) -> StatusCode {
        if let Self::Request(error) = self {
            error.status()
        } else {
            StatusCode::BAD_GATEWAY
        }
    }

    fn unsent(request: Request<Body>, cause: impl ToString) -> Self {
        Self::Unsent {
            request: Box::new(request),
            cause: cause.to_string(),
        }
    }

    fn of(mut error: TrySendError<Request<Body>>) -> Self {
        let (request, error) = (error.take_message(), error.into_error());
        let own =
            std::error::Error::source(&error).and_then(|source| source.downcast_ref::<BodyError>());
        match (request, own) {
            (Some(request), _) => Self::unsent(request, root_cause(&error)),
            (None, Some(own)) => Self::Request(own.clone()),
            (None, None) => Self::Broken(root_cause(&error)),
        }
    }
}

pub struct Upstream {
    host: String,
    port: u16,
    /// For a request that has no `Host`.
    authority: Option<HeaderValue>,
    tls: Option<TlsConnector>,
    connect_timeout: Duration,
    idle: Arc<Idle>,
    multiplexed: tokio::sync::Mutex<Option<http2::SendRequest<Body>>>,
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
            host: host.to_owned(),
            port,
            authority: authority.try_into().ok(),
            tls: None,
            connect_timeout: Duration::from_secs(10),
            idle: Arc::default(),
            multiplexed: Default::default(),
        }
    }

    pub fn at(address: SocketAddr) -> Self {
        Self::new(&address.ip().to_string(), address.port())
    }

    pub fn with_tls(self, config: Arc<ClientConfig>) -> Self {
        Self {
            tls: Some(config.into()),
            ..self
        }
    }

    pub fn with_connect_timeout(self, connect_timeout: Duration) -> Self {
        Self {
            connect_timeout,
            ..self
        }
    }

    /// Sends a request with its own path, query and `Host`: gRPC over HTTP/2, and all else over
    /// HTTP/1.1. Dropping the future or the answer's body cancels it.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>, Failure> {
        if is_grpc(&request) {
            return Box::pin(self.send_grpc(request)).await;
        }
        let connection = match self.idle.take() {
            Some(connection) => connection,
            None => match Box::pin(self.connect()).await {
                Ok(stream) => Connection::new(stream),
                Err(cause) => return Err(Failure::unsent(request, cause)),
            },
        };
        if let Some(authority) = request.uri().authority() {
            let host = HeaderValue::from_str(authority.as_str()).ok();
            request
                .headers_mut()
                .extend(host.map(|host| (header::HOST, host)));
        } else if !request.headers().contains_key(header::HOST) {
            request
                .headers_mut()
                .extend(self.authority.clone().map(|host| (header::HOST, host)));
        }
        connection.send(request, &self.idle).await
    }

    async fn send_grpc(&self, mut request: Request<Body>) -> Result<Response<Body>, Failure> {
        if request.uri().authority().is_none() {
            let host = request
                .headers_mut()
                .remove(header::HOST)
                .or_else(|| self.authority.clone());
            let mut uri = request.uri().clone().into_parts();
            uri.scheme = Some(Scheme::HTTP);
            uri.authority = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
            *request.uri_mut() =
                Uri::from_parts(uri).map_err(|error| Failure::Broken(error.to_string()))?;
        }
        match self.multiplexed().await {
            Ok(mut sender) => Ok(sender
                .try_send_request(request)
                .await
                .map_err(Failure::of)?
                .map(Body::from)),
            Err(cause) => Err(Failure::unsent(request, cause)),
        }
    }

    async fn multiplexed(&self) -> io::Result<http2::SendRequest<Body>> {
        let mut open = timeout(self.connect_timeout, self.multiplexed.lock()).await?;
        if let Some(sender) = open.as_ref().filter(|sender| !sender.is_closed()) {
            return Ok(sender.clone());
        }
        let stream = TokioIo::new(self.connect().await?);
        let (sender, connection) = http2::handshake(TokioExecutor::new(), stream)
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok(open.insert(sender).clone())
    }

    async fn connect(&self) -> io::Result<Stream> {
        let connecting = async {
            let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
            stream.set_nodelay(true)?;
            let Some(tls) = &self.tls else {
                return Ok(Either::Left(stream));
            };
            let name = self.host.clone().try_into().map_err(io::Error::other)?;
            Ok(Either::Right(Box::new(tls.connect(name, stream).await?)))
        };
        let too_slow =
            |_| io::Error::other(format!("no connection within {:?}", self.connect_timeout));
        timeout(self.connect_timeout, connecting)
            .await
            .map_err(too_slow)?
    }
}
