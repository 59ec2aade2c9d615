//! A gateway under test, servers to stand behind it, and clients.

use std::net::{Ipv4Addr, SocketAddr};
pub use std::sync::Arc;
pub use std::time::Duration;

pub use http::{Request, Response};
pub use salver_gateway::spec::*;
pub use salver_gateway::{Budgets, Gateway, Listener};
pub use salver_http::{Body, Server, Upstream};
pub use serde_json::{Value, json};
pub use tokio::io::{AsyncReadExt, AsyncWriteExt};
pub use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub const GET: &str = "GET /a HTTP/1.1\r\nhost: h\r\n\r\n";
pub const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
pub const END_OF_HEAD: &str = "\r\n\r\n";

pub fn listen() -> (TcpListener, SocketAddr) {
    let listener = salver_http::listen((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Bound and not listening, so that no other test can take the port.
pub fn closed_port() -> (tokio::net::TcpSocket, SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub fn serve<F>(listener: TcpListener, respond: impl Fn(Request<Body>) -> F + Send + Sync + 'static)
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let handler = move |request, _| respond(request);
    tokio::spawn(Server::default().serve(listener, CancellationToken::new(), handler));
}

pub fn backend<F>(respond: impl Fn(Request<Body>) -> F + Send + Sync + 'static) -> SocketAddr
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let (listener, address) = listen();
    serve(listener, respond);
    address
}

pub fn echo() -> SocketAddr {
    backend(async |request| Response::new(request.into_body()))
}

/// A server that responds with its mark.
pub fn marked(mark: &'static str) -> SocketAddr {
    backend(move |_| async move { Response::new(Body::whole(mark)) })
}

pub fn with_status(status: u16) -> Response<Body> {
    Response::builder()
        .status(status)
        .body(Body::empty())
        .unwrap()
}

/// A service that sleeps, at the host `h` and the path `/ns/NAME`. Each version has an equal share,
/// and its pods are in the group `NAME-INDEX`.
pub fn service(name: &str, ports: &[u16]) -> Service {
    let version = |(index, port): (usize, &u16)| Version {
        name: format!("{name}-{index}"),
        pods: format!("{name}-{index}"),
        percent: 100 / ports.len() as u32,
        ports: vec![*port],
        pin: None,
    };
    let component = Component {
        name: "predictor".to_owned(),
        label: format!("the predictor of ns/{name}"),
        hosts: vec![("h".to_owned(), 0)],
        ports: vec![Port::default()],
        versions: ports.iter().enumerate().map(version).collect(),
        policy: Policy {
            with_no_pod: WithNoPod::Wake,
            is_scaled: true,
            ..Policy::default()
        },
        ..Component::default()
    };
    Service {
        components: vec![component],
        ..Service::new(ServiceId::new(ServiceKind::Inference, "ns", name))
    }
}

/// A ready pod on 127.0.0.1, named for its group.
pub fn pod(namespace: &str, group: &str) -> Pod {
    Pod {
        id: PodId {
            namespace: namespace.to_owned(),
            name: group.to_owned(),
        },
        uid: Some(format!("uid-of-{group}")),
        revision: None,
        group: group.to_owned(),
        address: Ipv4Addr::LOCALHOST.into(),
        state: PodState::Ready,
        dialect: None,
    }
}

pub struct Rig {
    pub gateway: Gateway,
    /// The internal listener.
    pub address: SocketAddr,
    pub admin: SocketAddr,
    pub stop: CancellationToken,
    pub serving: JoinHandle<()>,
}

impl Rig {
    /// Its table is empty. Requests may have 1 MiB each, and those that wait 4 MiB together.
    pub fn start() -> Rig {
        let budgets = Budgets {
            waiting: 4 << 20,
            ..Budgets::default()
        };
        Rig::with(
            budgets,
            Server {
                body_limit: 1 << 20,
                drain: PATIENCE,
                ..Server::default()
            },
        )
    }

    pub fn with(budgets: Budgets, server: Server) -> Rig {
        let (gateway, stop) = (Gateway::new(budgets), CancellationToken::new());
        let ((socket, address), (admin_socket, admin)) = (listen(), listen());
        tokio::spawn(gateway.serve_admin(admin_socket));
        let serving = tokio::spawn(gateway.serve(socket, Listener::Internal, server, stop.clone()));
        Rig {
            gateway,
            address,
            admin,
            stop,
            serving,
        }
    }

    pub fn asleep() -> Rig {
        let rig = Rig::start();
        rig.deploy(&[], |_| ());
        rig
    }

    pub fn to(backend: SocketAddr) -> Rig {
        let rig = Rig::start();
        rig.deploy(&[backend], |_| ());
        rig
    }

    /// Puts the service `m`, with a version for each backend.
    pub fn deploy(&self, backends: &[SocketAddr], change: impl FnOnce(&mut Component)) {
        let ports = Vec::from_iter(backends.iter().map(SocketAddr::port));
        let mut service = service("m", if ports.is_empty() { &[1] } else { &ports });
        change(&mut service.components[0]);
        if backends.is_empty() {
            self.gateway.remove_pod(&pod("ns", "m-0").id);
        }
        self.gateway.put_service(&service);
        for index in 0..backends.len() {
            self.gateway.put_pod(pod("ns", &format!("m-{index}")));
        }
    }

    pub fn open(&self, listener: Listener) -> SocketAddr {
        let (socket, address) = listen();
        tokio::spawn(
            self.gateway
                .serve(socket, listener, Server::default(), self.stop.clone()),
        );
        address
    }

    pub fn post(&self, text: impl ToString) -> JoinHandle<(u16, String)> {
        post(self.address, "/ns/m", text)
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        get(self.address, path).await
    }

    pub async fn dial(&self, text: &str) -> Socket {
        let mut socket = Socket(TcpStream::connect(self.address).await.unwrap());
        socket.write(text).await;
        socket
    }

    /// The sum of the series that have this name and all these labels.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> u64 {
        let page = get(self.admin, "/metrics").await.1;
        let is_chosen = |line: &&str| {
            let line = line.trim_start_matches("salver_gateway_");
            line.starts_with(name) && labels.iter().all(|it| line.contains(it))
        };
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64;
        page.lines().filter(is_chosen).map(value).sum()
    }

    pub async fn until(&self, active: u64, waiting: u64) {
        eventually(async || {
            self.metric("active_requests", &[]).await == active
                && self.metric("waiting_requests", &[]).await == waiting
        })
        .await;
    }
}

/// Sends a request at once. The task gives the status and text of its response.
pub fn send(address: SocketAddr, request: Request<Body>) -> JoinHandle<(u16, String)> {
    tokio::spawn(async move {
        let (head, body) = patiently(Upstream::at(address).send(request))
            .await
            .unwrap()
            .into_parts();
        let body = patiently(body.read(usize::MAX)).await.unwrap();
        (
            head.status.as_u16(),
            String::from_utf8(body.into()).unwrap(),
        )
    })
}

pub fn post(address: SocketAddr, path: &str, text: impl ToString) -> JoinHandle<(u16, String)> {
    send(
        address,
        Request::post(path)
            .body(Body::whole(text.to_string()))
            .unwrap(),
    )
}

pub async fn get(address: SocketAddr, path: &str) -> (u16, String) {
    send(address, Request::get(path).body(Body::empty()).unwrap())
        .await
        .unwrap()
}

pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work)
        .await
        .expect("it never ended")
}

pub async fn eventually(holds: impl AsyncFn() -> bool) {
    patiently(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// One end of a connection, byte by byte.
pub struct Socket(pub TcpStream);

impl Socket {
    pub async fn accept(listener: &TcpListener) -> Socket {
        Socket(patiently(listener.accept()).await.unwrap().0)
    }

    pub async fn write(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// All that comes up to `end`.
    pub async fn read_through(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end) {
            match patiently(self.0.read_u8()).await {
                Ok(byte) => text.push(byte.into()),
                Err(error) => panic!("{error} before {end:?}, after {text:?}"),
            }
        }
        text
    }

    /// All that comes before the other end leaves.
    pub async fn rest(mut self) -> String {
        let mut rest = Vec::new();
        let _ = patiently(self.0.read_to_end(&mut rest)).await;
        String::from_utf8(rest).unwrap()
    }
}

/// A request that has reached the backend: the gateway, the client's end, the backend's, and the
/// head that it got.
pub async fn begun(request: &str) -> (Rig, Socket, Socket, String) {
    let (listener, address) = listen();
    let rig = Rig::to(address);
    let client = rig.dial(request).await;
    let mut server = Socket::accept(&listener).await;
    let head = server.read_through(END_OF_HEAD).await;
    (rig, client, server, head)
}
