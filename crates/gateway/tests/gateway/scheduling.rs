//! Which pod gets a prompt, and when.

use std::sync::atomic::Ordering::SeqCst;

use futures::future::try_join_all;
use http_body_util::BodyExt;
use salver_gateway::report::{LOAD_PATH, Report};

use crate::auth::key;
use crate::engines::*;
use crate::replicas::Replicas;
use crate::support::*;

fn long(topic: usize) -> String {
    format!("topic {topic} ").repeat(2000)
}

fn replicas(count: usize, engines: &[Arc<EnginePod>], change: fn(&mut Service)) -> Replicas {
    let replicas = Replicas::start(count);
    for (rig, _) in &replicas.0 {
        deploy(rig, "m", engines, change);
    }
    replicas
}

/// Until so many requests are at the engine or wait at its owner, which some must. Returns how many the
/// engine has got.
async fn until_settled(owner: &Rig, engine: &EnginePod, count: usize) -> usize {
    let waiting = async || owner.metric("waiting_requests", &[]).await as usize;
    eventually(async || waiting().await + engine.count() == count).await;
    assert!(engine.count() < count);
    engine.count()
}

#[tokio::test]
async fn a_conversation_stays_on_its_pod_through_any_gateway_and_a_new_owner() {
    let engines = engines(4, 8);
    let replicas = replicas(3, &engines, |it| it.explains_picks = true);
    replicas.introduce(&[0]);
    let rig = |turn: usize| &replicas.0[turn % 3].0;
    let mut homes = Vec::new();
    for topic in 0..8 {
        homes.push(chat(rig(topic), &long(topic)).await.engine());
    }
    assert!((0..4).all(|engine| homes.contains(&engine)), "{homes:?}");
    for turn in 1..5 {
        if turn == 4 {
            replicas.introduce(&[1]);
        }
        for (topic, home) in homes.iter().enumerate() {
            let reply = chat(rig(topic + turn), &(long(topic) + &"more ".repeat(turn))).await;
            let reason = reply.header("x-salver-pick");
            let is_known = reason.starts_with(&format!("pod=\"m-pod-{home}\", cached=39"));
            assert!(reply.engine() == *home && is_known, "{reason}");
        }
    }
    let mut salted = prompt(&long(0));
    salted["cache_salt"] = json!("mine");
    let reply = ask(rig(0), CHAT, salted, &[]).await.unwrap();
    assert!(reply.header("x-salver-pick").contains(", cached=0,"));

    deploy(rig(0), "m", &engines, |_| ());
    assert_eq!(chat(rig(0), &long(0)).await.header("x-salver-pick"), "");
}

#[tokio::test]
async fn overload_waits_at_the_gateway_by_priority_and_then_fairly_between_keys() {
    let engines = engines(1, 2);
    let (engine, replicas) = (&engines[0], replicas(2, &engines, |_| ()));
    replicas.introduce(&[0]);
    let (owner, other) = (&replicas.0[0].0, &replicas.0[1].0);
    for (name, priority) in [
        ("ns/flood", 0),
        ("ns/calm", 0),
        ("ns/urgent", 1),
        ("ns/batch", -1),
    ] {
        for rig in [owner, other] {
            (rig.gateway).put_key(
                ApiKey {
                    priority,
                    ..key(name)
                },
                Default::default(),
            );
        }
    }
    let send = |rig, name: &str| {
        let secret = format!("slv_ns/{name}");
        ask(
            rig,
            CHAT,
            prompt(&format!("{name} {PAUSE_LATE}")),
            &[("x-api-key", &secret)],
        )
    };
    let mut all = Vec::from_iter((0..30).map(|_| send(owner, "flood")));
    let sent = until_settled(owner, engine, 30).await;
    all.extend(["batch", "calm", "urgent", "calm"].map(|name| send(other, name)));
    assert_eq!(until_settled(owner, engine, 34).await, sent);

    // Each pod runs two, so the work would fill one for every two requests.
    let request = Request::get(LOAD_PATH).body(Body::empty()).unwrap();
    let mut reports = Upstream::at(owner.admin)
        .send(request)
        .await
        .unwrap()
        .into_body();
    reports.frame().await;
    let line = reports.frame().await.unwrap().unwrap().into_data().unwrap();
    let load = serde_json::from_slice::<Report>(&line).unwrap()["ns/m/predictor"];
    assert!(
        (load.pressure.unwrap() / load.busy - 0.5).abs() < 0.1,
        "{load:?}"
    );
    for ended in 1..=34 {
        engine.resume.add_permits(1);
        eventually(async || all.iter().filter(|it| it.is_finished()).count() == ended).await;
        // Once it has been seen full, it gets what it runs and one to go on with.
        assert!(ended < sent || engine.load.load(SeqCst) <= 3);
    }

    let seen = engine.seen.lock().clone();
    let initial =
        |(it, _): &(Value, _)| it["messages"][0]["content"].as_str().unwrap()[..1].to_owned();
    let order = String::from_iter(seen[sent..].iter().map(initial));
    assert!(order.starts_with('u') && order.ends_with("fffb"), "{order}");
    assert_eq!(order[..5].matches('c').count(), 2, "{order}");
}

