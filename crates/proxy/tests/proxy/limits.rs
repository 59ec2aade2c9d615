//! Bad clients and bad backends.

use super::*;

#[tokio::test]
async fn what_is_too_large_or_malformed_is_refused() {
    let proxy = Proxy::to(backend(async |request| {
        let _ = request.into_body().read(usize::MAX).await;
        Response::default()
    }));
    let post = |rest: &str| format!("POST / HTTP/1.1\r\nhost: h\r\n{rest}");
    let mebibyte = "x".repeat(1 << 20);
    for (request, status, cause) in [
        (
            post(&format!("x: {}\r\n\r\n", &mebibyte[..70_000])),
            431,
            "",
        ),
        (
            post("content-length: 1048577\r\n\r\n"),
            413,
            "over the limit of 1 MiB",
        ),
        (
            post(&format!(
                "transfer-encoding: chunked\r\n\r\n100001\r\n{mebibyte}x"
            )),
            413,
            "over the limit of 1 MiB",
        ),
        (
            post("transfer-encoding: chunked\r\n\r\nnot a size\r\n"),
            400,
            "broke off",
        ),
        (
            post("content-length: 1\r\ncontent-length: 2\r\n\r\n"),
            400,
            "",
        ),
    ] {
        let answer = proxy.dial(&request).await.rest().await;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(cause),
            "{answer}"
        );
    }
    assert_eq!(proxy.post(mebibyte).await.unwrap().0, 200);
}

#[tokio::test]
async fn a_length_beside_chunks_never_reaches_the_backend() {
    let both = "POST / HTTP/1.1\r\nhost: h\r\ncontent-length: 3\r\ntransfer-encoding: \
                chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n";
    let (_proxy, _client, mut server, head) = begun(both).await;
    assert!(
        head.contains("transfer-encoding: chunked") && !head.contains("content-length"),
        "{head}"
    );
    assert_eq!(server.hear("0\r\n\r\n").await, "5\r\nhello\r\n0\r\n\r\n");
}

#[tokio::test]
async fn a_request_goes_elsewhere_only_if_it_was_never_sent() {
    // Bound and not listening, so that no other test can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let proxy = Proxy::to(closed.local_addr().unwrap());
    let (status, text) = proxy.post("a").await.unwrap();
    assert!(status == 502 && text.contains("refused"), "{text}");
    proxy.configure(SETTINGS, &[closed.local_addr().unwrap(), echo()]);
    for number in 0..10 {
        assert_eq!(proxy.post(number).await.unwrap(), (200, number.to_string()));
    }

    let (proxy, mut client, server, _) = begun(GET).await;
    proxy.configure(SETTINGS, &[echo()]);
    drop(server);
    assert!(client.hear("}").await.starts_with("HTTP/1.1 502"));
}

#[tokio::test]
async fn a_connection_that_the_backend_closed_is_not_used_again() {
    let (listener, address) = listen();
    let proxy = Proxy::to(address);
    for _ in 0..3 {
        let answer = proxy.post("?");
        let mut server = Line::accept(&listener).await;
        server.hear("?").await;
        server
            .say("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n!")
            .await;
        assert_eq!(answer.await.unwrap(), (200, "!".to_owned()));
    }
}

#[tokio::test]
async fn a_broken_answer_never_passes_for_a_whole_one() {
    let long = format!("HTTP/1.1 200 OK\r\nx: {}", "x".repeat(500_000));
    for answer in [
        "no HTTP\r\n\r\n",
        "HTTP/1.1 200 OK\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab",
        &long,
    ] {
        let (_proxy, mut client, mut server, _) = begun(GET).await;
        let _ = server.0.write_all(answer.as_bytes()).await;
        assert!(client.hear("}").await.starts_with("HTTP/1.1 502"));
    }
    for rest in [
        "",
        "5\r\nab",
        "no size\r\n",
        "1\r\nab\r\n0\r\n\r\n",
        "fffffffffffffffff\r\n",
    ] {
        let (_proxy, mut client, mut server, _) = begun(GET).await;
        server.say(CHUNKED).await;
        client.hear(END_OF_HEAD).await;
        server.say(rest).await;
        drop(server);
        assert!(!client.rest().await.ends_with("0\r\n\r\n"), "{rest:?}");
    }
}

#[tokio::test]
async fn an_early_refusal_reaches_a_client_that_is_still_sending() {
    let (_proxy, mut client, mut server, _) =
        begun("POST / HTTP/1.1\r\nhost: h\r\ncontent-length: 9\r\n\r\nhalf").await;
    server
        .say("HTTP/1.1 401 No\r\ncontent-length: 3\r\n\r\nwho")
        .await;
    assert!(client.hear("who").await.starts_with("HTTP/1.1 401"));
}

#[tokio::test]
async fn a_silent_backend_times_out_and_a_client_that_leaves_frees_it() {
    let (proxy, client, server, _) = begun(GET).await;
    drop(client);
    assert_eq!(server.rest().await, "");
    proxy.until(0, 0).await;

    let (_listener, silent) = listen();
    proxy.configure(
        Settings {
            timeout: Duration::from_millis(10),
            ..SETTINGS
        },
        &[silent],
    );
    assert_eq!(proxy.post("a").await.unwrap().0, 504);
    assert_eq!(proxy.pool.meter().statuses, [(499, 1), (504, 1)]);
}
