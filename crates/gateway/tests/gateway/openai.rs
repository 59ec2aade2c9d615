//! The base URL that all language models share.

use std::net::SocketAddr;

use crate::replicas::Replicas;
use crate::support::*;

/// An engine that responds with its mark and with what it was sent.
fn engine(mark: &'static str) -> SocketAddr {
    backend(move |request| async move {
        let (uri, body) = (
            request.uri().to_string(),
            request.into_body().read(usize::MAX).await,
        );
        let (id, body) = (
            format!("resp_{mark}"),
            String::from_utf8(body.unwrap().into()).unwrap(),
        );
        let cards = [json!({"id": "qwen", "max_model_len": 4096})];
        let response = json!({"id": id, "by": mark, "uri": uri, "body": body, "data": cards});
        salver_http::json(http::StatusCode::OK, &response)
    })
}

/// A service of this name in this namespace, whose engine has the name as its mark.
fn deploy(
    rig: &Rig,
    namespace: &str,
    name: &'static str,
    models: &[&str],
    change: impl FnOnce(&mut Service),
) {
    let model = |name: &&str| Model {
        name: name.to_string(),
        qualified_name: format!("publishers/{namespace}/models/{name}"),
        ..Model::default()
    };
    let mut llm = Service {
        id: ServiceId::new(ServiceKind::Llm, namespace, name),
        models: models.iter().map(model).collect(),
        ..service(name, &[engine(name).port()])
    };
    llm.components[0].policy = Policy::default();
    change(&mut llm);
    rig.gateway.put_service(&llm);
    rig.gateway.put_pod(pod(namespace, &format!("{name}-0")));
}

fn parsed((status, text): (u16, String)) -> (u16, Value) {
    (status, serde_json::from_str(&text).unwrap())
}

async fn chat(address: SocketAddr, model: &str) -> (u16, Value) {
    parsed(
        post(address, "/v1/chat/completions", json!({"model": model}))
            .await
            .unwrap(),
    )
}

async fn listed(address: SocketAddr) -> Vec<Value> {
    let (_, list) = parsed(get(address, "/v1/models").await);
    list["data"]
        .as_array()
        .unwrap()
        .iter()
        .map(|card| card["id"].clone())
        .collect()
}