#[tokio::test]
async fn work_that_the_gateway_cannot_read_takes_its_turn_and_light_requests_do_not() {
    let (engines, rig) = (engines(1, 1), Rig::start());
    deploy(&rig, "m", &engines, |_| ());
    let _all =
        Vec::from_iter((0..20).map(|_| ask(&rig, "/ns/m/generate", prompt(PAUSE_LATE), &[])));
    let sent = until_settled(&rig, &engines[0], 20).await;
    let _light = ask(&rig, "/tokenize", prompt(""), &[]);
    eventually(async || engines[0].count() == sent + 1).await;
}

#[tokio::test]
async fn prompts_that_wait_for_one_pod_keep_none_from_the_others() {
    let (engines, rig) = (engines(2, 1), Rig::start());
    deploy(&rig, "m", &engines, |_| ());
    let home = ask(&rig, "/v1/responses", json!({"model": "m"}), &[])
        .await
        .unwrap()
        .engine();
    let body =
        json!({"model": "m", "input": PAUSE_LATE, "previous_response_id": format!("resp_{home}")});
    let _all = Vec::from_iter((0..100).map(|_| ask(&rig, "/v1/responses", body.clone(), &[])));
    until_settled(&rig, &engines[home], 101).await;
    assert_eq!(chat(&rig, "a").await.engine(), 1 - home);
}

#[tokio::test]
async fn a_prompt_whose_turn_does_not_come_gets_429() {
    let (engines, rig) = (engines(1, 1), Rig::start());
    deploy(&rig, "m", &engines, |it| {
        it.components[0].policy.wait = Duration::from_millis(50)
    });
    let all = (0..17).map(|_| ask(&rig, CHAT, prompt(PAUSE_LATE), &[]));
    let reply = futures::future::select_all(all).await.0.unwrap();
    assert_eq!((reply.status, reply.header("retry-after")), (429, "1"));
    assert!(reply.text.unwrap().contains("is overloaded"));
}

#[tokio::test]
async fn a_pod_that_is_killed_fails_only_the_streams_that_had_begun_there() {
    let engines = engines(2, 100);
    let replicas = replicas(2, &engines, |_| ());
    replicas.introduce(&[0]);
    let send = |word| {
        Vec::from_iter((0..10).map(|it| ask(&replicas.0[it % 2].0, CHAT, prompt(word), &[])))
    };
    let begun = send(PAUSE_LATE);
    let first_tokens = async || replicas.0[0].0.metric("active_requests", &[]).await;
    eventually(async || {
        first_tokens().await == 10 && engines[0].count() + engines[1].count() == 10
    })
    .await;
    let (lost, silent) = (engines[0].count(), send(PAUSE_EARLY));
    eventually(async || engines[0].count() + engines[1].count() == 20).await;
    assert!(lost > 0 && engines[0].count() > lost);

    engines[0].kill.cancel();
    engines[1].resume.add_permits(100);
    let silent = try_join_all(silent).await.unwrap();
    assert!(silent.iter().all(|reply| reply.engine() == 1));
    let begun = try_join_all(begun).await.unwrap();
    assert_eq!(begun.iter().filter(|it| it.text.is_none()).count(), lost);
    replicas.0[0].0.until(0, 0).await;
}

