//! What passes through.

use http::{HeaderMap, Version};
use http_body_util::BodyExt;
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::*;

#[tokio::test]
async fn an_event_arrives_before_the_next_is_written_and_a_stream_counts_to_its_end() {
    let (proxy, mut client, mut server, _) = begun(GET).await;
    server.say(CHUNKED).await;
    for event in ["data: 1\n\n", "data: 2\n\n"] {
        server.say(&format!("9\r\n{event}\r\n")).await;
        client.hear(event).await;
        assert!(!proxy.pool.hold(Duration::ZERO));
    }
    server.say("0\r\n\r\n").await;
    client.hear("0\r\n\r\n").await;
    proxy.until(0, 0).await;
    assert_eq!(proxy.pool.meter().statuses, [(200, 1)]);
}

#[tokio::test]
async fn headers_pass_but_for_those_of_one_connection() {
    let request = "GET /a?b=%20 HTTP/1.1\r\nhost: h\r\ntraceparent: t\r\nconnection: \
                   x-own\r\nx-own: 1\r\nupgrade: h2c\r\n\r\n";
    let (_proxy, mut client, mut server, head) = begun(request).await;
    let mut lines = Vec::from_iter(head.trim().lines());
    lines.sort();
    assert_eq!(
        lines,
        ["GET /a?b=%20 HTTP/1.1", "host: h", "traceparent: t"]
    );
    server
        .say(
            "HTTP/1.1 418 Tea\r\nkeep-alive: timeout=5\r\nx-a: 1\r\nx-a: 2\r\ncontent-length: \
             0\r\n\r\n",
        )
        .await;
    let head = client.hear(END_OF_HEAD).await;
    assert!(
        head.starts_with("HTTP/1.1 418")
            && head.contains("x-a: 1\r\nx-a: 2")
            && !head.contains("keep"),
        "{head}"
    );
}

#[tokio::test]
async fn both_connections_are_kept_whatever_frames_the_answer() {
    let (_proxy, mut client, mut server, _) = begun(GET).await;
    let exchanges = [
        (GET, "HTTP/1.1 204 No Content\r\n\r\n", END_OF_HEAD),
        (
            GET,
            "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok",
            "\r\n\r\nok",
        ),
        (
            "HEAD /a HTTP/1.1\r\nhost: h\r\n\r\n",
            "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1;a=b\r\n!\r\n0\r\nx: y\r\n\r\n",
            "0\r\n\r\n",
        ),
        (
            GET,
            "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n",
            END_OF_HEAD,
        ),
    ];
    for (next, answer, end) in exchanges {
        server.say(answer).await;
        client.hear(end).await;
        client.say(next).await;
        assert_eq!(server.hear(END_OF_HEAD).await, next);
    }
    server.say("HTTP/1.0 200 OK\r\n\r\nto the end").await;
    drop(server);
    assert!(client.hear("\r\n0\r\n\r\n").await.contains("to the end"));
}

#[tokio::test]
async fn a_request_streams_while_its_answer_does() {
    let proxy = Proxy::to(echo());
    let mut client = proxy
        .dial("POST / HTTP/1.1\r\nhost: h\r\ntransfer-encoding: chunked\r\n\r\n")
        .await;
    for piece in ["one", "two"] {
        client.say(&format!("3\r\n{piece}\r\n")).await;
        client.hear(piece).await;
    }
    client.say("0\r\n\r\n").await;
    client.hear("0\r\n\r\n").await;
    let large = "0123456789".repeat(100_000);
    assert!(proxy.post(&large).await.unwrap() == (200, large));
}

#[tokio::test]
async fn a_websocket_carries_both_ways_and_counts_while_it_is_open() {
    const UPGRADE: &str = "connection: upgrade\r\nupgrade: websocket\r\n";
    let (proxy, mut client, mut server, head) =
        begun(&format!("GET /a HTTP/1.1\r\nhost: h\r\n{UPGRADE}\r\n")).await;
    assert!(
        head.contains("upgrade: websocket") && head.contains("connection: upgrade"),
        "{head}"
    );
    server
        .say(&format!(
            "HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}\r\nwelcome"
        ))
        .await;
    assert!(client.hear("welcome").await.starts_with("HTTP/1.1 101"));
    client.say("ping").await;
    assert_eq!(server.hear("ping").await, "ping");
    assert_eq!(proxy.pool.meter().active, 1);
    drop(client);
    assert_eq!(server.rest().await, "");
    proxy.until(0, 0).await;
}

#[tokio::test]
async fn grpc_keeps_its_trailers_and_other_http2_reaches_an_http1_server() {
    let trailers = HeaderMap::from_iter([("grpc-status".try_into().unwrap(), 7.into())]);
    let sent = trailers.clone();
    let proxy = Proxy::to(backend(move |request| {
        let body = Body::whole(format!("{:?}", request.version()));
        let body = body.with_trailers(std::future::ready(
            wire::is_grpc(&request).then(|| Ok(sent.clone())),
        ));
        std::future::ready(Response::new(Body::new(body)))
    }));
    let stream = TokioIo::new(TcpStream::connect(proxy.address).await.unwrap());
    let (mut client, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream)
            .await
            .unwrap();
    tokio::spawn(connection);
    for (label, seen, trailers) in [
        ("application/grpc", "HTTP/2.0", Some(&trailers)),
        ("text/plain", "HTTP/1.1", None),
    ] {
        let request = Request::post("http://h/a")
            .version(Version::HTTP_2)
            .header("content-type", label);
        let answer = client
            .send_request(request.body(Body::whole("question")).unwrap())
            .await
            .unwrap();
        let answer = answer.collect().await.unwrap();
        assert_eq!(answer.trailers(), trailers);
        assert_eq!(answer.to_bytes(), seen);
    }
}

#[tokio::test]
async fn a_stop_closes_the_port_and_waits_for_the_streams() {
    let (proxy, mut client, mut server, _) = begun(GET).await;
    server.say(CHUNKED).await;
    client.hear(END_OF_HEAD).await;
    proxy.stop.cancel();
    patiently(async { while TcpStream::connect(proxy.address).await.is_ok() {} }).await;
    assert!(!proxy.task.is_finished());
    server.say("4\r\nlast\r\n0\r\n\r\n").await;
    assert_eq!(client.rest().await, "4\r\nlast\r\n0\r\n\r\n");
    patiently(proxy.task).await.unwrap();
}