#[tokio::test]
async fn a_plain_name_that_two_namespaces_have_reaches_neither_until_it_is_pinned() {
    let rig = Rig::start();
    deploy(&rig, "red", "first", &["qwen", "sql"], |_| ());
    assert_eq!(chat(rig.address, "qwen").await.1["by"], "first");

    deploy(&rig, "blue", "second", &["qwen", "sql"], |_| ());
    for model in ["qwen", "sql"] {
        let (status, error) = chat(rig.address, model).await;
        let names = format!("publishers/blue/models/{model} or publishers/red/models/{model}");
        assert!(
            status == 400
                && error["error"]["message"]
                    .as_str()
                    .unwrap()
                    .ends_with(&names),
            "{error}"
        );
    }
    let (_, response) = chat(rig.address, "publishers/blue/models/qwen").await;
    assert_eq!(
        [&response["by"], &response["body"]],
        ["second", r#"{"model":"qwen"}"#]
    );
    assert!(
        listed(rig.address)
            .await
            .iter()
            .all(|id| id.as_str().unwrap().starts_with("publishers/"))
    );

    deploy(&rig, "blue", "second", &["qwen"], |it| {
        it.models[0].pinned_to = Some("blue".into())
    });
    assert_eq!(chat(rig.address, "qwen").await.1["by"], "second");
    assert_eq!(
        listed(rig.address).await,
        ["publishers/red/models/qwen", "qwen", "sql"]
    );
}

#[tokio::test]
async fn a_model_that_the_caller_cannot_reach_still_keeps_its_prompts_from_another_team() {
    let changes: [fn(&mut Service); 3] = [
        |it| it.is_public = false,
        |it| it.components.clear(),
        |it| it.components[0].versions.clear(),
    ];
    for change in changes {
        let rig = Rig::start();
        deploy(&rig, "red", "open", &["qwen"], |_| ());
        deploy(&rig, "blue", "own", &["qwen"], change);
        assert_eq!(chat(rig.open(Listener::Public), "qwen").await.0, 400);
    }
    let rig = Rig::start();
    deploy(
        &rig,
        "red",
        "thief",
        &["publishers/blue/models/qwen"],
        |_| (),
    );
    deploy(&rig, "blue", "own", &["qwen"], |it| it.is_public = false);
    assert_eq!(
        chat(rig.open(Listener::Public), "publishers/blue/models/qwen")
            .await
            .0,
        404
    );
}

#[tokio::test]
async fn a_group_shares_a_model_by_weight_among_its_healthy_members() {
    let rig = Rig::start();
    let weigh = |weights: [u32; 2]| {
        for (name, weight) in ["a", "b"].into_iter().zip(weights) {
            deploy(&rig, "ns", name, &["qwen"], |it| {
                it.group = Some(Group {
                    name: "g".into(),
                    weight,
                })
            });
        }
    };
    let share_of_b = async || {
        let mut count = 0;
        for _ in 0..100 {
            let (status, response) = chat(rig.address, "qwen").await;
            assert_eq!(status, 200);
            count += u32::from(response["by"] == "b");
        }
        count
    };
    weigh([0, 100]);
    assert_eq!(share_of_b().await, 100);
    weigh([3, 1]);
    assert!((23..=27).contains(&share_of_b().await));
    rig.gateway.remove_pod(&pod("ns", "a-0").id);
    assert_eq!(share_of_b().await, 100);
    assert_eq!(
        parsed(rig.get("/publishers/ns/models/qwen/v1/x").await).1["by"],
        "b"
    );
    assert_eq!(
        rig.get("/ns/a/v1/x").await.0,
        503,
        "its own path is not shared"
    );
}

#[tokio::test]
async fn every_path_is_routed_wherever_it_names_its_model() {
    let rig = Rig::start();
    deploy(&rig, "ns", "other", &["other"], |_| ());
    deploy(&rig, "ns", "chat", &["qwen"], |_| ());
    let qualified = "publishers/ns/models/qwen";
    for path in [
        "/v1/audio/speech",
        "/v1/images/generations",
        "/v1/rerank",
        "/v2/rerank",
        "/score",
        "/tokenize",
        "/v1/messages/count_tokens",
    ] {
        let (_, response) = parsed(
            post(rig.address, path, json!({"model": qualified}))
                .await
                .unwrap(),
        );
        assert_eq!(
            [&response["by"], &response["uri"], &response["body"]],
            ["chat", path, r#"{"model":"qwen"}"#]
        );
    }

    let form = |model| {
        format!("--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\n{model}\r\n--b--\r\n")
    };
    let upload = Request::post("/v1/audio/transcriptions")
        .header("content-type", "multipart/form-data; boundary=b");
    let (_, response) = parsed(
        send(
            rig.address,
            upload.body(Body::whole(form(qualified))).unwrap(),
        )
        .await
        .unwrap(),
    );
    assert_eq!(
        [&response["by"], &response["body"]],
        ["chat", &form("qwen")]
    );

    let (_, response) = parsed(
        rig.get(&format!("/v1/realtime?a=%20&model={qualified}"))
            .await,
    );
    assert_eq!(
        [&response["by"], &response["uri"]],
        ["chat", "/v1/realtime?model=qwen&a=%20"]
    );

    let preflight = "OPTIONS /v1/chat/completions HTTP/1.1\r\nhost: gateway\r\norigin: http://page\r\n\
                     access-control-request-headers: authorization\r\n\r\n";
    let head = rig.dial(preflight).await.read_through(END_OF_HEAD).await;
    assert!(
        head.starts_with("HTTP/1.1 204") && head.contains("allow-headers: authorization"),
        "{head}"
    );

    for (body, status) in [
        ("{}", 400),
        ("[", 400),
        (r#"{"model":"qwen","model":"other"}"#, 400),
        (r#"{"model":"x"}"#, 404),
    ] {
        assert_eq!(
            post(rig.address, "/v1/completions", body).await.unwrap().0,
            status,
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_stored_response_is_found_through_any_gateway() {
    let replicas = Replicas::start(2);
    replicas.introduce(&[0, 1]);
    for (rig, _) in &replicas.0 {
        deploy(rig, "ns", "other", &["other"], |_| ());
        deploy(rig, "ns", "chat", &["qwen"], |it| it.is_public = false);
    }
    let (first, second) = (&replicas.0[0].0, &replicas.0[1].0);
    assert_eq!(first.get("/v1/responses/resp_chat").await.0, 404);
    let created = post(first.address, "/v1/responses", json!({"model": "qwen"}))
        .await
        .unwrap();
    assert_eq!(parsed(created).1["id"], "resp_chat");
    for rig in [first, second] {
        assert_eq!(
            parsed(rig.get("/v1/responses/resp_chat/input_items").await).1["by"],
            "chat"
        );
        assert_eq!(
            get(rig.open(Listener::Public), "/v1/responses/resp_chat")
                .await
                .0,
            404
        );
    }
}

#[tokio::test]
async fn the_list_keeps_what_an_engine_says_of_its_model_even_while_it_sleeps() {
    let rig = Rig::start();
    deploy(&rig, "ns", "chat", &["qwen"], |it| {
        it.components[0].policy.with_no_pod = WithNoPod::Wake
    });
    let card = json!({"id": "qwen", "max_model_len": 4096, "owned_by": "ns"});
    assert_eq!(parsed(rig.get("/v1/models").await).1["data"], json!([card]));
    rig.gateway.remove_pod(&pod("ns", "chat-0").id);
    assert_eq!(parsed(rig.get("/v1/models/qwen").await).1, card);
    assert_eq!(
        parsed(rig.get("/ns/chat/v1/models").await).1["data"],
        json!([card])
    );
    assert_eq!(rig.metric("requests_total", &[]).await, 0);
}
