//! One model server: whether it is ready, what it speaks, and how to reach it.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::time::Duration;

use http::{HeaderMap, HeaderName, Request, Response, Version, header};
use hyper::body::Incoming;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::{net::TcpStream, time::timeout};

use crate::body::{self, Body};
use crate::error::{Error, root_cause};
use crate::translate::Signature;

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Shorter than any common server's, so that a request is never sent on a connection that the server is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// `instances` in, `predictions` out.
    V1,
    /// The Open Inference Protocol.
    V2,
}

/// How to tell that a server is ready.
#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    /// It accepts a connection.
    Connect,
    /// It answers a GET of this path with 2xx or 3xx.
    Get(String),
}

/// A model server. It gets requests from a successful [`Self::probe`] until [`Self::set_unready`].
pub struct Backend {
    pub(crate) label: String,
    /// The name under which the server knows its model.
    pub(crate) model: String,
    address: SocketAddr,
    declared: Option<Protocol>,
    alias: OnceLock<&'static str>,
    client: Client<HttpConnector, Body>,
    state: RwLock<Result<Arc<Dialect>, String>>,
}

/// What a ready server understands.
pub(crate) struct Dialect {
    pub protocol: Protocol,
    pub signature: Signature,
}

impl Backend {
    /// `label` names it in errors. With no `protocol`, the server's own health routes decide.
    pub fn new(label: &str, address: SocketAddr, model: &str, protocol: Option<Protocol>) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(connector);
        let state = RwLock::new(Err("it is starting".to_owned()));
        Self {
            label: label.to_owned(),
            model: model.to_owned(),
            address,
            declared: protocol,
            alias: OnceLock::new(),
            client,
            state,
        }
    }

    /// Asks the server once, and starts to send it requests if it is ready.
    pub async fn probe(&self, probe: &Probe) -> bool {
        let ready = match probe {
            Probe::Connect => matches!(timeout(PROBE_TIMEOUT, TcpStream::connect(self.address)).await, Ok(Ok(_))),
            Probe::Get(path) => self.get(path).await.is_some(),
        };
        if ready {
            let dialect = self.learn_dialect().await;
            *self.state.write().unwrap_or_else(PoisonError::into_inner) = Ok(Arc::new(dialect));
        }
        ready
    }

    /// Answers its requests with 503 and this reason.
    pub fn set_unready(&self, reason: String) {
        *self.state.write().unwrap_or_else(PoisonError::into_inner) = Err(reason);
    }

    /// For an engine that cannot be told its model's name: the one that it goes by.
    pub fn set_alias(&self, alias: &'static str) {
        self.alias.get_or_init(|| alias);
    }

    pub(crate) fn alias(&self) -> Option<&'static str> {
        self.alias.get().copied()
    }

    pub(crate) fn dialect(&self) -> Result<Arc<Dialect>, Error> {
        let state = self.state.read().unwrap_or_else(PoisonError::into_inner).clone();
        state.map_err(|reason| Error::NotReady { backend: self.label.clone(), reason })
    }

    async fn learn_dialect(&self) -> Dialect {
        let protocol = match self.declared {
            Some(protocol) => protocol,
            // A server made with the kserve package has the routes of both, but a handler that is written for one.
            // KServe takes that to be V1 unless told otherwise.
            None if self.get(&self.path(Protocol::V1, "")).await.is_some() => Protocol::V1,
            None if self.get(&self.path(Protocol::V2, "/ready")).await.is_some() => Protocol::V2,
            None if self.get("/v2/health/ready").await.is_some() => Protocol::V2,
            None => Protocol::V1,
        };
        let metadata = if protocol == Protocol::V2 { self.get(&self.path(protocol, "")).await } else { None };
        let signature = metadata.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        Dialect { protocol, signature }
    }

    /// The body of a successful GET.
    async fn get(&self, path: &str) -> Option<bytes::Bytes> {
        let exchange = async {
            let response = self.send(path, Request::new(body::whole(""))).await.ok()?;
            let succeeded = response.status().is_success() || response.status().is_redirection();
            body::read(response.into_body()).await.ok().filter(|_| succeeded)
        };
        timeout(PROBE_TIMEOUT, exchange).await.ok()?
    }

    /// A path under this server's model.
    pub(crate) fn path(&self, protocol: Protocol, rest: &str) -> String {
        format!("{}{}{rest}", protocol.prefix(), self.model)
    }

    /// Sends the request to `path`, with its own query.
    pub(crate) async fn send(&self, path: &str, mut request: Request<Body>) -> Result<Response<Incoming>, Error> {
        let failed = |cause: String| Error::NoAnswer { backend: self.label.clone(), cause };
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        let uri = http::Uri::builder().scheme("http").authority(self.address.to_string());
        *request.uri_mut() = uri.path_and_query(format!("{path}{query}")).build().map_err(|e| failed(e.to_string()))?;
        *request.version_mut() = Version::HTTP_11;
        drop_hop_headers(request.headers_mut());

        let mut response = self.client.request(request).await.map_err(|error| failed(root_cause(&error)))?;
        // An HTTP/1.0 server must not cost the client its keep-alive.
        *response.version_mut() = Version::HTTP_11;
        drop_hop_headers(response.headers_mut());
        Ok(response)
    }
}

/// Removes the headers that describe one connection (RFC 9110, section 7.6.1), and `Expect`, which hyper has met.
fn drop_hop_headers(headers: &mut HeaderMap) {
    let listed: Vec<HeaderName> = (headers.get_all(header::CONNECTION).iter())
        .flat_map(|value| value.to_str().unwrap_or_default().split(','))
        .filter_map(|name| name.trim().parse().ok())
        .collect();
    let always = ["connection", "expect", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];
    for name in listed.iter().map(HeaderName::as_str).chain(always) {
        headers.remove(name);
    }
}
