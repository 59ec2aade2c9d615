//! A model with prefill pods, which read long prompts for its decode pods.

use std::sync::atomic::Ordering::SeqCst;

use crate::engines::*;
use crate::support::*;
use crate::usage::tokens;

const PARAMS: &str = "kv_transfer_params";

fn long(topic: usize) -> String {
    format!("topic {topic} ").repeat(2000)
}

fn with_prefill(service: &mut Service, port: u16) {
    let mut component = crate::support::service("p", &[port]).components.remove(0);
    (component.name, component.hosts) = (PREFILL.to_owned(), Vec::new());
    service.components.push(component);
}

fn split(decode: &[Arc<EnginePod>], prefill: &[Arc<EnginePod>]) -> Rig {
    let rig = Rig::start();
    deploy(&rig, "m", decode, |it| {
        with_prefill(it, prefill[0].address.port())
    });
    put_pods(&rig, "p", prefill);
    rig
}

/// The same, with one prefill pod that gives this response to everything.
fn split_with(decode: &[Arc<EnginePod>], status: u16, body: &'static str) -> Rig {
    let prefill = backend(move |_| async move { with_status(status).map(|_| Body::whole(body)) });
    let rig = Rig::start();
    deploy(&rig, "m", decode, |it| with_prefill(it, prefill.port()));
    rig.gateway.put_pod(pod("ns", "p-0"));
    rig
}

fn last(engine: &EnginePod) -> Value {
    engine.seen.lock().last().unwrap().0.clone()
}

/// The host from which the decode pod is told to fetch the prompt's cache.
async fn source(rig: &Rig, decode: &EnginePod, text: &str) -> Value {
    assert_eq!(chat(rig, text).await.engine(), 0);
    last(decode)[PARAMS]["remote_host"].take()
}

