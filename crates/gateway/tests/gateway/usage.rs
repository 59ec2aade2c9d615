//! The tokens of each request, as the metrics have them.

use std::net::SocketAddr;

use futures::future::try_join_all;

use crate::replicas::Replicas;
use crate::support::*;

pub const CHAT: &str = "/v1/chat/completions";
pub const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

pub fn llm(engine: SocketAddr, models: &[&str]) -> Service {
    let model = |name: &&str| Model {
        name: name.to_string(),
        qualified_name: format!("publishers/ns/models/{name}"),
        ..Model::default()
    };
    Service {
        id: ServiceId::new(ServiceKind::Llm, "ns", "m"),
        models: models.iter().map(model).collect(),
        ..service("m", &[engine.port()])
    }
}

pub fn serving(service: &Service) -> Rig {
    let rig = Rig::start();
    rig.gateway.put_service(service);
    rig.gateway.put_pod(pod("ns", "m-0"));
    rig
}

fn events(events: &[Value]) -> String {
    let lines = events.iter().map(|event| format!("data: {event}\n\n"));
    lines.collect()
}

fn token(text: &str) -> Value {
    json!({"choices": [{"delta": {"content": text}}], "usage": null})
}

fn responding(text: String) -> Response<Body> {
    let content_type = match text.starts_with('{') {
        true => "application/json",
        false => "text/event-stream; charset=utf-8",
    };
    let response = Response::builder().header("content-type", content_type);
    response.body(Body::whole(text)).unwrap()
}

/// Streams as many tokens as it is asked for, and its usage only on request, as vLLM does.
pub fn engine() -> SocketAddr {
    backend(async |request| {
        assert!(!request.headers().contains_key("accept-encoding"));
        let body = request.into_body().read(usize::MAX).await.unwrap();
        let asked: Value = serde_json::from_slice(&body).unwrap();
        let count = asked["max_tokens"].as_u64().unwrap();
        let mut all = vec![token("a"); count as usize];
        if asked["stream_options"]["include_usage"] == true {
            let usage = json!({"prompt_tokens": 7, "completion_tokens": count});
            all.push(json!({"choices": [], "usage": usage}));
        }
        responding(events(&all) + "data: [DONE]\n\n")
    })
}

async fn stream(address: SocketAddr, path: &str, mut request: Value) -> String {
    request["stream"] = json!(true);
    let head = Request::post(path).header("accept-encoding", "gzip");
    let request = head.body(Body::whole(request.to_string())).unwrap();
    send(address, request).await.unwrap().1
}

/// Input, cached and output tokens, and how many requests had an estimate.
pub async fn tokens(rig: &Rig, label: &str) -> [u64; 4] {
    rig.until(0, 0).await;
    let of_type = async |kind: &str| {
        let kind = format!("gen_ai_token_type=\"{kind}\"");
        let labels = [label, &kind];
        rig.metric("gen_ai_client_token_usage_sum", &labels).await
    };
    [
        of_type("input").await,
        of_type("cached_input").await,
        of_type("output").await,
        rig.metric("estimated_usage", &[label]).await,
    ]
}

#[tokio::test]
async fn each_apis_usage_is_counted_and_its_response_is_unchanged() {
    let chat = json!({"prompt_tokens": 20, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 16}});
    let responses = json!({"input_tokens": 20, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 16}});
    let messages = |output: u32| json!({"input_tokens": 1, "cache_creation_input_tokens": 3, "cache_read_input_tokens": 16, "output_tokens": output});
    let forged = json!([{"type": "tool_use", "input": {"usage": {"input_tokens": 900}}}]);
    let vectors = vec![json!({"embedding": vec![0.25; 1000]}); 100];
    let generated = [20, 16, 5, 0];
    for (path, response, wanted) in [
        (CHAT, json!({"usage": chat}).to_string(), generated),
        (
            "/v1/responses",
            json!({"usage": responses}).to_string(),
            generated,
        ),
        (
            "/v1/responses",
            events(&[
                json!({"type": "response.created", "response": {"usage": null}}),
                json!({"type": "response.output_text.delta", "delta": "a"}),
                json!({"type": "response.completed", "response": {"usage": responses}}),
            ]),
            generated,
        ),
        (
            "/v1/messages",
            format!(r#"{{"usage":{},"content":{forged}}}"#, messages(5)),
            generated,
        ),
        (
            "/v1/messages",
            events(&[
                json!({"type": "message_start", "message": {"usage": messages(1)}}),
                json!({"type": "content_block_delta", "delta": {"text": "a"}}),
                json!({"type": "message_delta", "usage": {"output_tokens": 5}}),
            ]),
            generated,
        ),
        (
            "/v1/embeddings",
            json!({"data": vectors, "usage": {"prompt_tokens": 9}}).to_string(),
            [9, 0, 0, 0],
        ),
        (
            "/v1/rerank",
            json!({"usage": {"total_tokens": 9}}).to_string(),
            [9, 0, 0, 0],
        ),
        ("/tokenize", json!({"count": 9}).to_string(), [0; 4]),
        (
            "/v1/completions",
            json!({"choices": [{"text": "twelve bytes"}]}).to_string(),
            [2, 0, 3, 1],
        ),
    ] {
        let sent = response.clone();
        let engine = backend(move |_| std::future::ready(responding(sent.clone())));
        let rig = serving(&llm(engine, &["qwen"]));
        let request = json!({"model": "qwen", "prompt": "Say so"});
        let received = post(rig.address, path, request).await.unwrap();
        assert!(received == (200, response), "{path}");
        assert_eq!(tokens(&rig, "qwen").await, wanted, "{path}");
    }
}

