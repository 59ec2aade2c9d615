//! What the gateway counts of a new version, and the copies of requests that it sends there.

use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use salver_api::release::{self, Assessment, CheckResult, Copies};
use salver_gateway::report::{Compared, EVIDENCE_PATH, token_digest};
use tokio::sync::Semaphore;

use crate::support::*;

const PREDICT: &str = "/ns/m/v1/models/m:predict";

/// The mark of each request that a server has got, with its body.
type Seen = Arc<Mutex<Vec<(Option<String>, Value)>>>;

fn server(respond: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) -> (SocketAddr, Seen) {
    let (seen, respond) = (Seen::default(), Arc::new(respond));
    let own = seen.clone();
    let address = backend(move |request| {
        let (seen, respond) = (own.clone(), respond.clone());
        async move {
            let mark = request.headers().get(release::COPY_HEADER);
            let mark = mark.map(|it| it.to_str().unwrap().to_owned());
            let body = request.into_body().read(usize::MAX).await.unwrap();
            let body = serde_json::from_slice(&body).unwrap_or_default();
            let response = respond(&body);
            seen.lock().push((mark, body));
            response.map_or(with_status(500), |it| {
                Response::new(Body::whole(it.to_string()))
            })
        }
    });
    (address, seen)
}

/// It gives each row's number, after `change`.
fn model(change: fn(u64) -> Option<u64>) -> (SocketAddr, Seen) {
    server(move |body| {
        let rows = body["instances"].as_array()?.iter();
        let rows: Option<Vec<_>> = rows.map(|it| change(it.as_u64()?)).collect();
        Some(json!({"predictions": rows?}))
    })
}

fn trial(component: &mut Component, copies: Option<Copies>) {
    if copies.is_some() {
        (component.versions[0].percent, component.versions[1].percent) = (100, 0);
    }
    component.trial = Some(Trial {
        id: "t".to_owned(),
        is_copying: copies.is_some(),
        policy: release::Policy {
            copies,
            warm_up_seconds: Some(0),
            ..release::Policy::default()
        },
    });
}

fn releasing(backends: [SocketAddr; 2], copies: Option<Copies>) -> Rig {
    let rig = Rig::start();
    rig.deploy(&backends, |it| trial(it, copies));
    rig
}

impl Rig {
    async fn predict(&self, rows: &[u64]) -> (u16, String) {
        let body = json!({"instances": rows});
        post(self.address, PREDICT, body).await.unwrap()
    }

    /// What the operator would make of its report.
    async fn assessment(&self) -> Assessment {
        self.gateway.set_operator_digest(Some(token_digest("it")));
        let asking = Request::get(EVIDENCE_PATH).header("authorization", "Bearer it");
        let report = send(self.admin, asking.body(Body::empty()).unwrap());
        let report: Vec<Compared> = serde_json::from_str(&report.await.unwrap().1).unwrap();
        let it = &report[0];
        salver_analysis::assess(&it.versions, it.trial.as_ref(), &it.evidence)
    }

    async fn check(&self, name: &str) -> (CheckResult, String) {
        let checks = self.assessment().await.checks;
        let found = checks.into_iter().find(|it| it.name == name);
        found.map(|it| (it.result, it.evidence)).unwrap_or_default()
    }

    async fn await_evidence(&self, name: &str, wanted: &str) {
        eventually(async || self.check(name).await.1.contains(wanted)).await;
    }

    /// Sends requests until the check is decided.
    async fn decide(&self, name: &str) -> (CheckResult, String) {
        let number = AtomicUsize::new(0);
        eventually(async || {
            for _ in 0..20 {
                self.predict(&[number.fetch_add(1, SeqCst) as u64]).await;
            }
            self.check(name).await.0 != CheckResult::Undecided
        })
        .await;
        self.check(name).await
    }
}