async fn active_prefills(rig: &Rig) -> u64 {
    (rig.metric("active_requests", &[r#"component="prefill""#])).await
}

#[tokio::test]
async fn a_prefill_pod_reads_what_the_decode_pod_lacks() {
    let (decode, prefill, rig) = (engines(1, 8), engines(2, 8), Rig::start());
    deploy(&rig, "m", &decode, |it| {
        with_prefill(it, prefill[0].address.port())
    });
    let source = async |text: &str| source(&rig, &decode[0], text).await;
    assert_eq!(source(&long(0)).await, Value::Null);

    put_pods(&rig, "p", &prefill);
    let host = source(&long(1)).await;
    let chosen = prefill
        .iter()
        .find(|it| host == it.address.ip().to_string())
        .unwrap();
    let mut sent = prompt(&long(1));
    (sent["stream_options"], sent[PARAMS]) = (json!({"include_usage": true}), chosen.transfer());
    assert_eq!(last(&decode[0]), sent);
    (sent["stream"], sent["stream_options"], sent["max_tokens"]) =
        (json!(false), Value::Null, json!(1));
    sent[PARAMS] = json!({"do_remote_decode": true, "do_remote_prefill": false});
    assert_eq!(last(chosen), sent);

    assert_eq!(source(&long(1)).await, Value::Null);
    assert_eq!(source("short").await, Value::Null);
    assert_eq!(source(&(long(1) + &long(2))).await, host);
    assert_eq!(prefill[0].count() + prefill[1].count(), 2);

    prefill.iter().for_each(|it| it.kill.cancel());
    eventually(async || TcpStream::connect(prefill[1].address).await.is_err()).await;
    for topic in 3..13 {
        assert_eq!(source(&long(topic)).await, Value::Null);
    }
    let failed = [r#"component="prefill""#, r#"code="502""#];
    let tried = rig.metric("requests_total", &failed).await;
    assert!(
        (1..10).contains(&tried),
        "dead pods were tried {tried} times"
    );
    rig.until(0, 0).await;
}

#[tokio::test]
async fn the_decode_pod_reads_the_prompt_whatever_the_prefill_pod_says() {
    let params = r#"{"kv_transfer_params": {"remote_host": "a"}}"#;
    let no_connector = r#"{"kv_transfer_params": null}"#;
    for (status, body) in [
        (400, params),
        (500, params),
        (503, ""),
        (200, "text"),
        (200, no_connector),
    ] {
        let decode = engines(1, 8);
        let rig = split_with(&decode, status, body);
        assert_eq!(chat(&rig, &long(0)).await.engine(), 0);
        assert_eq!(last(&decode[0]).get(PARAMS), None, "{status} {body}");
        rig.until(0, 0).await;
    }
}

#[tokio::test]
async fn a_prefill_pod_is_busy_only_until_it_responds_or_dies() {
    let (decode, prefill) = (engines(1, 8), engines(1, 8));
    let rig = split(&decode, &prefill);
    for (topic, dies) in [false, true].into_iter().enumerate() {
        let reply = ask(&rig, CHAT, prompt(&(long(topic) + PAUSE_EARLY)), &[]);
        eventually(async || prefill[0].count() > topic).await;
        assert_eq!((active_prefills(&rig).await, decode[0].count()), (1, topic));
        match dies {
            true => prefill[0].kill.cancel(),
            false => prefill[0].resume.add_permits(1),
        }
        eventually(async || decode[0].count() > topic).await;
        assert_eq!(active_prefills(&rig).await, 0);
        assert_eq!(last(&decode[0])[PARAMS].is_null(), dies);
        decode[0].resume.add_permits(1);
        assert_eq!(reply.await.unwrap().engine(), 0);
    }
}

#[tokio::test]
async fn a_second_decode_pod_or_a_fallback_gets_the_callers_own_request() {
    for has_fallback in [false, true] {
        let (decode, prefill) = (engines(2, 8), engines(1, 8));
        let rig = split(&decode[..1], &prefill);
        let spare = if has_fallback {
            engines(1, 8).remove(0)
        } else {
            decode[1].clone()
        };
        if has_fallback {
            deploy(&rig, "spare", std::slice::from_ref(&spare), |_| ());
            deploy(&rig, "m", &decode[..1], |it| {
                with_prefill(it, prefill[0].address.port());
                it.fallback = Some("spare".to_owned());
            });
        }
        decode[0].is_hung.store(true, SeqCst);
        let reply = ask(&rig, CHAT, prompt(&long(0)), &[]);
        eventually(async || decode[0].count() == 1).await;
        if !has_fallback {
            put_pods(&rig, "m", &decode);
        }
        decode[0].kill.cancel();
        assert_eq!(reply.await.unwrap().status, 200);
        let (mut first, second) = (last(&decode[0]), last(&spare));
        assert!(first.as_object_mut().unwrap().remove(PARAMS).is_some());
        first["model"] = json!(if has_fallback { "spare" } else { "m" });
        assert_eq!((second, prefill[0].count()), (first, 1));
    }
}

#[tokio::test]
async fn no_caller_can_name_a_host_to_an_engine() {
    let (decode, prefill) = (engines(1, 8), engines(1, 8));
    let rig = split(&decode, &prefill);
    let params = json!({"do_remote_prefill": true, "remote_host": "127.0.0.1"});
    let mut own = prompt(&long(0));
    own[PARAMS] = params.clone();
    let nested = json!({"sampling_params": {"extra_args": {PARAMS: params}}});
    let refuses_all = async || {
        for (path, body) in [
            (CHAT, own.to_string()),
            (
                "/ns/m/v1/chat/completions",
                own.to_string().replacen('{', r#"{"seed":NaN,"#, 1),
            ),
            ("/ns/m/invocations", own.to_string()),
            ("/ns/m/inference/v1/generate", nested.to_string()),
        ] {
            let (status, text) = post(rig.address, path, body).await.unwrap();
            assert!(
                status == 400 && text.contains("has prefill pods"),
                "{path}: {text}"
            );
        }
    };
    refuses_all().await;
    // As where the engines have a protocol that the gateway does not speak.
    deploy(&rig, "m", &decode, |it| {
        with_prefill(it, 0);
        it.components[1].versions.clear();
    });
    refuses_all().await;
    assert_eq!(decode[0].count() + prefill[0].count(), 0);

    let header = [("x-prefiller-host-port", "127.0.0.1:1")];
    for path in [CHAT, "/ns/m/invocations"] {
        let about_it = prompt(&(long(0) + &own.to_string()));
        assert_eq!(
            ask(&rig, path, about_it, &header).await.unwrap().engine(),
            0
        );
        assert_eq!(decode[0].seen.lock().pop().unwrap().1, None);
    }
    assert_eq!(prefill[0].count(), 0);
}

#[tokio::test]
async fn a_prompt_is_counted_once_and_is_cached_only_as_far_as_the_prefill_pod_had_it() {
    let decode = backend(async |request| {
        let asked = request.into_body().read(usize::MAX).await.unwrap();
        let is_stream =
            serde_json::from_slice::<Value>(&asked).is_ok_and(|it| it["stream"] == true);
        let details = json!({"cached_tokens": 3999});
        let usage = json!({"prompt_tokens": 4000, "completion_tokens": 5, "prompt_tokens_details": details});
        let json = json!({"choices": [], "usage": usage});
        let (kind, text) = match is_stream {
            true => ("text/event-stream", format!("data: {json}\n\n")),
            false => ("application/json", json.to_string()),
        };
        let response = Response::builder().header("content-type", kind);
        response.body(Body::whole(text)).unwrap()
    });
    let (prefill, rig) = (engines(1, 8), Rig::start());
    let mut service = language_model("m", &prefill);
    service.components[0].versions[0].ports = vec![decode.port()];
    with_prefill(&mut service, prefill[0].address.port());
    rig.gateway.put_service(&service);
    rig.gateway.put_pod(pod("ns", "m-0"));
    put_pods(&rig, "p", &prefill);

    for (topic, is_stream) in [false, true].into_iter().enumerate() {
        let mut body = prompt(&long(topic));
        body["stream"] = json!(is_stream);
        body["stream_options"] = json!(is_stream.then_some(json!({"include_usage": true})));
        let text = ask(&rig, CHAT, body, &[]).await.unwrap().text.unwrap();
        assert!(
            text.contains(&format!(r#""cached_tokens":{PREFILL_CACHED}}}"#)),
            "{text}"
        );
    }
    rig.until(0, 0).await;
    assert_eq!(
        tokens(&rig, r#"model="m""#).await,
        [8000, 2 * PREFILL_CACHED, 10, 0]
    );
}

#[tokio::test]
async fn a_caller_that_leaves_during_prefill_pays_for_its_prompt() {
    let (decode, prefill) = (engines(1, 8), engines(1, 8));
    let rig = split(&decode, &prefill);
    let reply = ask(&rig, CHAT, prompt(&(long(0) + PAUSE_EARLY)), &[]);
    eventually(async || prefill[0].count() == 1).await;
    reply.abort();
    rig.until(0, 0).await;
    eventually(async || tokens(&rig, r#"model="m""#).await[0] > 3000).await;
    assert_eq!(decode[0].count(), 0);
}