#[tokio::test]
async fn a_stream_is_counted_whether_or_not_its_caller_gets_the_usage() {
    let rig = serving(&llm(engine(), &["qwen"]));
    let mut request = json!({"model": "qwen", "max_tokens": 3});
    assert_eq!(
        stream(rig.address, CHAT, request.clone()).await,
        events(&[token("a"), token("a"), token("a")]) + "data: [DONE]\n\n"
    );
    request["stream_options"] = json!({"include_usage": true});
    let with_usage = stream(rig.address, CHAT, request).await;
    assert!(with_usage.contains("prompt_tokens"), "{with_usage}");

    assert_eq!(tokens(&rig, r#"name="chat""#).await, [14, 0, 6, 0]);
    for time in ["to_first_token", "per_output_token"] {
        let name = format!("gen_ai_server_time_{time}_seconds_count");
        assert_eq!(rig.metric(&name, &[]).await, 2);
    }
}

#[tokio::test]
async fn an_inference_service_that_speaks_openais_api_is_counted() {
    let rig = Rig::to(engine());
    let request = json!({"model": "any", "max_tokens": 2});
    let received = stream(rig.address, "/ns/m/openai/v1/chat/completions", request).await;
    assert!(!received.contains("prompt_tokens"), "{received}");
    assert_eq!(tokens(&rig, r#"model="m""#).await, [7, 0, 2, 0]);
}

#[tokio::test]
async fn a_caller_that_hangs_up_is_counted_for_what_was_made() {
    let (listener, address) = listen();
    let rig = serving(&llm(address, &["qwen"]));
    let body = json!({"model": "qwen", "stream": true, "prompt": "word ".repeat(8)}).to_string();
    let length = body.len();
    let request = format!("POST {CHAT} HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{body}");

    let mut client = rig.dial(&request).await;
    let mut engine = Socket::accept(&listener).await;
    let role = json!({"choices": [{"delta": {"role": "assistant", "content": ""}}]});
    let made = events(&[role, token("one"), token("two"), token("three")]);
    engine.write(&format!("{STREAM_HEAD}{made}")).await;
    client.read_through("three").await;
    drop(client);
    assert_eq!(tokens(&rig, "qwen").await, [11, 0, 3, 1]);

    let before_any_response = rig.dial(&request).await;
    let mut engine = Socket::accept(&listener).await;
    engine.read_through(END_OF_HEAD).await;
    drop(before_any_response);
    assert_eq!(tokens(&rig, "qwen").await, [22, 0, 3, 2]);
}

#[tokio::test]
async fn a_request_that_no_engine_accepts_has_no_tokens() {
    let rig = serving(&llm(backend(async |_| with_status(400)), &["qwen"]));
    let request = json!({"model": "qwen", "prompt": "Say so"});
    assert_eq!(post(rig.address, CHAT, &request).await.unwrap().0, 400);

    rig.gateway.remove_pod(&pod("ns", "m-0").id);
    let waiting = post(rig.address, CHAT, &request);
    rig.until(1, 1).await;
    waiting.abort();
    assert_eq!(tokens(&rig, "qwen").await, [0; 4]);
}

#[tokio::test]
async fn only_a_services_own_models_have_series() {
    let (engine, odd) = (engine(), "a\"} 1\nforged\\");
    let rig = serving(&llm(engine, &["qwen", odd]));
    for model in ["publishers/ns/models/qwen", "invented", odd] {
        let request = json!({"model": model, "max_tokens": 1});
        stream(rig.address, &format!("/ns/m{CHAT}"), request).await;
    }
    assert_eq!(tokens(&rig, r#"model="qwen""#).await, [14, 0, 2, 0]);
    let label = r#"model="a\"} 1\nforged\\""#;
    assert_eq!(tokens(&rig, label).await, [7, 0, 1, 0]);

    rig.gateway.put_service(&llm(engine, &["qwen"]));
    assert_eq!(tokens(&rig, "").await, [14, 0, 2, 0]);
}

#[tokio::test]
async fn two_gateways_count_each_token_once() {
    let rigs = (0..2).map(|_| Rig::with(Budgets::default(), Server::default()));
    let (replicas, mut service) = (Replicas::of(rigs), llm(engine(), &["qwen"]));
    service.components[0].policy.concurrency = Some(50);
    for (rig, _) in &replicas.0 {
        rig.gateway.put_service(&service);
        rig.gateway.put_pod(pod("ns", "m-0"));
    }
    replicas.introduce(&[0, 1]);
    let ask = |count: usize| {
        let request = json!({"model": "qwen", "stream": true, "max_tokens": count});
        post(replicas.0[count % 2].0.address, CHAT, request)
    };
    let responses = try_join_all((0..200).map(ask)).await.unwrap();
    for (status, text) in responses {
        assert!(status == 200 && !text.contains("prompt_tokens"), "{text}");
    }
    for ((rig, _), output) in replicas.0.iter().zip([9_900, 10_000]) {
        assert_eq!(tokens(rig, "qwen").await, [700, 0, output, 0]);
    }
}
