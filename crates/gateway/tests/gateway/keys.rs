//! A key's limits and usage, at one gateway and across several.

use std::net::SocketAddr;

use futures::future::try_join_all;
use salver_gateway::ledger::{Counts, Ledger};
use salver_gateway::report::{USAGE_PATH, token_digest};

use crate::auth::{key, protected, request};
use crate::replicas::Replicas;
use crate::support::*;
use crate::usage::{CHAT, STREAM_HEAD, engine, llm, serving};

fn limited(limits: Limits) -> ApiKey {
    ApiKey {
        limits,
        ..key("ns/k")
    }
}

fn with_budget(tokens: u64) -> ApiKey {
    limited(Limits {
        budget: Some((tokens, Period::Month)),
        ..Limits::default()
    })
}

/// It costs 7 tokens more than its output.
fn chat(output: u64) -> Request<Body> {
    let body = json!({"model": "qwen", "stream": true, "max_tokens": output});
    request("slv_ns/k", CHAT, body)
}

fn replicas(key: &ApiKey, stored: &Ledger) -> Replicas {
    let all = Replicas::of((0..2).map(|_| Rig::with(Budgets::default(), Server::default())));
    let service = protected(llm(engine(), &["qwen"]));
    for (rig, _) in &all.0 {
        rig.gateway.put_service(&service);
        rig.gateway.put_pod(pod("ns", "m-0"));
        rig.gateway.put_key(key.clone(), stored.clone());
    }
    all.introduce(&[0, 1]);
    all
}

/// What the operator would store of one gateway's report.
async fn stored(rig: &Rig) -> Ledger {
    rig.gateway
        .set_operator_digest(Some(token_digest("operator")));
    assert_eq!(get(rig.admin, USAGE_PATH).await.0, 403);
    let asking = Request::get(USAGE_PATH).header("authorization", "Bearer operator");
    let report = send(rig.admin, asking.body(Body::empty()).unwrap())
        .await
        .unwrap()
        .1;
    let report: Value = serde_json::from_str(&report).unwrap();
    serde_json::from_value(report[0]["ledger"].clone()).unwrap_or_default()
}

fn total(ledger: &Ledger) -> Counts {
    let mut sum = Counts::default();
    ledger.rows().iter().for_each(|row| sum += row.counts);
    sum
}

async fn head_of(address: SocketAddr, request: Request<Body>) -> http::response::Parts {
    Upstream::at(address)
        .send(request)
        .await
        .unwrap()
        .into_parts()
        .0
}

#[tokio::test]
async fn a_budget_lets_a_stream_finish_and_outlasts_every_gateway() {
    let first = replicas(&with_budget(100), &Ledger::default());
    let rig = &first.0[0].0;
    let (status, text) = send(rig.address, chat(500)).await.unwrap();
    assert_eq!((status, text.matches("delta").count()), (200, 500));
    rig.until(0, 0).await;
    rig.gateway.share_usage().await;
    assert_eq!(
        rig.metric("key_tokens", &["key=\"k\"", "qwen", "output"])
            .await,
        500
    );

    // The other one reports it too, in case the first is killed.
    let ledger = stored(&first.0[1].0).await;
    assert_eq!(total(&ledger).tokens(), 507);
    let later = replicas(&with_budget(100), &ledger);
    for (rig, _) in first.0.iter().chain(&later.0) {
        let head = head_of(rig.address, chat(1)).await;
        assert_eq!(
            (head.status.as_u16(), &head.headers["x-should-retry"]),
            (429, &"false".parse().unwrap())
        );
        assert!(head.headers.contains_key("retry-after"));
    }
    rig.gateway.put_key(with_budget(1000), ledger);
    assert!(rig.gateway.unstored_usage().is_empty());
    assert_eq!(send(rig.address, chat(1)).await.unwrap().0, 200);
}

#[tokio::test]
async fn two_gateways_admit_one_limit_of_requests_between_them() {
    let limits = Limits {
        requests_per_minute: Some(60),
        ..Limits::default()
    };
    let (all, began) = (
        replicas(&limited(limits), &Ledger::default()),
        std::time::Instant::now(),
    );
    let burst = (0..200).map(|index| send(all.0[index % 2].0.address, chat(1)));
    let responses = try_join_all(burst).await.unwrap();
    let admitted = responses.iter().filter(|it| it.0 == 200).count() as u64;
    // One may slip in beside the last, and the window moves on by one each second.
    assert!(
        (60..=62 + began.elapsed().as_secs()).contains(&admitted),
        "{admitted}"
    );
    let mut denied = responses.iter().filter(|it| it.0 != 200);
    assert!(denied.all(|it| it.0 == 429 && it.1.contains("60 requests a minute")));
}