#[tokio::test]
async fn a_copy_is_marked_compared_and_counted_nowhere_else() {
    let ((stable, originals), (new, copies)) = (model(Some), model(|it| Some(it.min(2))));
    let rig = releasing([stable, new], Some(Copies::default()));
    let forged = Request::post(PREDICT).header(release::COPY_HEADER, "uid-of-m-0");
    let body = json!({"instances": [1, 2, 3, 4]});
    let forged = forged.body(Body::whole(body.to_string())).unwrap();
    let response = Upstream::at(rig.address).send(forged).await.unwrap();
    assert_eq!(response.headers()[release::VERSION_HEADER], "m-0");
    let output = response.into_body().read(100).await.unwrap();
    assert_eq!(output, r#"{"predictions":[1,2,3,4]}"#);

    rig.await_evidence("agreement", "50% of 1 pairs agree")
        .await;
    assert_eq!(*originals.lock(), [(None, body.clone())]);
    assert_eq!(*copies.lock(), [(Some("uid-of-m-1".to_owned()), body)]);
    assert_eq!(rig.metric("requests_total", &[]).await, 1);
    assert_eq!(get(rig.admin, EVIDENCE_PATH).await.0, 403);

    // Only a request for an output is copied.
    rig.get("/ns/m/v1/models/m").await;
    let unloading = post(rig.address, "/ns/m/v2/repository/models/m/unload", "{}");
    unloading.await.unwrap();
    rig.predict(&[1]).await;
    rig.await_evidence("agreement", "75% of 2 pairs agree")
        .await;
    assert_eq!((originals.lock().len(), copies.lock().len()), (4, 2));
    let errors = "0% of 2 copies failed, against 0% of the stable version's 2";
    assert_eq!(rig.check("errors").await.1, errors);
}

#[tokio::test]
async fn copies_tell_an_equal_version_from_one_that_differs_or_fails() {
    let changes: [(fn(u64) -> _, _, _); 3] = [
        (Some, "agreement", CheckResult::Passed),
        (
            |it| Some(it + u64::from(it % 10 == 0)),
            "agreement",
            CheckResult::Failed,
        ),
        (
            |it| (it % 10 != 0).then_some(it),
            "errors",
            CheckResult::Failed,
        ),
    ];
    for (change, check, wanted) in changes {
        let rig = releasing([model(Some).0, model(change).0], Some(Copies::default()));
        assert_eq!(rig.decide(check).await.0, wanted);
        assert_eq!(rig.metric("requests_total", &[r#"version="m-1""#]).await, 0);
    }
}

#[tokio::test]
async fn a_version_that_hangs_delays_no_caller_and_gets_few_copies() {
    let (gate, arrived) = (Arc::new(Semaphore::new(0)), Arc::new(AtomicUsize::new(0)));
    let (own_gate, count) = (gate.clone(), arrived.clone());
    let hanging = backend(move |_| {
        let gate = own_gate.clone();
        count.fetch_add(1, SeqCst);
        async move {
            gate.acquire().await.unwrap().forget();
            with_status(500)
        }
    });
    for (limit, most) in [(None, 8), (Some(2), 2)] {
        let rig = Rig::start();
        rig.deploy(&[model(Some).0, hanging], |it| {
            it.policy.concurrency = limit;
            trial(it, Some(Copies::default()));
        });
        for _ in 0..50 {
            assert_eq!(rig.predict(&[1]).await.0, 200);
        }
        gate.add_permits(most);
        rig.await_evidence("errors", &format!("100% of {most} copies"))
            .await;
        assert_eq!(arrived.swap(0, SeqCst), most);
    }
}

#[tokio::test]
async fn no_caller_gets_the_output_of_a_version_that_only_gets_copies() {
    let (new, copies) = model(Some);
    let rig = Rig::start();
    rig.deploy(&[model(Some).0, new], |it| {
        it.policy.with_no_pod = WithNoPod::Fail("is down".to_owned());
        trial(it, Some(Copies::default()));
    });
    rig.gateway.remove_pod(&pod("ns", "m-0").id);
    assert_eq!(rig.predict(&[1]).await.0, 503);
    assert!(copies.lock().is_empty());
}

#[tokio::test]
async fn a_body_that_is_too_large_to_copy_is_served_and_left_out() {
    let large = server(|_| Some(json!({"predictions": ["x".repeat(5 << 20)]})));
    let rig = releasing([large.0, model(Some).0], Some(Copies::default()));
    assert!(rig.predict(&[1]).await.1.len() > 5 << 20);
    rig.await_evidence("agreement", "1 left out because a body was too large")
        .await;
}

#[tokio::test]
async fn real_traffic_shows_errors_and_outputs_that_have_moved() {
    let stable = model(|it| Some(it / 7 % 2)).0;
    let rig = releasing([stable, model(|it| (it % 10 != 0).then_some(0)).0], None);
    assert_eq!(rig.decide("errors").await.0, CheckResult::Failed);
    let (result, evidence) = rig.decide("outputs").await;
    assert_eq!(result, CheckResult::Failed);
    assert!(
        evidence.starts_with("output is at most 0 in 100%"),
        "{evidence}"
    );

    let rig = releasing([stable, model(|it| Some(it / 7 % 2)).0], None);
    for check in ["errors", "outputs"] {
        assert_eq!(rig.decide(check).await.0, CheckResult::Passed);
    }
}

#[tokio::test]
async fn no_text_of_an_output_leaves_the_gateway() {
    let saying = |word: &'static str| server(move |_| Some(json!({"predictions": [word]}))).0;
    let rig = releasing([saying("private-one"), saying("private-two")], None);
    assert_eq!(rig.decide("outputs").await.0, CheckResult::Failed);
    let asking = Request::get(EVIDENCE_PATH).header("authorization", "Bearer it");
    let report = send(rig.admin, asking.body(Body::empty()).unwrap());
    let report = report.await.unwrap().1;
    assert!(report.contains("output") && !report.contains("private"));
}

#[tokio::test]
async fn counts_outlast_a_change_of_pods_and_not_one_of_shares() {
    let (rig, backends) = (Rig::start(), [model(Some).0, closed_port().1]);
    let counts = async || {
        let versions = rig.assessment().await.versions.into_iter();
        Vec::from_iter(versions.map(|it| (it.requests, it.errors.min(1), it.p99_seconds.is_some())))
    };
    rig.deploy(&backends, |_| ());
    for _ in 0..10 {
        assert_eq!(rig.predict(&[1]).await.0, 200);
    }
    rig.gateway.remove_pod(&pod("ns", "m-1").id);
    rig.until(0, 0).await;
    let before = counts().await;
    assert_eq!((before[0], before[1].1), ((10, 0, true), 1));
    rig.deploy(&backends, |it| it.versions[0].percent = 70);
    assert_eq!(counts().await, [(0, 0, false); 2]);
}

#[tokio::test]
async fn a_request_that_its_caller_gives_up_on_has_failed_and_metadata_does_not_count() {
    let (listener, hanging) = listen();
    let rig = releasing([hanging, model(Some).0], None);
    let request = format!("POST {PREDICT} HTTP/1.1\r\nhost: g\r\ncontent-length: 0\r\n\r\n");
    let caller = rig.dial(&request).await;
    let _server = Socket::accept(&listener).await;
    drop(caller);
    rig.await_evidence("errors", "against 100% of the stable version's 1")
        .await;
    assert_eq!(rig.get("/ns/m/v2/models/m").await.0, 500);
    assert_eq!(rig.assessment().await.versions[1].requests, 0);
}

#[tokio::test]
async fn a_pod_that_is_warming_up_is_not_timed() {
    let rig = Rig::start();
    rig.deploy(&[model(Some).0, model(Some).0], |it| {
        it.trial = Some(Trial::default())
    });
    rig.predict(&[1]).await;
    rig.until(0, 0).await;
    let stable = rig.assessment().await.versions.remove(0);
    assert_eq!((stable.requests, stable.median_seconds), (1, None));
}

#[tokio::test]
async fn generated_text_is_held_against_a_second_run_that_no_key_pays_for() {
    let engine = |text: &'static str| {
        let usage = json!({"prompt_tokens": 5, "completion_tokens": 7});
        server(move |_| Some(json!({"choices": [{"message": {"content": text}}], "usage": usage})))
    };
    let (stable, originals) = engine("The capital of Peru is Lima.");
    for (text, wanted) in [
        ("Lima is the capital of Peru", "100%"),
        ("What a fine day for it", "0%"),
    ] {
        let (rig, mut chat) = (
            Rig::start(),
            service("m", &[stable.port(), engine(text).0.port()]),
        );
        chat.id.kind = ServiceKind::Llm;
        chat.models = vec![Model {
            name: "m".to_owned(),
            ..Model::default()
        }];
        trial(&mut chat.components[0], Some(Copies::default()));
        rig.gateway.put_service(&chat);
        ["m-0", "m-1"]
            .into_iter()
            .for_each(|it| rig.gateway.put_pod(pod("ns", it)));
        let body = json!({"model": "m", "messages": [{"role": "user", "content": "?"}]});
        post(rig.address, "/v1/chat/completions", body)
            .await
            .unwrap();
        let wanted = format!("{wanted} of 1 pairs agree, against 100% for two runs");
        eventually(async || rig.check("agreement").await.1.starts_with(&wanted)).await;
        assert_eq!(rig.metric("gen_ai_client_token_usage_sum", &[]).await, 12);
        let prompts = std::mem::take(&mut *originals.lock()).into_iter();
        let marks = prompts.filter(|it| !it.1.is_null()).map(|it| it.0);
        assert_eq!(Vec::from_iter(marks), [None, Some("uid-of-m-0".to_owned())]);
    }
}

#[tokio::test]
async fn a_judge_scores_each_pair_in_place_of_the_rules() {
    let copies = Copies {
        judge: Some("judge".to_owned()),
        ..Copies::default()
    };
    let rig = releasing([model(Some).0, model(|it| Some(it + 1)).0], Some(copies));
    rig.predict(&[1]).await;
    rig.await_evidence("agreement", "1 left out because the gateway serves no")
        .await;

    let (judge, asked) = server(|body| {
        let score = body["instances"][0]["reference"][0].as_f64()? / 4.0;
        Some(json!({"predictions": [score]}))
    });
    let mut judge = service("judge", &[judge.port()]);
    judge.components[0].hosts.clear();
    rig.gateway.put_service(&judge);
    rig.gateway.put_pod(pod("ns", "judge-0"));
    rig.predict(&[3]).await;
    rig.await_evidence("agreement", "75% of 1 pairs agree")
        .await;
    let instance = json!({"request": {"instances": [3]}, "reference": [3], "output": [4]});
    let wanted = (
        Some("uid-of-judge-0".to_owned()),
        json!({"instances": [instance]}),
    );
    assert_eq!(*asked.lock(), [wanted]);
    rig.predict(&[5]).await;
    rig.await_evidence("agreement", "1 left out because the judge gave no score")
        .await;
}

#[tokio::test]
async fn what_a_transformer_asks_for_a_copy_is_a_copy_too() {
    let (predictor, seen) = model(Some);
    let (rig, mut both) = (Rig::start(), service("m", &[1, 1]));
    let mut inner = service("inner", &[predictor.port()]).components.remove(0);
    inner.hosts = vec![("inner".to_owned(), 0)];
    both.components[0].name = "transformer".to_owned();
    trial(&mut both.components[0], Some(Copies::default()));
    both.components.push(inner);
    rig.gateway.put_service(&both);
    rig.gateway.put_pod(pod("ns", "inner-0"));
    for wanted in [None, Some("uid-of-inner-0".to_owned())] {
        let request = Request::post("/v1/models/m:predict").header("host", "inner");
        send(rig.address, request.body(Body::empty()).unwrap())
            .await
            .unwrap();
        assert_eq!(seen.lock().pop().unwrap().0, wanted);
        // From now on, this test calls from the address of the new transformer.
        rig.gateway.put_pod(pod("ns", "m-1"));
    }
}
