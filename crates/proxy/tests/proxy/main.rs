//! A server in front of a pool, between real sockets on loopback.

mod limits;
mod line;
mod protocols;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use salver_proxy::pool::{Group, Pool, Settings, Via};
use salver_proxy::wire::{self, Body, Budget, Server, Style, Upstream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
const SETTINGS: Settings = Settings {
    wakes: true,
    fault: None,
    concurrency: None,
    wait: PATIENCE,
    timeout: PATIENCE,
};

fn listen() -> (TcpListener, SocketAddr) {
    let listener = wire::listen((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn backend<F>(answer: impl Fn(Request<Body>) -> F + Send + Sync + 'static) -> SocketAddr
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let (listener, address) = listen();
    tokio::spawn(
        Server::default().serve(listener, CancellationToken::new(), move |request, _| {
            answer(request)
        }),
    );
    address
}

fn echo() -> SocketAddr {
    backend(async |request| Response::new(request.into_body()))
}

struct Proxy {
    address: SocketAddr,
    pool: Arc<Pool>,
    demand: watch::Receiver<()>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Proxy {
    /// It has no replica yet. Requests may have 1 MiB each, and those that wait 4 MiB together.
    fn start() -> Proxy {
        let ((listener, address), (wanted, demand)) = (listen(), watch::channel(()));
        let (pool, stop) = (
            Pool::new(SETTINGS, &Budget::new(4 << 20), wanted),
            CancellationToken::new(),
        );
        let (server, shared) = (
            Server {
                body_limit: 1 << 20,
                drain: PATIENCE,
                ..Server::default()
            },
            pool.clone(),
        );
        let task = tokio::spawn(server.serve(listener, stop.clone(), move |request, _| {
            let (pool, style) = (shared.clone(), Style::of(&request));
            async move {
                pool.send(request, Via::default())
                    .await
                    .unwrap_or_else(|why| style.refuse(why.status(), why))
            }
        }));
        Proxy {
            address,
            pool,
            demand,
            stop,
            task,
        }
    }

    fn to(backend: SocketAddr) -> Proxy {
        let proxy = Proxy::start();
        proxy.configure(SETTINGS, &[backend]);
        proxy
    }

    /// The backends get equal shares.
    fn configure(&self, settings: Settings, backends: &[SocketAddr]) {
        let percent = 100 / backends.len().max(1) as u32;
        let group = |at: &SocketAddr| Group {
            percent,
            replicas: vec![at.ip()],
            ports: vec![at.port()],
        };
        self.pool
            .configure(settings, &Vec::from_iter(backends.iter().map(group)));
    }

    /// Sends a request at once. The task gives the status and text of its answer.
    fn ask(&self, request: Request<Body>) -> JoinHandle<(u16, String)> {
        let upstream = Upstream::at(self.address);
        tokio::spawn(async move {
            let (head, body) = patiently(upstream.send(request))
                .await
                .unwrap()
                .into_parts();
            assert_eq!(
                head.headers.contains_key("retry-after"),
                matches!(head.status.as_u16(), 429 | 503)
            );
            (
                head.status.as_u16(),
                String::from_utf8(body.read(usize::MAX).await.unwrap().into()).unwrap(),
            )
        })
    }

    fn post(&self, text: impl ToString) -> JoinHandle<(u16, String)> {
        self.ask(
            Request::post("/")
                .body(Body::whole(text.to_string()))
                .unwrap(),
        )
    }

    async fn dial(&self, text: &str) -> Line {
        let mut line = Line(TcpStream::connect(self.address).await.unwrap());
        line.say(text).await;
        line
    }

    async fn until(&self, active: u32, waiting: usize) {
        patiently(async {
            while (self.pool.meter().active, self.pool.meter().waiting) != (active, waiting) {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        })
        .await
    }
}

async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work)
        .await
        .expect("it never ended")
}

/// One end of a connection, byte by byte.
struct Line(TcpStream);

impl Line {
    async fn accept(listener: &TcpListener) -> Line {
        Line(patiently(listener.accept()).await.unwrap().0)
    }

    async fn say(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// All that comes up to `end`.
    async fn hear(&mut self, end: &str) -> String {
        let mut heard = String::new();
        while !heard.ends_with(end) {
            let byte = patiently(self.0.read_u8()).await;
            heard.push(
                byte.unwrap_or_else(|error| panic!("{error} before {end:?}, after {heard:?}"))
                    .into(),
            );
        }
        heard
    }

    /// All that comes before the other end leaves.
    async fn rest(mut self) -> String {
        let mut rest = Vec::new();
        let _ = patiently(self.0.read_to_end(&mut rest)).await;
        String::from_utf8(rest).unwrap()
    }
}

const GET: &str = "GET /a HTTP/1.1\r\nhost: h\r\n\r\n";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
const END_OF_HEAD: &str = "\r\n\r\n";

/// A request that has reached the backend: the proxy, the client's end, the backend's, and the head
/// that it got.
async fn begun(request: &str) -> (Proxy, Line, Line, String) {
    let (listener, address) = listen();
    let proxy = Proxy::to(address);
    let client = proxy.dial(request).await;
    let mut server = Line::accept(&listener).await;
    let head = server.hear(END_OF_HEAD).await;
    (proxy, client, server, head)
}
