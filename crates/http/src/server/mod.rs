//! Accepts connections, holds their clients to limits, and drains them at the end.

mod certificates;
mod connection;
mod listener;
mod socket;
mod state;
mod stream;
mod watchdog;

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use certificates::{CertificateError, CertificateFiles, Certificates};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
pub use listener::{listen, raise_descriptor_limit};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use self::watchdog::Watchdog;
use crate::body::Body;

/// Where a request came from.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub IpAddr);

/// Where a server takes connections.
pub struct Port {
    pub socket: TcpListener,
    /// With these, it speaks only TLS.
    pub certificates: Option<Arc<Certificates>>,
}

impl From<TcpListener> for Port {
    fn from(socket: TcpListener) -> Self {
        Self {
            socket,
            certificates: None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Server {
    /// The largest body of a request. It does not apply to gRPC, whose streams have no end.
    pub body_limit: u64,
    /// The seconds for which a client may read nothing of a response.
    pub read_patience: u32,
    /// How long it still takes requests after `stop`, while routes to it are withdrawn. It asks
    /// each client to leave.
    pub linger: Duration,
    /// Up to this long after `stop`, each new connection starts `linger` anew, since some route
    /// still leads here.
    pub longest_linger: Duration,
    /// How long the requests under way then have to finish.
    pub drain: Duration,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            body_limit: 1 << 30,
            read_patience: 60,
            linger: Duration::ZERO,
            longest_linger: Duration::ZERO,
            drain: Duration::from_secs(30),
        }
    }
}

/// Its future is boxed so that a connection does not keep that memory while it streams, and so that
/// hyper is compiled once for all servers.
type Handler = Box<dyn Fn(Request<Body>, Peer) -> BoxFuture<'static, Response<Body>> + Send + Sync>;

/// What the connections of one listener share.
struct Shared {
    handler: Handler,
    tls: Option<TlsAcceptor>,
    body_limit: u64,
    is_stopping: AtomicBool,
}

impl Server {
    /// Serves HTTP/1 and HTTP/2 until `stop`. When a client leaves, the future of its request is
    /// dropped.
    pub fn serve<H, F>(
        self,
        port: impl Into<Port>,
        stop: CancellationToken,
        handler: H,
    ) -> BoxFuture<'static, ()>
    where
        H: Fn(Request<Body>, Peer) -> F + Send + Sync + 'static,
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let handler = Box::new(move |request, peer| handler(request, peer).boxed());
        self.serve_boxed(port.into(), stop, handler)
    }

    fn serve_boxed(
        self,
        port: Port,
        stop: CancellationToken,
        handler: Handler,
    ) -> BoxFuture<'static, ()> {
        let shared = Arc::new(Shared {
            handler,
            tls: port.certificates.map(Certificates::acceptor),
            body_limit: self.body_limit,
            is_stopping: AtomicBool::new(false),
        });
        Box::pin(async move {
            let mut watchdog = Watchdog::new(self.read_patience);
            self.accept(port.socket, &stop, &shared, &mut watchdog)
                .await;
            self.drain(&mut watchdog).await;
        })
    }

    async fn accept(
        &self,
        listener: TcpListener,
        stop: &CancellationToken,
        shared: &Arc<Shared>,
        watchdog: &mut Watchdog,
    ) {
        let last_accepted = Mutex::new(Instant::now());
        let mut lingered = pin!(async {
            stop.cancelled().await;
            shared.is_stopping.store(true, Relaxed);
            let latest = Instant::now() + self.longest_linger;
            let mut end = Instant::now() + self.linger;
            while Instant::now() < end {
                sleep_until(end).await;
                end = latest.min(*last_accepted.lock() + self.linger);
            }
        });
        let mut seconds = seconds();
        loop {
            tokio::select! {
                biased;
                _ = seconds.tick(), if !watchdog.is_idle() => watchdog.tick(),
                () = &mut lingered => return,
                accepted = listener.accept() => {
                    let Ok((stream, peer)) = accepted else {
                        // Out of file descriptors, most likely; some will be closed soon.
                        sleep(Duration::from_millis(50)).await;
                        continue;
                    };
                    *last_accepted.lock() = Instant::now();
                    let peer = Peer(peer.ip().to_canonical());
                    let state = watchdog.watch();
                    tokio::spawn(connection::serve(stream, state, peer, Arc::clone(shared)));
                }
            }
        }
    }

    async fn drain(&self, watchdog: &mut Watchdog) {
        watchdog.connections().for_each(|it| it.finish());
        let deadline = Instant::now() + self.drain;
        let mut seconds = seconds();
        while Instant::now() < deadline && watchdog.connections().next().is_some() {
            let tick = timeout(Duration::from_millis(20), seconds.tick());
            if tick.await.is_ok() {
                watchdog.tick();
            }
        }
        watchdog.connections().for_each(|it| it.abort());
    }
}

fn seconds() -> tokio::time::Interval {
    let mut seconds = interval(Duration::from_secs(1));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    seconds
}