#[tokio::test]
async fn two_gateways_overshoot_a_budget_by_no_more_than_is_under_way() {
    const BUDGET: u64 = 20_000;
    for clients in [1, 200] {
        let all = replicas(&with_budget(BUDGET), &Ledger::default());
        let addresses = [0, 1].map(|index| all.0[index].0.address);
        let client = |first: u64| {
            tokio::spawn(async move {
                for count in 0.. {
                    let address = addresses[(first + count) as usize % 2];
                    if send(address, chat(43)).await.unwrap().0 != 200 {
                        return count;
                    }
                }
                unreachable!()
            })
        };
        let served: u64 = try_join_all((0..clients).map(client))
            .await
            .unwrap()
            .iter()
            .sum();
        // A client may have its last byte a moment before its tokens are counted.
        assert!(
            (BUDGET..=BUDGET + (clients + 1) * 50).contains(&(served * 50)),
            "{served}"
        );
        let wanted = Counts {
            requests: served,
            input: served * 7,
            cached: 0,
            output: served * 43,
        };
        for (rig, _) in &all.0 {
            eventually(async || total(&stored(rig).await) == wanted).await;
        }
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_pays_however_it_spells_the_path() {
    for path in [
        "/v1/chat/completions",
        "/v1/chat/%63ompletions",
        "/invocations",
    ] {
        let (listener, address) = listen();
        let rig = serving(&protected(llm(address, &["qwen"])));
        rig.gateway.put_key(key("ns/k"), Ledger::default());
        let body = json!({"prompt": "word ".repeat(80), "stream": true}).to_string();
        let head = format!(
            "POST /ns/m{path} HTTP/1.1\r\nx-api-key: slv_ns/k\r\ncontent-length: {}",
            body.len()
        );
        let mut client = rig.dial(&format!("{head}{END_OF_HEAD}{body}")).await;
        let mut server = Socket::accept(&listener).await;
        server.write(STREAM_HEAD).await;
        for text in ["one", "two", "end"] {
            server
                .write(&format!(
                    "data: {}\n\n",
                    json!({"choices": [{"text": text}]})
                ))
                .await;
        }
        client.read_through("end").await;
        drop(client);
        eventually(async || total(&stored(&rig).await).output == 3).await;
        assert!(
            (100..110).contains(&total(&stored(&rig).await).input),
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_key_with_a_budget_gets_no_way_that_goes_uncounted() {
    let rig = serving(&protected(llm(marked("reached"), &["qwen"])));
    let long = json!({"stream": true, "stream_options": {"a": " ".repeat(5000)}}).to_string();
    for (start, body, is_countable) in [
        ("POST /ns/m/v1/completions", r#"{"stream": null}"#, true),
        ("POST /ns/m/rerank", "{}", true),
        ("GET /ns/m/health", "", true),
        ("POST /ns/m/v1/completions", r#"{"stream": 1}"#, false),
        (
            "POST /ns/m/v1/completions",
            r#"{"stream": false, "stream": true}"#,
            false,
        ),
        ("POST /ns/m/v1/completions", &long, false),
        ("POST /ns/m/v1/responses", r#"{"background": true}"#, false),
        ("PUT /ns/m/generate", "{}", false),
        ("GET /ns/m/v1/realtime", "", false),
    ] {
        for (key, is_admitted) in [(with_budget(1000), is_countable), (key("ns/k"), true)] {
            rig.gateway.put_key(key, Ledger::default());
            let upgrade = if start.ends_with("realtime") {
                "upgrade: websocket"
            } else {
                "a: b"
            };
            let head = format!(
                "{start} HTTP/1.1\r\nx-api-key: slv_ns/k\r\n{upgrade}\r\ncontent-length: {}",
                body.len()
            );
            let mut client = rig.dial(&format!("{head}{END_OF_HEAD}{body}")).await;
            let wanted = if is_admitted { "200" } else { "403" };
            assert_eq!(
                &client.read_through(END_OF_HEAD).await[9..12],
                wanted,
                "{start} {body:.40}"
            );
        }
    }
}

#[tokio::test]
async fn a_client_that_leaves_before_a_whole_response_pays_at_the_models_pace() {
    // The first response shows a model that makes a token in a moment. The second never comes.
    let engine = backend(async |request| {
        if request.uri().query().is_some() {
            std::future::pending::<()>().await;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
        Response::new(Body::whole(
            json!({"usage": {"prompt_tokens": 1, "completion_tokens": 1000}}).to_string(),
        ))
    });
    let rig = serving(&protected(llm(engine, &["qwen"])));
    rig.gateway.put_key(key("ns/k"), Ledger::default());
    let (began, body) = (
        std::time::Instant::now(),
        json!({"model": "qwen", "max_tokens": 20}),
    );
    send(rig.address, request("slv_ns/k", CHAT, body.clone()))
        .await
        .unwrap();
    rig.until(0, 0).await;
    let (as_long, leaving) = (
        began.elapsed(),
        send(
            rig.address,
            request("slv_ns/k", &format!("{CHAT}?stall"), body),
        ),
    );
    rig.until(1, 0).await;
    tokio::time::sleep(as_long).await;
    leaving.abort();
    eventually(async || total(&stored(&rig).await).output == 1020).await;
}

#[tokio::test]
async fn a_gateway_that_comes_later_learns_what_is_not_stored() {
    let all = replicas(&with_budget(100), &Ledger::default());
    let [(old, _), (new, _)] = &all.0[..] else {
        unreachable!()
    };
    old.gateway.set_replicas(&[]);
    send(old.address, chat(500)).await.unwrap();
    old.until(0, 0).await;
    old.gateway.share_usage().await;
    assert_eq!(total(&stored(new).await).output, 0);
    all.introduce(&[0, 1]);
    eventually(async || total(&stored(new).await).output == 500).await;
}
