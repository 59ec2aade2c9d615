//! Sleeping, waking, and the requests that wait meanwhile.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http_body_util::BodyExt;
use salver_gateway::report::{LOAD_PATH, PAUSE_PATH, Report, token_digest};
use tokio::sync::Semaphore;

use crate::support::*;

#[tokio::test]
async fn a_backlog_is_reported_and_is_released_under_the_limit() {
    let (rig, gate) = (Rig::asleep(), Arc::new(Semaphore::new(0)));
    let request = Request::get(LOAD_PATH).body(Body::empty()).unwrap();
    let mut reports = Upstream::at(rig.admin)
        .send(request)
        .await
        .unwrap()
        .into_body();
    let responses = Vec::from_iter((0..100).map(|number| rig.post(number)));
    let mut begun = 0;
    while begun < 100 {
        let line = patiently(reports.frame())
            .await
            .unwrap()
            .unwrap()
            .into_data()
            .unwrap();
        for report in serde_json::Deserializer::from_slice(&line).into_iter::<Report>() {
            begun += report
                .unwrap()
                .get("ns/m/predictor")
                .map_or(0, |load| load.begun);
        }
    }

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
    rig.deploy(&[gated], |it| it.policy.concurrency = Some(3));
    rig.until(100, 97).await;
    opened.add_permits(3);
    for (number, response) in responses.into_iter().enumerate() {
        assert_eq!(response.await.unwrap(), (200, number.to_string()));
    }
}

#[tokio::test]
async fn a_client_that_leaves_loses_its_place_however_much_it_had_sent() {
    let rig = Rig::asleep();
    for length in [1, 900_000] {
        let head = format!("POST /ns/m HTTP/1.1\r\ncontent-length: {length}\r\n\r\n");
        let client = rig.dial(&(head + &"x".repeat(length))).await;
        rig.until(1, 1).await;
        drop(client);
        rig.until(0, 0).await;
    }
}

#[tokio::test]
async fn the_queue_is_bounded_by_bytes_and_by_time() {
    let rig = Rig::asleep();
    let responses = Vec::from_iter((0..5).map(|_| rig.post("x".repeat(1_000_000))));
    let (first, _, others) = futures::future::select_all(responses).await;
    let full =
        r#"{"error":"the predictor of ns/m has too many bytes of requests waiting already"}"#;
    assert_eq!(first.unwrap(), (429, full.to_owned()));
    rig.deploy(&[echo()], |_| ());
    let others = futures::future::try_join_all(others).await.unwrap();
    assert!(others.iter().any(|(status, _)| *status == 200));

    rig.deploy(&[], |it| it.policy.wait = Duration::from_millis(10));
    let response = rig.dial(GET).await.read_through(END_OF_HEAD).await;
    assert!(
        response.starts_with("HTTP/1.1 503") && response.contains("retry-after"),
        "{response}"
    );
}

#[tokio::test]
async fn those_who_wait_learn_at_once_that_the_model_cannot_start_or_is_gone() {
    let rig = Rig::asleep();
    let response = rig.post("a");
    rig.until(1, 1).await;
    rig.deploy(&[], |it| {
        it.policy.with_no_pod = WithNoPod::Fail("cannot start: OOM".into())
    });
    let error = r#"{"error":"the predictor of ns/m cannot start: OOM"}"#;
    assert_eq!(response.await.unwrap(), (503, error.to_owned()));

    rig.deploy(&[], |_| ());
    let response = rig.post("a");
    rig.until(1, 1).await;
    rig.gateway.remove_service(&service("m", &[1]).id);
    assert_eq!(response.await.unwrap().0, 503);
}