#[tokio::test]
async fn a_prompt_is_sent_twice_at_most_and_once_if_it_may_run_tools() {
    let mut with_tools = prompt(PAUSE_EARLY);
    with_tools["tools"] = json!([{"type": "mcp"}]);
    for (path, body, tries) in [
        (CHAT, prompt(PAUSE_EARLY), 2),
        ("/v1/responses", with_tools, 1),
    ] {
        let (engines, rig) = (engines(3, 8), Rig::start());
        deploy(&rig, "m", &engines, |_| ());
        let reply = ask(&rig, path, body, &[]);
        eventually(async || {
            let poisoned = engines.iter().filter(|it| it.count() > 0);
            poisoned.for_each(|it| it.kill.cancel());
            reply.is_finished()
        })
        .await;
        assert_eq!(engines.iter().map(|it| it.count()).sum::<usize>(), tries);
        let reply = reply.await.unwrap();
        assert!(reply.status == 502 || reply.text.is_none());
    }
}

#[tokio::test]
async fn a_prompt_at_a_pod_that_has_stalled_goes_to_another() {
    let engines = engines(2, 8);
    let replicas = replicas(2, &engines, |_| ());
    replicas.introduce(&[0]);
    let home = chat(&replicas.0[0].0, &long(0)).await.engine();
    for _ in 0..20 {
        chat(&replicas.0[0].0, &long(0)).await;
    }
    engines[home].is_hung.store(true, SeqCst);
    let both = (replicas.0.iter()).map(|(rig, _)| ask(rig, CHAT, prompt(&long(0)), &[]));
    let replies = try_join_all(Vec::from_iter(both)).await.unwrap();
    assert!(replies.iter().all(|reply| reply.engine() != home));
    assert!(engines[home].load.load(SeqCst) > 0);
}

#[tokio::test]
async fn an_owner_that_dies_takes_no_other_gateways_request_with_it() {
    let (engines, owner, other) = (engines(1, 2), Rig::start(), Rig::start());
    let ((socket, address), kill) = (listen(), tokio_util::sync::CancellationToken::new());
    let server = Server {
        drain: Duration::ZERO,
        ..Server::default()
    };
    tokio::spawn(
        owner
            .gateway
            .serve(socket, Listener::Peer, server, kill.clone()),
    );
    let own = other.open(Listener::Peer);
    let replicas = Replicas(vec![(owner, address), (other, own)]);
    replicas
        .0
        .iter()
        .for_each(|(rig, _)| deploy(rig, "m", &engines, |_| ()));
    replicas.introduce(&[0]);
    let all = Vec::from_iter((0..20).map(|_| ask(&replicas.0[1].0, CHAT, prompt(PAUSE_LATE), &[])));
    until_settled(&replicas.0[0].0, &engines[0], 20).await;

    kill.cancel();
    replicas.0[0].0.until(0, 0).await;
    engines[0].resume.add_permits(20);
    assert!(
        try_join_all(all)
            .await
            .unwrap()
            .iter()
            .all(|it| it.engine() == 0)
    );
    assert_eq!(engines[0].count(), 20);
}

#[tokio::test]
async fn a_request_goes_back_to_the_pod_that_has_its_previous_response() {
    let engines = engines(3, 8);
    let replicas = replicas(2, &engines, |_| ());
    replicas.introduce(&[0]);
    let respond =
        async |index: usize, body| ask(&replicas.0[index].0, "/v1/responses", body, &[]).await;
    let home = respond(1, json!({"model": "m", "input": "a"}))
        .await
        .unwrap()
        .engine();
    for turn in 0..6 {
        let body = json!({"model": "m", "input": long(turn), "previous_response_id": format!("resp_{home}")});
        assert_eq!(respond(turn % 2, body).await.unwrap().engine(), home);
    }
}
