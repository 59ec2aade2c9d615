//! Bad clients and bad backends.

use crate::support::*;

#[tokio::test]
async fn what_is_too_large_or_malformed_is_rejected() {
    let rig = Rig::to(backend(async |request| {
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
        let response = rig.dial(&request).await.rest().await;
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")) && response.contains(cause),
            "{response}"
        );
    }
    assert_eq!(rig.post(mebibyte).await.unwrap().0, 200);
}

#[tokio::test]
async fn a_length_beside_chunks_never_reaches_the_backend() {
    let both = "POST / HTTP/1.1\r\nhost: h\r\ncontent-length: 3\r\ntransfer-encoding: \
                chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n";
    let (_rig, _client, mut server, head) = begun(both).await;
    assert!(
        head.contains("transfer-encoding: chunked") && !head.contains("content-length"),
        "{head}"
    );
    assert_eq!(
        server.read_through("0\r\n\r\n").await,
        "5\r\nhello\r\n0\r\n\r\n"
    );
}

#[tokio::test]
async fn a_request_goes_elsewhere_only_if_it_was_never_sent() {
    let (_reserved, closed) = closed_port();
    let rig = Rig::to(closed);
    let (status, text) = rig.post("a").await.unwrap();
    assert!(status == 502 && text.contains("refused"), "{text}");
    rig.deploy(&[closed, echo()], |_| ());
    for number in 0..10 {
        assert_eq!(rig.post(number).await.unwrap(), (200, number.to_string()));
    }

    let (rig, mut client, server, _) = begun(GET).await;
    rig.deploy(&[echo()], |_| ());
    drop(server);
    assert!(client.read_through("}").await.starts_with("HTTP/1.1 502"));
}

#[tokio::test]
async fn a_connection_that_the_backend_closed_is_not_used_again() {
    let (listener, address) = listen();
    let rig = Rig::to(address);
    for _ in 0..3 {
        let response = rig.post("?");
        let mut server = Socket::accept(&listener).await;
        server.read_through("?").await;
        server
            .write("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n!")
            .await;
        assert_eq!(response.await.unwrap(), (200, "!".to_owned()));
    }
}

#[tokio::test]
async fn a_broken_response_never_passes_for_a_whole_one() {
    let long = format!("HTTP/1.1 200 OK\r\nx: {}", "x".repeat(500_000));
    for response in [
        "no HTTP\r\n\r\n",
        "HTTP/1.1 200 OK\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab",
        &long,
    ] {
        let (_rig, mut client, mut server, _) = begun(GET).await;
        let _ = server.0.write_all(response.as_bytes()).await;
        assert!(client.read_through("}").await.starts_with("HTTP/1.1 502"));
    }
    for rest in [
        "",
        "5\r\nab",
        "no size\r\n",
        "1\r\nab\r\n0\r\n\r\n",
        "fffffffffffffffff\r\n",
    ] {
        let (_rig, mut client, mut server, _) = begun(GET).await;
        server.write(CHUNKED).await;
        client.read_through(END_OF_HEAD).await;
        server.write(rest).await;
        drop(server);
        assert!(!client.rest().await.ends_with("0\r\n\r\n"), "{rest:?}");
    }
}

#[tokio::test]
async fn an_early_error_reaches_a_client_that_is_still_sending() {
    let (_rig, mut client, mut server, _) =
        begun("POST / HTTP/1.1\r\nhost: h\r\ncontent-length: 9\r\n\r\nhalf").await;
    server
        .write("HTTP/1.1 401 No\r\ncontent-length: 3\r\n\r\nwho")
        .await;
    assert!(client.read_through("who").await.starts_with("HTTP/1.1 401"));
}

#[tokio::test]
async fn a_silent_backend_times_out_and_a_client_that_leaves_frees_it() {
    let (rig, client, server, _) = begun(GET).await;
    drop(client);
    assert_eq!(server.rest().await, "");
    rig.until(0, 0).await;

    let (_listener, silent) = listen();
    rig.deploy(&[silent], |it| {
        it.policy.timeout = Duration::from_millis(10)
    });
    assert_eq!(rig.post("a").await.unwrap().0, 504);
    rig.until(0, 0).await;
    for code in [r#"code="499""#, r#"code="504""#] {
        assert_eq!(rig.metric("requests_total", &[code]).await, 1);
    }
}

#[tokio::test]
async fn a_request_may_have_many_small_headers() {
    let headers = String::from_iter((0..500).map(|number| format!("x-{number}: a\r\n")));
    let (_rig, _client, _server, head) =
        begun(&format!("GET / HTTP/1.1\r\nhost: h\r\n{headers}\r\n")).await;
    assert!(head.contains(&headers), "{head}");
}

/// A response that never ends, and that fills every buffer on its way.
fn endless() -> Response<Body> {
    let frames = std::iter::repeat(bytes::Bytes::from(vec![0; 1 << 16]));
    let frames = futures::stream::iter(frames.map(|data| Ok(hyper::body::Frame::data(data))));
    Response::new(Body::new(http_body_util::StreamBody::new(frames)))
}

/// At 256 KiB/s with a patience of 4 seconds, it is as 16 KiB/s is to the default of 60. That is
/// too slow for the kernel to report room in time.
#[tokio::test]
async fn a_client_that_reads_slowly_is_served_and_one_that_stops_is_not() {
    let rig = Rig::with(
        Budgets::default(),
        Server {
            read_patience: 4,
            ..Server::default()
        },
    );
    rig.deploy(&[backend(async |_| endless())], |_| ());
    let (mut client, mut piece) = (rig.dial(GET).await, vec![0; 16 << 10]);
    for _ in 0..160 {
        patiently(client.0.read_exact(&mut piece)).await.unwrap();
        tokio::time::sleep(Duration::from_millis(62)).await;
    }
    assert_eq!(rig.metric("active_requests", &[]).await, 1);
    rig.until(0, 0).await;
}

#[tokio::test]
async fn a_client_that_leaves_during_a_blocked_upload_frees_the_backend() {
    let (rig, (listener, address)) = (Rig::with(Budgets::default(), Server::default()), listen());
    rig.deploy(&[address], |_| ());
    let mut client = rig
        .dial("POST / HTTP/1.1\r\nhost: h\r\ncontent-length: 900000000\r\n\r\n")
        .await;
    let _never_read = Socket::accept(&listener).await;
    let (piece, stall) = (vec![0; 1 << 16], Duration::from_millis(500));
    while tokio::time::timeout(stall, client.0.write_all(&piece))
        .await
        .is_ok()
    {}
    rig.until(1, 0).await;
    // A FIN would wait behind the data. A reset is what a client that gives up sends.
    client.0.set_zero_linger().unwrap();
    drop(client);
    rig.until(0, 0).await;
}
