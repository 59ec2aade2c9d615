//! Accepts connections, holds their clients to limits, and drains them at the end.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::mem;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use http::{HeaderValue, Request, Response, StatusCode, Version, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::activity::{Activity, Watch, Watched};
use super::{Body, BodyError, Style, is_grpc};

const HEAD_LIMIT: u32 = 64 << 10;

/// A burst that wakes a service arrives all at once.
const BACKLOG: u32 = 4096;

const KEEPALIVE: Duration = Duration::from_secs(60);

/// Listens on `address`. The unspecified address of IPv6 means both families, or IPv4 on a machine
/// that has no other.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        // Connections inherit it. A client that vanished would otherwise keep its place, and its
        // model awake.
        SockRef::from(&socket).set_tcp_keepalive(
            &TcpKeepalive::new()
                .with_time(KEEPALIVE)
                .with_interval(KEEPALIVE / 6),
        )?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    match bind(address) {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        result => result,
    }
}

/// Where a request came from.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub IpAddr);

#[derive(Clone, Copy, Debug)]
pub struct Server {
    /// The largest body of a request. It does not apply to gRPC, whose streams have no end.
    pub body_limit: u64,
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
            linger: Duration::ZERO,
            longest_linger: Duration::ZERO,
            drain: Duration::from_secs(30),
        }
    }
}

struct Shared<H> {
    handler: H,
    body_limit: u64,
    is_leaving: AtomicBool,
}

impl Server {
    /// Serves HTTP/1 and HTTP/2 until `stop`. When a client leaves, the future of its request is
    /// dropped.
    pub async fn serve<H, F>(self, listener: TcpListener, stop: CancellationToken, handler: H)
    where
        H: Fn(Request<Body>, Peer) -> F + Send + Sync + 'static,
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let shared = Arc::new(Shared {
            handler,
            body_limit: self.body_limit,
            is_leaving: AtomicBool::new(false),
        });
        let mut watches = Vec::new();
        let mut sweeps = interval(Duration::from_secs(1));
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let last_came = Mutex::new(Instant::now());
        let mut lingered = pin!(async {
            stop.cancelled().await;
            shared.is_leaving.store(true, Relaxed);
            let latest = Instant::now() + self.longest_linger;
            let mut end = Instant::now() + self.linger;
            while Instant::now() < end {
                sleep_until(end).await;
                end = latest.min(*last_came.lock() + self.linger);
            }
        });
        loop {
            tokio::select! {
                biased;
                _ = sweeps.tick(), if !watches.is_empty() => watches.retain_mut(Watch::judge),
                () = &mut lingered => break,
                accepted = listener.accept() => match accepted {
                    Ok((stream, peer)) => {
                        *last_came.lock() = Instant::now();
                        let activity = Arc::default();
                        watches.push(Watch::new(&activity));
                        let peer = Peer(peer.ip().to_canonical());
                        tokio::spawn(converse(Watched { stream, activity }, peer, Arc::clone(&shared)));
                    }
                    // Out of file descriptors, most likely; some will be closed soon.
                    Err(_) => sleep(Duration::from_millis(50)).await,
                },
            }
        }
        drop(listener);

        let alive = |watches: &[Watch]| {
            Vec::from_iter(watches.iter().filter_map(|watch| watch.activity.upgrade()))
        };
        alive(&watches)
            .iter()
            .for_each(|activity| activity.order(&activity.must_finish));
        let deadline = Instant::now() + self.drain;
        while Instant::now() < deadline
            && watches
                .iter()
                .any(|watch| watch.activity.strong_count() > 0)
        {
            if timeout(Duration::from_millis(20), sweeps.tick())
                .await
                .is_ok()
            {
                watches.retain_mut(Watch::judge);
            }
        }
        alive(&watches)
            .iter()
            .for_each(|activity| activity.order(&activity.must_abort));
    }
}