#[tokio::test]
async fn only_the_operator_can_pause_a_component() {
    let rig = Rig::to(marked("doomed"));
    let pause = async |token: &str| {
        let request = Request::post(format!("{PAUSE_PATH}ns/m/predictor"));
        let request = request.header("authorization", format!("Bearer {token}"));
        send(rig.admin, request.body(Body::empty()).unwrap())
            .await
            .unwrap()
            .0
    };
    assert_eq!(pause("").await, 403);
    rig.gateway
        .set_operator_digest(Some(token_digest("secret")));
    assert_eq!(pause(&token_digest("secret")).await, 403);
    assert_eq!(rig.post("").await.unwrap().1, "doomed");
    assert_eq!(pause("secret").await, 409, "it has just had a request");

    eventually(async || pause("secret").await == 200).await;
    let response = rig.post("fresh");
    rig.until(1, 1).await;
    rig.deploy(&[], |_| ());
    rig.deploy(&[echo()], |_| ());
    assert_eq!(response.await.unwrap().1, "fresh");
}

#[tokio::test]
async fn health_checks_wake_nothing_and_a_model_that_it_lacks_is_not_ready() {
    let rig = Rig::start();
    rig.deploy(&[], |it| it.model = Some("m".to_owned()));
    for (path, status) in [
        ("/", 200),
        ("/health", 200),
        ("/metrics", 200),
        ("/v2/health/ready", 200),
        ("/v1/models/m", 200),
        ("/v2/models/m/versions/1/ready", 200),
        ("/v1/models/other", 404),
        ("/v2/models/other/ready", 404),
    ] {
        assert_eq!(rig.get(&format!("/ns/m{path}")).await.0, status, "{path}");
    }
    assert_eq!(rig.metric("requests_total", &[]).await, 0);
}

#[tokio::test]
async fn a_server_whose_models_are_unknown_is_asked_once() {
    let rig = Rig::asleep();
    let ready = |name| tokio::spawn(get(rig.address, name));
    let (has, lacks) = ("/ns/m/v2/models/a/ready", "/ns/m/v2/models/b/ready");
    let responses = [ready(has), ready(lacks)];
    rig.until(2, 2).await;
    let server = backend(async |it| {
        with_status(if it.uri().path().contains("/a/") {
            200
        } else {
            404
        })
    });
    rig.deploy(&[server], |_| ());
    let statuses = futures::future::try_join_all(responses).await.unwrap();
    assert_eq!([statuses[0].0, statuses[1].0], [200, 404]);

    rig.deploy(&[], |_| ());
    assert_eq!([rig.get(has).await.0, rig.get(lacks).await.0], [200, 404]);
    rig.deploy(&[], |it| it.model = Some("b".to_owned()));
    assert_eq!([rig.get(has).await.0, rig.get(lacks).await.0], [404, 200]);
}

#[tokio::test]
async fn a_starting_pod_gets_requests_once_it_has_loaded_without_waiting_for_the_kubelet() {
    static HAS_LOADED: AtomicBool = AtomicBool::new(false);
    let (rig, (socket, address)) = (Rig::start(), closed_port());
    let mut service = service("m", &[address.port()]);
    service.components[0].model = Some("m".to_owned());
    rig.gateway.put_service(&service);
    let state = PodState::Starting(
        [Probe::Connect {
            port: address.port(),
        }]
        .into(),
    );
    rig.gateway.put_pod(Pod {
        state,
        ..pod("ns", "m-0")
    });
    let response = rig.post("");
    rig.until(1, 1).await;

    let (asked, mut probes) = tokio::sync::mpsc::unbounded_channel();
    serve(socket.listen(64).unwrap(), move |_| {
        let _ = asked.send(());
        std::future::ready(with_status(if HAS_LOADED.load(Relaxed) {
            200
        } else {
            503
        }))
    });
    for _ in 0..3 {
        patiently(probes.recv()).await;
    }
    assert!(!response.is_finished(), "it listens, but has not loaded");
    HAS_LOADED.store(true, Relaxed);
    assert_eq!(response.await.unwrap().0, 200);
}

#[tokio::test]
async fn a_request_during_the_first_start_waits_while_health_checks_fail() {
    let rig = Rig::start();
    rig.deploy(&[], |it| it.policy.with_no_pod = WithNoPod::Wait);
    let response = rig.post("a");
    rig.until(1, 1).await;
    assert_eq!(rig.get("/ns/m/health").await.0, 503);
    rig.deploy(&[echo()], |_| ());
    assert_eq!(response.await.unwrap(), (200, "a".to_owned()));
}
