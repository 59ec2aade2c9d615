//! The listener of `salver serve`.

use salver_gateway::LocalListener;
use salver_inference::Protocol;

use crate::http2::{connect, grpc};
use crate::support::*;

#[tokio::test]
async fn a_web_page_cannot_call_it() {
    let rig = Rig::to(marked("reached"));
    let allowed_hosts = vec!["app.example".to_owned()];
    let local = rig.open(Listener::Local(LocalListener {
        allowed_hosts,
        ..Default::default()
    }));
    let exposed = rig.open(Listener::Local(LocalListener {
        is_exposed: true,
        ..Default::default()
    }));
    for (address, host, origin, status) in [
        (local, "127.0.0.1:8080", None, 200),
        (local, "[::1]:8080", None, 200),
        (local, "m.localhost", Some("http://localhost:3000"), 200),
        (local, "localhost", Some("https://app.example"), 200),
        (local, "localhost", Some("https://page.example"), 403),
        (
            local,
            "localhost",
            Some("http://localhost.page.example"),
            403,
        ),
        (local, "localhost", Some("null"), 403),
        (local, "rebound.example:8080", None, 403),
        // From this machine, that may be a page. It can predict, as callers from outside can.
        (exposed, "workstation.example", None, 403),
        (
            exposed,
            "192.0.2.1:8080",
            Some("http://192.0.2.1:8080"),
            200,
        ),
        (
            exposed,
            "rebound.example",
            Some("http://rebound.example"),
            403,
        ),
    ] {
        let mut request = Request::post("/v2/repository/models/m/unload").header("host", host);
        if let Some(origin) = origin {
            request = request.header("origin", origin);
        }
        let response = send(address, request.body(Body::empty()).unwrap())
            .await
            .unwrap();
        assert_eq!(response.0, status, "{host} {origin:?}");
    }
}

#[tokio::test]
async fn a_path_that_both_may_have_goes_to_the_llm_that_it_names_or_else_to_the_server() {
    let rig = Rig::to(echo());
    let llm = Service {
        id: ServiceId::new(ServiceKind::Llm, "ns", "chat"),
        models: vec![Model {
            name: "qwen".into(),
            qualified_name: "publishers/ns/models/qwen".into(),
            ..Model::default()
        }],
        ..service("chat", &[marked("llm").port()])
    };
    rig.gateway.put_service(&llm);
    rig.gateway.put_pod(pod("ns", "chat-0"));
    let exposed = rig.open(Listener::Local(LocalListener {
        is_exposed: true,
        ..Default::default()
    }));
    for (body, response) in [
        (r#"{"model": "qwen"}"#, "llm"),
        (r#"{"model": "a"}"#, r#"{"model": "a"}"#),
        ("rows", "rows"),
    ] {
        let request = Request::post("/v1/rerank").header("host", "workstation.example");
        assert_eq!(
            send(exposed, request.body(Body::whole(body)).unwrap())
                .await
                .unwrap()
                .1,
            response
        );
    }
}

#[tokio::test]
async fn a_grpc_call_goes_to_the_model_that_it_names() {
    let rig = Rig::start();
    for name in ["a", "b"] {
        let server = backend(move |request| async move {
            let body = request.into_body().read(usize::MAX).await.unwrap();
            Response::new(Body::concat([name.into(), body]))
        });
        rig.gateway.put_service(&service(name, &[server.port()]));
        rig.gateway.put_pod(pod("ns", &format!("{name}-0")));
    }
    let mut client = connect(rig.open(Listener::Local(LocalListener::default()))).await;
    let url = "http://localhost/inference.GRPCInferenceService/ModelInfer";
    let response = client
        .send_request(grpc(url, &b"\0\0\0\0\x04\x0a\x01b!"[..]))
        .await
        .unwrap();
    assert_eq!(
        Body::from(response.into_body()).read(100).await.unwrap(),
        &b"b\0\0\0\0\x04\x0a\x01b!"[..]
    );
    let response = client
        .send_request(grpc(url, &b"\0\0\0\0\x03\x0a\x01c"[..]))
        .await
        .unwrap();
    assert_eq!(response.headers()["grpc-status"], "5");
}

#[tokio::test]
async fn a_request_that_was_translated_for_a_dead_pod_reaches_the_next_as_it_was_written() {
    let (_reserved, dead) = closed_port();
    let v1 = backend(async |request| {
        let path = request.uri().to_string().into();
        Response::new(Body::concat([
            path,
            request.into_body().read(100).await.unwrap(),
        ]))
    });
    let rig = Rig::start();
    rig.gateway
        .put_service(&service("m", &[dead.port(), v1.port()]));
    for (group, protocol) in [("m-0", Protocol::V2), ("m-1", Protocol::V1)] {
        let (model, signature) = (format!("own-{group}"), Default::default());
        let dialect = Some(Arc::new(Dialect {
            model,
            protocol,
            translates: false,
            signature,
        }));
        rig.gateway.put_pod(Pod {
            dialect,
            ..pod("ns", group)
        });
    }
    let local = rig.open(Listener::Local(LocalListener::default()));
    let (_, seen) = post(local, "/v1/models/m:predict?a", r#"{"instances": [1]}"#)
        .await
        .unwrap();
    assert_eq!(seen, r#"/v1/models/own-m-1:predict?a{"instances": [1]}"#);
}