async fn converse<H, F>(io: Watched, peer: Peer, shared: Arc<Shared<H>>)
where
    H: Fn(Request<Body>, Peer) -> F + Send + Sync + 'static,
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let _ = io.stream.set_nodelay(true);
    let activity = Arc::clone(&io.activity);
    let Some(Ok(is_http2)) = obey(&activity, pin!(begins_as_http2(&io.stream)), |_| ()).await
    else {
        return;
    };
    activity.is_http2.store(is_http2, Relaxed);
    let service = service_fn(|request| answer(request, peer, &shared, &activity));
    if is_http2 {
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new())
            .max_header_list_size(HEAD_LIMIT)
            .max_concurrent_streams(1000);
        // A request that waits must not use up the window of those beside it.
        http.initial_stream_window_size(1 << 20)
            .initial_connection_window_size(16 << 20);
        let mut connection = Box::pin(http.serve_connection(TokioIo::new(io), service));
        obey(&activity, connection.as_mut(), |connection| {
            connection.graceful_shutdown()
        })
        .await;
    } else {
        let mut http = http1::Builder::new();
        http.header_read_timeout(None)
            .max_header_size(HEAD_LIMIT as usize);
        let connection = pin!(
            http.serve_connection(TokioIo::new(io), service)
                .with_upgrades()
        );
        obey(&activity, connection, |connection| {
            connection.graceful_shutdown()
        })
        .await;
    }
    let tunnel = activity.tunnel.lock().take();
    if let Some(tunnel) = tunnel {
        obey(&activity, Box::pin(tunnel.collect()).as_mut(), |_| ()).await;
    }
}

async fn begins_as_http2(stream: &TcpStream) -> io::Result<bool> {
    let mut start = [0; 4];
    loop {
        let length = stream.peek(&mut start).await?;
        if length == 0 || length == start.len() || !b"PRI ".starts_with(&start[..length]) {
            return Ok(start == *b"PRI ");
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Runs `work` until it ends or the sweep aborts it.
async fn obey<F: Future>(
    activity: &Activity,
    mut work: Pin<&mut F>,
    finish: impl Fn(Pin<&mut F>),
) -> Option<F::Output> {
    let mut is_finishing = false;
    poll_fn(|cx| {
        activity.waker.get_or_init(|| cx.waker().clone());
        if activity.must_abort.load(Relaxed) {
            return Poll::Ready(None);
        }
        let output = work.as_mut().poll(cx);
        // Only after a poll, so that a request that has already arrived is answered.
        if output.is_pending()
            && activity.must_finish.load(Relaxed)
            && !mem::replace(&mut is_finishing, true)
        {
            finish(work.as_mut());
            return work.as_mut().poll(cx).map(Some);
        }
        output.map(Some)
    })
    .await
}

fn answer<H, F>(
    request: Request<Incoming>,
    peer: Peer,
    shared: &Arc<Shared<H>>,
    activity: &Arc<Activity>,
) -> impl Future<Output = Result<Response<Body>, Infallible>> + use<H, F>
where
    H: Fn(Request<Body>, Peer) -> F,
    F: Future<Output = Response<Body>>,
{
    let (open, limit) = (activity.open(), shared.body_limit);
    let must_leave = request.version() < Version::HTTP_2 && shared.is_leaving.load(Relaxed);
    let tunnel = request
        .headers()
        .contains_key(header::UPGRADE)
        .then(|| Arc::clone(activity));
    let answer = if is_grpc(&request) {
        Some((shared.handler)(request.map(Body::from), peer))
    } else {
        let fits = request.body().size_hint().lower() <= limit;
        fits.then(|| (shared.handler)(request.map(|body| Body::upload(body, limit)), peer))
    };
    async move {
        let mut response = match answer {
            Some(answer) => answer.await,
            None => Style::Inference.refuse_body(&BodyError::TooLarge(limit)),
        };
        if let Some(activity) =
            tunnel.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            // hyper drops the body of a 101, and this one is the tunnel.
            activity.is_tunnel.store(true, Relaxed);
            *activity.tunnel.lock() = Some(mem::take(response.body_mut()).holding(open));
            return Ok(response);
        }
        if must_leave {
            response
                .headers_mut()
                .insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response.map(|body| open.until_sent(body)))
    }
}
