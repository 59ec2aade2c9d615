//! The router on a real port, with real steps. tests/parity/router has all that can be compared
//! with KServe's.

mod support;

use std::sync::Arc;

use salver_api::graph::MAX_DEPTH;
use salver_router::Options;
use serde_json::{Value, json};
use support::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};

#[tokio::test]
async fn a_splitter_uses_each_step_that_has_a_weight() {
    let step = echo().await;
    let share =
        |path, weight| json!({"serviceUrl": format!("http://{step}/{path}"), "weight": weight});
    let router = Running::start(root(
        "Splitter",
        [share("a", 50), share("never", 0), share("b", 50)],
    ))
    .await;
    let mut seen = std::collections::BTreeSet::new();
    for _ in 0..64 {
        seen.insert(router.post("{}").await.1["path"].to_string());
    }
    assert_eq!(Vec::from_iter(seen), [r#""/a""#, r#""/b""#]);
}

#[tokio::test]
async fn the_deepest_graph_that_is_allowed_runs() {
    let name = |depth| {
        if depth == 0 {
            "root".to_owned()
        } else {
            format!("n{depth}")
        }
    };
    let last = json!({"serviceUrl": format!("http://{}/end", echo().await)});
    let node = |depth| {
        let step = if depth + 1 == MAX_DEPTH {
            last.clone()
        } else {
            json!({"nodeName": name(depth + 1)})
        };
        (
            name(depth),
            json!({"routerType": if depth % 2 == 0 { "Sequence" } else { "Ensemble" }, "steps": [step]}),
        )
    };
    let router = Running::start(json!({"nodes": Value::from_iter((0..MAX_DEPTH).map(node))})).await;
    let (_, response) = router.post("{}").await;
    assert_eq!(
        response.pointer(&("/0".repeat(MAX_DEPTH / 2) + "/path")),
        Some(&json!("/end"))
    );
}

#[tokio::test]
async fn a_failure_names_its_step_and_its_cause() {
    let elsewhere = echo().await;
    let moved =
        serve(move || async move { with_header(307, "location", &format!("http://{elsewhere}/")) })
            .await;
    let huge = raw("HTTP/1.1 200 OK\r\ncontent-length: 268435457\r\n\r\n").await;
    let cut = raw("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{}").await;
    for (url, cause) in [
        (format!("http://{moved}"), "redirects to another server"),
        (format!("http://{huge}"), "over the limit of 256 MiB"),
        (
            format!("http://{cut}"),
            "cannot read the response: it broke off",
        ),
        (
            "ftp://me:hunter2@127.0.0.1".to_owned(),
            "neither http:// nor https://",
        ),
        (
            "http://me:hunter2@127.0.0.1:port".to_owned(),
            "invalid port number",
        ),
        (String::new(), "it has no serviceUrl"),
    ] {
        let router = Running::start(root(
            "Sequence",
            [json!({"name": "first", "serviceUrl": url})],
        ))
        .await;
        let (status, response) = router.post("{}").await;
        let said = response["cause"].as_str().unwrap();
        assert_eq!(status, 500);
        assert!(
            said.starts_with(r#"step "first" of node "root""#) && said.contains(cause),
            "{said}"
        );
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
async fn a_request_that_is_too_large_or_too_slow_is_refused() {
    let mut spec = root("Ensemble", []);
    spec["routerTimeouts"] = json!({"serverRead": 1, "serverWrite": i64::MAX});
    let router = Running::start(spec).await;
    for (length, status, cause) in [
        (268435457, "413", "256 MiB"),
        (9, "408", "routerTimeouts.serverRead"),
    ] {
        let (mut client, mut said) = (
            TcpStream::connect(router.address).await.unwrap(),
            String::new(),
        );
        let head =
            format!("POST / HTTP/1.1\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{{");
        client.write_all(head.as_bytes()).await.unwrap();
        client.read_to_string(&mut said).await.unwrap();
        assert!(
            said.starts_with(&format!("HTTP/1.1 {status}")) && said.contains(cause),
            "{said}"
        );
    }
}

#[tokio::test]
async fn a_caller_that_leaves_ends_the_calls_of_its_steps() {
    let step = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", step.local_addr().unwrap());
    let mut spec = root("Ensemble", [json!({"serviceUrl": url})]);
    spec["routerTimeouts"] = json!({"serverWrite": 0});
    let router = Running::start(spec).await;
    let mut caller = TcpStream::connect(router.address).await.unwrap();
    caller
        .write_all(b"POST / HTTP/1.1\r\ncontent-length: 2\r\n\r\n{}")
        .await
        .unwrap();
    let (mut call, _) = step.accept().await.unwrap();
    assert_eq!(call.read_u8().await.unwrap(), b'P');
    drop(caller);
    patiently(call.read_to_end(&mut Vec::new()))
        .await
        .expect("the router closes the connection");
}

#[tokio::test]
async fn a_request_under_way_is_finished_after_a_stop() {
    let ((called, mut calls), release) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(0)));
    let gate = Arc::clone(&release);
    let slow = serve(move || {
        let (_, gate) = (called.send(()), Arc::clone(&gate));
        async move {
            gate.acquire()
                .await
                .map(|_| with_header(200, "content-type", "text/plain"))
                .unwrap()
        }
    });
    let steps =
        [slow.await, echo().await].map(|step| json!({"serviceUrl": format!("http://{step}/next")}));
    let router = Running::start(root("Sequence", steps)).await;
    let stopping = async {
        calls.recv().await;
        router.stop.cancel();
        while TcpStream::connect(router.address).await.is_ok() {}
        release.add_permits(1);
    };
    let ((status, response), ()) =
        patiently(async { tokio::join!(router.post("{}"), stopping) }).await;
    assert_eq!((status, &response["path"]), (200, &json!("/next")));
    patiently(router.task).await.unwrap();
}

#[tokio::test]
async fn behind_a_sidecar_https_is_left_to_it() {
    let spec = root(
        "Sequence",
        [json!({"serviceUrl": format!("https://{}/plain", echo().await)})],
    );
    for (admin_status, wanted) in [(200, 200), (404, 500)] {
        let sidecar =
            Some(serve(move || async move { with_header(admin_status, "server", "envoy") }).await);
        let router = Running::with(
            spec.clone(),
            Options {
                sidecar,
                ..Options::default()
            },
        )
        .await;
        assert_eq!(router.post("{}").await.0, wanted);
    }
}

#[tokio::test]
async fn a_sequence_that_stops_after_a_failure_has_its_status() {
    let next = json!({"serviceUrl": fixed(200, "{}").await, "condition": "predictions"});
    for (status, body) in [(503, r#"{"error": "down"}"#), (429, r#""later""#)] {
        let router = Running::start(root(
            "Sequence",
            [
                json!({"serviceUrl": fixed(status, body).await}),
                next.clone(),
            ],
        ));
        assert_eq!(
            router.await.post("{}").await,
            (status, serde_json::from_str(body).unwrap())
        );
    }

    let fallback = json!({"serviceUrl": fixed(200, "[]").await, "condition": "error"});
    let steps = [
        json!({"serviceUrl": fixed(503, r#"{"error": "down"}"#).await}),
        fallback,
    ];
    assert_eq!(
        Running::start(root("Sequence", steps))
            .await
            .post("{}")
            .await,
        (200, json!([]))
    );
}

#[tokio::test]
async fn an_ensemble_whose_steps_all_fail_has_the_first_ones_status() {
    let mut steps = Vec::new();
    for (status, body) in [
        (422, r#"{"error": "bad"}"#),
        (503, "no healthy upstream\n"),
        (200, "{}"),
    ] {
        steps.push(json!({"serviceUrl": fixed(status, body).await}));
    }
    let [bad, down, good] = steps.try_into().unwrap();
    let errors = json!({"0": {"error": "bad"}, "1": {"error": "no healthy upstream"}});
    assert_eq!(
        Running::start(root("Ensemble", [bad.clone(), down.clone()]))
            .await
            .post("{}")
            .await,
        (422, errors)
    );
    assert_eq!(
        Running::start(root("Ensemble", [down, bad.clone()]))
            .await
            .post("{}")
            .await
            .0,
        503
    );
    assert_eq!(
        Running::start(root("Ensemble", [bad, good]))
            .await
            .post("{}")
            .await
            .0,
        200
    );
}

#[tokio::test]
async fn steps_of_both_protocols_response_in_the_requests_own() {
    const V1: &str = r#"{"instances": [[1, 2]]}"#;
    const V2: &str = r#"{"id": "7", "inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}]}"#;
    let server = sums().await;
    let step =
        |path, weight| json!({"serviceUrl": format!("http://{server}/{path}"), "weight": weight});
    let (old, new) = (
        step("v1/models/m:predict", 0),
        step("v2/models/m/infer", 100),
    );
    let mut spec = root("Ensemble", [old.clone(), json!({"nodeName": "inner"})]);
    spec["nodes"]["inner"] = json!({"routerType": "Sequence", "steps": [new]});
    let (router, three) = (Running::start(spec).await, json!({"predictions": [3]}));

    assert_eq!(
        router.post(V1).await,
        (200, json!({"0": three, "1": three}))
    );
    let (status, both) = router.post(V2).await;
    assert_eq!((status, &both["0"]["id"]), (200, &json!("7")));
    assert_eq!(
        [
            &both["0"]["outputs"][0]["data"],
            &both["1"]["outputs"][0]["data"]
        ],
        [&json!([3]); 2]
    );
    assert_eq!(router.post("{}").await.0, 422);

    assert_eq!(
        Running::start(root("Splitter", [old.clone(), new.clone()]))
            .await
            .post(V1)
            .await,
        (200, three)
    );
    // A Sequence's steps each get a body that its author chose.
    assert_eq!(
        Running::start(root("Sequence", [old, new]))
            .await
            .post(V1)
            .await
            .0,
        422
    );
}
