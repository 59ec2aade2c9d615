//! The access log, and traces.

use salver_gateway::ledger::Ledger;
use tokio::sync::mpsc::unbounded_channel;

use crate::auth::{key, protected, request};
use crate::support::*;
use crate::usage::{CHAT, engine, llm, serving};

fn private_request(secret: &str) -> Request<Body> {
    let body = json!({"model": "qwen", "stream": true, "max_tokens": 3, "prompt": "private"});
    request(secret, &format!("{CHAT}?private"), body)
}

#[tokio::test]
async fn the_log_says_who_used_what_and_holds_no_prompt_or_secret() {
    let rig = serving(&protected(llm(engine(), &["qwen"])));
    let (writer, mut lines) = unbounded_channel();
    rig.gateway
        .set_log_writer(move |line| writer.send(line.to_owned()).unwrap());
    rig.gateway.put_key(key("ns/k"), Ledger::default());
    send(rig.address, private_request("before")).await.unwrap();
    rig.gateway.configure(Settings {
        has_access_log: true,
        ..Settings::default()
    });
    for (secret, wanted) in [
        ("slv_ns/k", json!([200, "key:ns/k", "m", "qwen", 7, 3])),
        ("slv_wrong", json!([401, null, "m", null, null, null])),
    ] {
        send(rig.address, private_request(secret)).await.unwrap();
        let line = patiently(lines.recv()).await.unwrap();
        assert!(
            !line.contains("private") && !line.contains("slv_"),
            "{line}"
        );
        let line: Value = serde_json::from_str(&line).unwrap();
        let fields = [
            "status",
            "caller",
            "service",
            "model",
            "input_tokens",
            "output_tokens",
        ];
        assert_eq!(json!(fields.map(|it| &line[it])), wanted);
    }
}

#[tokio::test]
async fn a_trace_shows_the_wake_and_the_model_under_its_callers_span() {
    let (sender, mut exports) = unbounded_channel();
    let collector = backend(move |request| {
        let sender = sender.clone();
        async move {
            sender
                .send(request.into_body().read(usize::MAX).await.unwrap())
                .unwrap();
            Response::default()
        }
    });
    let model = backend(async |request| {
        Response::new(Body::whole(
            request.headers()["traceparent"].as_bytes().to_vec(),
        ))
    });
    let rig = Rig::start();
    rig.gateway.put_service(&llm(model, &["qwen"]));
    let url = format!("http://{collector}/v1/traces");
    rig.gateway.configure(Settings {
        tracing: Some(Tracing { url, percent: 0 }),
        ..Settings::default()
    });
    let (trace, parent, mut asking) = ("a".repeat(32), "b".repeat(16), private_request("private"));
    let header = format!("00-{trace}-{parent}-01");
    asking
        .headers_mut()
        .insert("traceparent", header.parse().unwrap());
    let response = send(rig.address, asking);
    rig.until(1, 1).await;
    tokio::time::sleep(Duration::from_millis(2)).await;
    rig.gateway.put_pod(pod("ns", "m-0"));
    let passed_on = response.await.unwrap().1;

    let export = String::from_utf8(patiently(exports.recv()).await.unwrap().into()).unwrap();
    assert!(!export.contains("private"), "{export}");
    let export: Value = serde_json::from_str(&export).unwrap();
    let spans = export["resourceSpans"][0]["scopeSpans"][0]["spans"]
        .as_array()
        .unwrap();
    let whole = &spans[0]["spanId"];
    assert_eq!(
        Value::from_iter(spans.iter().map(|it| json!([
            it["name"],
            it["traceId"],
            it["parentSpanId"]
        ]))),
        json!([
            ["POST ns/m", trace, parent],
            ["wake", trace, whole],
            ["chat qwen", trace, whole]
        ])
    );
    assert_eq!(
        passed_on,
        format!("00-{trace}-{}-01", spans[2]["spanId"].as_str().unwrap())
    );
}
