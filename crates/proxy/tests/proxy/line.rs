//! Requests that wait for a replica.

use tokio::sync::Semaphore;

use super::*;

#[tokio::test]
async fn a_backlog_asks_for_a_replica_and_is_released_under_the_limit() {
    let (proxy, gate) = (Proxy::start(), Arc::new(Semaphore::new(0)));
    let answers = Vec::from_iter((0..100).map(|number| proxy.post(number)));
    proxy.until(100, 100).await;
    assert!(proxy.demand.has_changed().unwrap());

    let opened = gate.clone();
    let gated = backend(move |request| {
        let gate = gate.clone();
        async move {
            gate.acquire()
                .await
                .map(|_| Response::new(request.into_body()))
                .unwrap()
        }
    });
    proxy.configure(
        Settings {
            concurrency: Some(3),
            ..SETTINGS
        },
        &[gated],
    );
    assert_eq!(proxy.pool.meter().waiting, 97);
    opened.add_permits(3);
    for (number, answer) in answers.into_iter().enumerate() {
        assert_eq!(answer.await.unwrap(), (200, number.to_string()));
    }
}

#[tokio::test]
async fn a_client_that_leaves_loses_its_place_however_much_it_had_sent() {
    let proxy = Proxy::start();
    for length in [1, 900_000] {
        let client = proxy
            .dial(&format!(
                "POST / HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{}",
                "x".repeat(length)
            ))
            .await;
        proxy.until(1, 1).await;
        drop(client);
        proxy.until(0, 0).await;
    }
}

#[tokio::test]
async fn the_line_is_bounded_by_bytes_and_by_time() {
    let proxy = Proxy::start();
    let answers = Vec::from_iter((0..5).map(|_| proxy.post("x".repeat(1_000_000))));
    let (first, _, others) = futures::future::select_all(answers).await;
    assert_eq!(
        first.unwrap(),
        (
            429,
            r#"{"error":"has too many bytes of requests waiting already"}"#.to_owned()
        )
    );
    proxy.configure(SETTINGS, &[echo()]);
    let statuses = Vec::from_iter(
        futures::future::join_all(others)
            .await
            .into_iter()
            .map(|it| it.unwrap().0),
    );
    assert!(statuses.contains(&200), "{statuses:?}");

    proxy.configure(
        Settings {
            wait: Duration::from_millis(10),
            ..SETTINGS
        },
        &[],
    );
    assert_eq!(proxy.post("a").await.unwrap().0, 503);
}

#[tokio::test]
async fn the_line_is_bounded_by_count() {
    let pool = Pool::new(SETTINGS, &Budget::new(usize::MAX), watch::Sender::default());
    let all = (0..=4096).map(|_| {
        Box::pin(pool.send(
            Request::post("/").body(Body::empty()).unwrap(),
            Via::default(),
        ))
    });
    let (refused, index, _) = futures::future::select_all(all).await;
    assert_eq!(
        (refused.err().unwrap().status().as_u16(), index),
        (429, 4096)
    );
}

#[tokio::test]
async fn those_who_wait_hear_at_once_that_the_model_cannot_start() {
    let proxy = Proxy::start();
    let answer = proxy.post("a");
    proxy.until(1, 1).await;
    proxy.configure(
        Settings {
            fault: Some("ImagePullFailed".to_owned()),
            ..SETTINGS
        },
        &[],
    );
    assert_eq!(
        answer.await.unwrap(),
        (
            503,
            r#"{"error":"cannot start: ImagePullFailed"}"#.to_owned()
        )
    );
}

#[tokio::test]
async fn a_replica_that_may_be_stopped_gets_nothing_more() {
    let proxy = Proxy::to(backend(async |_| Response::new(Body::whole("doomed"))));
    assert!(proxy.pool.hold(Duration::ZERO));
    let answer = proxy.post("fresh");
    proxy.until(1, 1).await;
    assert!(proxy.demand.has_changed().unwrap());
    proxy.configure(SETTINGS, &[]);
    proxy.configure(SETTINGS, &[echo()]);
    assert_eq!(answer.await.unwrap().1, "fresh");
}

#[tokio::test]
async fn health_checks_wake_nothing() {
    let proxy = Proxy::start();
    for path in [
        "/",
        "/health",
        "/v1/models/m",
        "/v2/health/ready",
        "/v2/models/m/versions/1/ready",
        "/metrics",
    ] {
        assert_eq!(
            proxy
                .ask(Request::get(path).body(Body::empty()).unwrap())
                .await
                .unwrap()
                .0,
            200
        );
    }
    assert!(!proxy.demand.has_changed().unwrap() && proxy.pool.meter().begun == 0);
}
