//! Routers and steps on free ports of loopback. They end with the test's runtime.

use std::net::SocketAddr;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use salver_http::{Body, Server, Upstream};
use salver_router::{Options, Router};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub fn root<const N: usize>(kind: &str, steps: [Value; N]) -> Value {
    json!({"nodes": {"root": {"routerType": kind, "steps": steps.to_vec()}}})
}

/// Only a test that fails waits this long.
pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work)
        .await
        .expect("it never ended")
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub struct Running {
    pub address: SocketAddr,
    pub stop: CancellationToken,
    pub task: JoinHandle<()>,
}

impl Running {
    pub async fn start(spec: Value) -> Running {
        Running::with(spec, Options::default()).await
    }

    pub async fn with(spec: Value, options: Options) -> Running {
        let ((listener, address), stop) = (listen().await, CancellationToken::new());
        let router = Router::from_json(&spec.to_string(), &options).unwrap();
        Running {
            address,
            task: tokio::spawn(router.serve(listener, Duration::ZERO, stop.clone())),
            stop,
        }
    }

    pub async fn post(&self, body: &'static str) -> (u16, Value) {
        let request = Request::post("/").body(Body::whole(body)).unwrap();
        let (head, body) = Upstream::at(self.address)
            .send(request)
            .await
            .unwrap()
            .into_parts();
        (
            head.status.as_u16(),
            serde_json::from_slice(&body.read(1 << 20).await.unwrap()).unwrap(),
        )
    }
}

pub fn with_header(status: u16, name: &str, value: &str) -> Response<Body> {
    Response::builder()
        .status(status)
        .header(name, value)
        .body(Body::empty())
        .unwrap()
}

pub async fn serve<F>(respond: impl Fn() -> F + Send + Sync + 'static) -> SocketAddr
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let (listener, address) = listen().await;
    tokio::spawn(
        Server::default().serve(listener, CancellationToken::new(), move |_, _| respond()),
    );
    address
}

/// Responds with the path that was called.
pub async fn echo() -> SocketAddr {
    let (listener, address) = listen().await;
    let respond = |request: Request<Body>, _| async move {
        salver_http::json(StatusCode::OK, &json!({"path": request.uri().path()}))
    };
    tokio::spawn(Server::default().serve(listener, CancellationToken::new(), respond));
    address
}

/// Responds to one request, whose body is `{}`, with these bytes.
pub async fn raw(response: &'static str) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        while stream.read_u8().await.unwrap() != b'}' {}
        stream.write_all(response.as_bytes()).await.unwrap();
    });
    address
}

/// The URL of a step that always responds so.
pub async fn fixed(status: u16, body: &'static str) -> String {
    let respond = move || async move {
        Response::builder()
            .status(status)
            .body(Body::whole(body))
            .unwrap()
    };
    format!("http://{}", serve(respond).await)
}

/// Sums each row, in V1 or in V2 as the path says, and rejects any other body. Its V2 metadata asks
/// for `x` in FP32.
pub async fn sums() -> SocketAddr {
    let (listener, address) = listen().await;
    let respond = |request: Request<Body>, _| async move {
        let (head, body) = request.into_parts();
        let body: Value =
            serde_json::from_slice(&body.read(1 << 20).await.unwrap()).unwrap_or_default();
        let sum = |row: &Value| {
            row.as_array()
                .unwrap()
                .iter()
                .map(|value| value.as_i64().unwrap())
                .sum::<i64>()
        };
        let input = &body["inputs"][0];
        let response = match head.uri.path() {
            "/v1/models/m:predict" if body["instances"].is_array() => {
                json!({"predictions": [sum(&body["instances"][0])]})
            }
            "/v2/models/m" => json!({"inputs": [{"name": "x", "datatype": "FP32"}]}),
            "/v2/models/m/infer" if input["name"] == "x" && input["datatype"] == "FP32" => {
                json!({"outputs": [{"name": "y", "datatype": "INT64", "shape": [1], "data": [sum(&input["data"])]}]})
            }
            _ => {
                return salver_http::json(
                    StatusCode::UNPROCESSABLE_ENTITY,
                    &json!({"error": "not my protocol"}),
                );
            }
        };
        salver_http::json(StatusCode::OK, &response)
    };
    tokio::spawn(Server::default().serve(listener, CancellationToken::new(), respond));
    address
}
