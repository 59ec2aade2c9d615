//! What passes through.

use crate::support::*;

#[tokio::test]
async fn an_event_arrives_before_the_next_is_written_and_a_stream_counts_to_its_end() {
    let (rig, mut client, mut server, _) = begun(GET).await;
    server.write(CHUNKED).await;
    for event in ["data: 1\n\n", "data: 2\n\n"] {
        server.write(&format!("9\r\n{event}\r\n")).await;
        client.read_through(event).await;
        assert_eq!(rig.metric("active_requests", &[]).await, 1);
    }
    server.write("0\r\n\r\n").await;
    client.read_through("0\r\n\r\n").await;
    rig.until(0, 0).await;
    assert_eq!(rig.metric("requests_total", &[r#"code="200""#]).await, 1);
}

#[tokio::test]
async fn headers_pass_but_for_those_of_one_connection() {
    let request = "GET /a?b=%20 HTTP/1.1\r\nhost: h\r\ntraceparent: t\r\nconnection: \
                   x-own\r\nx-own: 1\r\nupgrade: h2c\r\n\r\n";
    let (_rig, mut client, mut server, head) = begun(request).await;
    let mut lines = Vec::from_iter(head.trim().lines());
    lines.sort();
    assert_eq!(
        lines,
        [
            "GET /a?b=%20 HTTP/1.1",
            "host: h",
            "traceparent: t",
            "x-forwarded-for: 127.0.0.1"
        ]
    );
    server
        .write(
            "HTTP/1.1 418 Tea\r\nkeep-alive: timeout=5\r\nx-a: 1\r\nx-a: 2\r\ncontent-length: \
             0\r\n\r\n",
        )
        .await;
    let head = client.read_through(END_OF_HEAD).await;
    assert!(
        head.starts_with("HTTP/1.1 418")
            && head.contains("x-a: 1\r\nx-a: 2")
            && !head.contains("keep"),
        "{head}"
    );
}

#[tokio::test]
async fn both_connections_are_kept_whatever_frames_the_response() {
    let (_rig, mut client, mut server, _) = begun(GET).await;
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
    for (next, response, end) in exchanges {
        server.write(response).await;
        client.read_through(end).await;
        client.write(next).await;
        assert!(
            server
                .read_through(END_OF_HEAD)
                .await
                .starts_with(next.trim_end())
        );
    }
    server.write("HTTP/1.0 200 OK\r\n\r\nto the end").await;
    drop(server);
    assert!(
        client
            .read_through("\r\n0\r\n\r\n")
            .await
            .contains("to the end")
    );
}

#[tokio::test]
async fn a_request_streams_while_its_response_does() {
    let rig = Rig::to(echo());
    let mut client = rig
        .dial("POST / HTTP/1.1\r\nhost: h\r\ntransfer-encoding: chunked\r\n\r\n")
        .await;
    for piece in ["one", "two"] {
        client.write(&format!("3\r\n{piece}\r\n")).await;
        client.read_through(piece).await;
    }
    client.write("0\r\n\r\n").await;
    client.read_through("0\r\n\r\n").await;
    let large = "0123456789".repeat(100_000);
    assert!(rig.post(&large).await.unwrap() == (200, large));
}

#[tokio::test]
async fn a_websocket_carries_both_ways_and_counts_while_it_is_open() {
    const UPGRADE: &str = "connection: upgrade\r\nupgrade: websocket\r\n";
    let (rig, mut client, mut server, head) =
        begun(&format!("GET /a HTTP/1.1\r\nhost: h\r\n{UPGRADE}\r\n")).await;
    assert!(
        head.contains("upgrade: websocket") && head.contains("connection: upgrade"),
        "{head}"
    );
    server
        .write(&format!(
            "HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}\r\nwelcome"
        ))
        .await;
    assert!(
        client
            .read_through("welcome")
            .await
            .starts_with("HTTP/1.1 101")
    );
    client.write("ping").await;
    assert_eq!(server.read_through("ping").await, "ping");
    assert_eq!(rig.metric("active_requests", &[]).await, 1);
    drop(client);
    assert_eq!(server.rest().await, "");
    rig.until(0, 0).await;
}

#[tokio::test]
async fn a_stop_closes_the_port_and_waits_for_the_streams() {
    let (rig, mut client, mut server, _) = begun(GET).await;
    server.write(CHUNKED).await;
    client.read_through(END_OF_HEAD).await;
    rig.stop.cancel();
    patiently(async { while TcpStream::connect(rig.address).await.is_ok() {} }).await;
    assert!(!rig.serving.is_finished());
    server.write("4\r\nlast\r\n0\r\n\r\n").await;
    assert_eq!(client.rest().await, "4\r\nlast\r\n0\r\n\r\n");
    patiently(rig.serving).await.unwrap();
}

#[tokio::test]
async fn a_client_cannot_have_its_address_removed() {
    let request =
        "GET / HTTP/1.1\r\nhost: h\r\nx-forwarded-for: a\r\nconnection: x-forwarded-for\r\n\r\n";
    let (_rig, _client, _server, head) = begun(request).await;
    assert!(head.contains("x-forwarded-for: a, 127.0.0.1\r\n"), "{head}");
}

#[tokio::test]
async fn a_request_with_a_body_is_no_upgrade() {
    let request = "GET / HTTP/1.1\r\nhost: h\r\nconnection: upgrade\r\nupgrade: websocket\r\ncontent-length: 9\r\n\r\n";
    let (_rig, _client, _server, head) = begun(request).await;
    assert!(!head.contains("upgrade"), "{head}");
}
