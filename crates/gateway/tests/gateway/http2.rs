//! HTTP/2 and gRPC, where many calls share a client's connection.

use std::net::SocketAddr;

use bytes::Bytes;
use futures::stream;
use http::{HeaderMap, Version};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};

use crate::support::*;

pub async fn connect(address: SocketAddr) -> SendRequest<Body> {
    let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
    let (client, connection) = handshake(TokioExecutor::new(), stream).await.unwrap();
    tokio::spawn(connection);
    client
}

pub fn grpc(url: &str, body: impl Into<Bytes>) -> Request<Body> {
    let request = Request::post(url)
        .version(Version::HTTP_2)
        .header("content-type", "application/grpc");
    request.body(Body::whole(body)).unwrap()
}

/// `/endless` streams for ever, `/silent` never responds, and any other path echoes.
fn streaming() -> SocketAddr {
    backend(async |request| match request.uri().path() {
        "/endless" => {
            let frames = std::iter::repeat(Bytes::from(vec![0; 1 << 14]))
                .map(Frame::data)
                .map(Ok);
            Response::new(Body::new(StreamBody::new(stream::iter(frames))))
        }
        "/silent" => std::future::pending().await,
        _ => Response::new(request.into_body()),
    })
}

#[tokio::test]
async fn grpc_keeps_its_trailers_and_other_http2_reaches_an_http1_server() {
    let trailers = HeaderMap::from_iter([("grpc-status".try_into().unwrap(), 7.into())]);
    let sent = trailers.clone();
    let rig = Rig::to(backend(move |request| {
        let version = Frame::data(format!("{:?}", request.version()).into());
        let trailers = salver_http::is_grpc(&request).then(|| Frame::trailers(sent.clone()));
        let frames = stream::iter([version].into_iter().chain(trailers).map(Ok));
        std::future::ready(Response::new(Body::new(StreamBody::new(frames))))
    }));
    let mut client = connect(rig.address).await;
    for (label, seen, trailers) in [
        ("application/grpc", "HTTP/2.0", Some(&trailers)),
        ("text/plain", "HTTP/1.1", None),
    ] {
        let mut request = grpc("http://h/a", "request");
        request
            .headers_mut()
            .insert("content-type", label.parse().unwrap());
        let response = client
            .send_request(request)
            .await
            .unwrap()
            .collect()
            .await
            .unwrap();
        assert_eq!(response.trailers(), trailers);
        assert_eq!(response.to_bytes(), seen);
    }
}

#[tokio::test]
async fn cookies_are_joined_for_an_http1_server() {
    let (listener, address) = listen();
    let rig = Rig::to(address);
    let request = Request::get("http://h/a")
        .header("cookie", "a=1")
        .header("cookie", "b=2");
    tokio::spawn(
        connect(rig.address)
            .await
            .send_request(request.body(Body::empty()).unwrap()),
    );
    let head = Socket::accept(&listener)
        .await
        .read_through(END_OF_HEAD)
        .await;
    assert!(
        head.contains("cookie: a=1; b=2\r\n") && head.matches("cookie").count() == 1,
        "{head}"
    );
}

#[tokio::test]
async fn clients_that_stop_reading_their_streams_delay_nobody_else() {
    let (rig, mut unread) = (Rig::to(streaming()), Vec::new());
    for _ in 0..8 {
        let mut client = connect(rig.address).await;
        unread.push(
            patiently(client.send_request(grpc("http://h/endless", "")))
                .await
                .unwrap(),
        );
    }
    let (mut client, large) = (connect(rig.address).await, Bytes::from(vec![7; 1 << 20]));
    for _ in 0..30 {
        let response = patiently(client.send_request(grpc("http://h/echo", large.clone()))).await;
        assert!(
            patiently(response.unwrap().collect())
                .await
                .unwrap()
                .to_bytes()
                == large
        );
    }
    rig.until(8, 0).await;
}

#[tokio::test]
async fn a_stream_goes_on_while_calls_beside_it_are_cancelled() {
    let rig = Rig::to(streaming());
    let mut client = connect(rig.address).await;
    let mut live = client
        .send_request(grpc("http://h/endless", ""))
        .await
        .unwrap();

    // Each call is a HEADERS frame and a RST_STREAM, all in one write, as a real client's may be.
    let mut raw = rig.dial("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await;
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        [
            &[0, 0, payload.len() as u8, kind, flags],
            &stream.to_be_bytes()[..],
            payload,
        ]
        .concat()
    };
    let get = |stream, path: &str| {
        let block = [
            &[0x82, 0x86, 1, 1, b'h', 4, path.len() as u8],
            path.as_bytes(),
        ]
        .concat();
        frame(1, 5, stream, &block)
    };
    raw.0
        .write_all(&[frame(4, 0, 0, &[]), get(1, "/silent")].concat())
        .await
        .unwrap();
    rig.until(2, 0).await;
    let cancelled = (1..=50).map(|it| {
        [
            get(2 * it + 1, "/silent"),
            frame(3, 0, 2 * it + 1, &[0, 0, 0, 8]),
        ]
    });
    let burst = cancelled.flatten().chain([get(201, "/silent")]).flatten();
    raw.0.write_all(&Vec::from_iter(burst)).await.unwrap();
    rig.until(3, 0).await;

    let calls = Vec::from_iter((0..50).map(|_| client.send_request(grpc("http://h/silent", ""))));
    rig.until(53, 0).await;
    drop(calls);
    rig.until(3, 0).await;
    for _ in 0..1000 {
        patiently(live.frame()).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_sleeping_model_says_over_grpc_whether_it_is_ready() {
    let rig = Rig::start();
    rig.deploy(&[], |it| it.model = Some("m".to_owned()));
    let mut client = connect(rig.address).await;
    let url = "http://h/inference.GRPCInferenceService/ModelReady";
    let own = client
        .send_request(grpc(url, &b"\0\0\0\0\x03\x0a\x01m"[..]))
        .await
        .unwrap();
    assert_eq!(
        own.collect().await.unwrap().to_bytes(),
        &b"\0\0\0\0\x02\x08\x01"[..]
    );
    let other = client
        .send_request(grpc(url, &b"\0\0\0\0\x03\x0a\x01x"[..]))
        .await
        .unwrap();
    assert_eq!(other.headers()["grpc-status"], "5");
}
