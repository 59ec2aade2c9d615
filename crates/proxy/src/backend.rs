//! One model server: whether it is ready, what it speaks, and how to reach it.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::time::Duration;

use http::{Request, Response, Uri};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::LIMIT;
use crate::error::Error;
use crate::pool::{Group, Pool, Settings, Via};
use crate::translate::Signature;
use crate::wire::{Body, Budget, Upstream};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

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

/// What a manifest says of a server's requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub concurrency: Option<u32>,
    /// How long a request may wait for the server to wake, or for its turn.
    pub wait: Duration,
    /// The time without a request after which the server may be stopped.
    pub idle: Option<Duration>,
}

impl Limits {
    fn settings(self, fault: Option<String>) -> Settings {
        Settings {
            wakes: self.idle.is_some(),
            fault,
            concurrency: self.concurrency,
            wait: self.wait,
            timeout: Duration::MAX,
        }
    }
}

/// A model server. It gets requests from a successful [`Self::probe`] until [`Self::set_unready`].
pub struct Backend {
    pub(crate) label: String,
    /// The name under which the server knows its model.
    pub(crate) model: String,
    address: SocketAddr,
    declared: Option<Protocol>,
    alias: OnceLock<&'static str>,
    lacks_adapters: AtomicBool,
    /// Whether it translates for itself, so that a request in either protocol is passed on as it
    /// is.
    pub takes_either_protocol: bool,
    limits: Limits,
    pool: Arc<Pool>,
    demand: watch::Sender<()>,
    state: RwLock<Result<Arc<Dialect>, String>>,
}

/// What a ready server understands.
pub(crate) struct Dialect {
    pub protocol: Protocol,
    pub signature: Signature,
}

impl Backend {
    /// `label` names it in errors. With no `protocol`, the server's own health routes decide.
    pub fn new(
        label: &str,
        address: SocketAddr,
        model: &str,
        protocol: Option<Protocol>,
        limits: Limits,
    ) -> Self {
        let (demand, budget) = (watch::Sender::default(), Budget::new(usize::MAX));
        let state = RwLock::new(Err("it is starting".to_owned()));
        Self {
            label: label.to_owned(),
            model: model.to_owned(),
            address,
            declared: protocol,
            alias: OnceLock::new(),
            lacks_adapters: AtomicBool::new(false),
            takes_either_protocol: false,
            limits,
            pool: Pool::new(limits.settings(None), &budget, demand.clone()),
            demand,
            state,
        }
    }

    /// Asks the server once, and starts to send it requests if it is ready.
    pub async fn probe(&self, probe: &Probe) -> bool {
        let ready = match probe {
            Probe::Connect => matches!(
                timeout(PROBE_TIMEOUT, TcpStream::connect(self.address)).await,
                Ok(Ok(_))
            ),
            Probe::Get(path) => self.get(path).await.is_some(),
        };
        if ready {
            let dialect = self.learn_dialect().await;
            let server = Group {
                percent: 100,
                replicas: vec![self.address.ip()],
                ports: vec![self.address.port()],
            };
            self.pool.configure(self.limits.settings(None), &[server]);
            *self.state.write().unwrap_or_else(PoisonError::into_inner) = Ok(Arc::new(dialect));
        }
        ready
    }

    /// Answers its requests with 503 and this reason.
    pub fn set_unready(&self, reason: String) {
        *self.state.write().unwrap_or_else(PoisonError::into_inner) = Err(reason.clone());
        self.pool.configure(self.limits.settings(Some(reason)), &[]);
    }

    /// Returns when the server may be stopped. It still counts as ready, and its requests wait for
    /// the next probe.
    pub async fn until_idle(&self) {
        let Some(idle) = self.limits.idle else {
            return std::future::pending().await;
        };
        let mut left = idle;
        loop {
            sleep(left).await;
            if self.pool.hold(idle) {
                return self.pool.configure(self.limits.settings(None), &[]);
            }
            left = idle.saturating_sub(self.pool.meter().idle_time().unwrap_or_default());
        }
    }

    pub async fn until_wanted(&self) {
        let mut demand = self.demand.subscribe();
        while self.pool.meter().waiting == 0 && demand.changed().await.is_ok() {}
    }

    /// For an engine that cannot be told its model's name: the one that it goes by.
    pub fn set_alias(&self, alias: &'static str) {
        self.alias.get_or_init(|| alias);
    }

    /// For an engine that has not loaded the adapters, and would answer for them with the base
    /// model.
    pub fn set_lacks_adapters(&self) {
        self.lacks_adapters.store(true, Ordering::Relaxed);
    }

    pub(crate) fn lacks_adapters(&self) -> bool {
        self.lacks_adapters.load(Ordering::Relaxed)
    }

    pub(crate) fn alias(&self) -> Option<&'static str> {
        self.alias.get().copied()
    }

    pub(crate) fn dialect(&self) -> Result<Arc<Dialect>, Error> {
        let state = self
            .state
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        state.map_err(|reason| Error::NotReady {
            backend: self.label.clone(),
            reason,
        })
    }

    async fn learn_dialect(&self) -> Dialect {
        let protocol = match self.declared {
            Some(protocol) => protocol,
            // A server made with the kserve package has the routes of both, but a handler that is
            // written for one. KServe takes that to be V1 unless told otherwise.
            None if self.get(&self.path(Protocol::V1, "")).await.is_some() => Protocol::V1,
            None if self.get(&self.path(Protocol::V2, "/ready")).await.is_some() => Protocol::V2,
            None if self.get("/v2/health/ready").await.is_some() => Protocol::V2,
            None => Protocol::V1,
        };
        let metadata = if protocol == Protocol::V2 {
            self.get(&self.path(protocol, "")).await
        } else {
            None
        };
        let signature = metadata
            .and_then(|json| serde_json::from_slice(&json).ok())
            .unwrap_or_default();
        Dialect {
            protocol,
            signature,
        }
    }

    /// The body of a successful GET.
    async fn get(&self, path: &str) -> Option<bytes::Bytes> {
        let exchange = async {
            let response = Upstream::at(self.address)
                .send(Request::get(path).body(Body::empty()).ok()?)
                .await
                .ok()?;
            let succeeded = response.status().is_success() || response.status().is_redirection();
            response
                .into_body()
                .read(LIMIT)
                .await
                .ok()
                .filter(|_| succeeded)
        };
        timeout(PROBE_TIMEOUT, exchange).await.ok()?
    }

    /// A path under this server's model.
    pub(crate) fn path(&self, protocol: Protocol, rest: &str) -> String {
        format!("{}{}{rest}", protocol.prefix(), self.model)
    }

    /// Sends the request to `path`, with its own query.
    pub(crate) async fn send(
        &self,
        path: &str,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, Error> {
        let query = request
            .uri()
            .query()
            .map(|query| format!("?{query}"))
            .unwrap_or_default();
        *request.uri_mut() = Uri::try_from(format!("{path}{query}"))
            .map_err(|error| Error::BadRequest(error.to_string()))?;
        let refused = |refusal| Error::Refused {
            backend: self.label.clone(),
            refusal,
        };
        self.pool
            .send(request, Via::default())
            .await
            .map_err(refused)
    }
}
