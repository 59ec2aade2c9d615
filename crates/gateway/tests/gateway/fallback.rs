//! A service that responds for another, while that one is waking or down.

use crate::auth::{key, protected};
use crate::engines::*;
use crate::support::*;

const SERVED_BY: &str = "x-salver-served-by";

fn with_fallback(mut service: Service) -> Service {
    service.fallback = Some("spare".to_owned());
    service
}

#[tokio::test]
async fn it_responds_while_the_service_wakes_and_when_its_pod_dies() {
    let (own, spare, rig) = (engines(1, 8), engines(1, 8), Rig::start());
    let service = with_fallback(language_model("m", &own));
    rig.gateway.put_service(&service);
    deploy(&rig, "spare", &spare, |_| ());
    let (gateway, id) = (rig.gateway.clone(), service.id.clone());
    let wanted = tokio::spawn(async move { gateway.until_wanted(&id, "predictor").await });
    tokio::task::yield_now().await;

    assert_eq!(chat(&rig, "a").await.header(SERVED_BY), "ns/spare");
    let mut sent = prompt("a");
    (sent["model"], sent["stream_options"]) = (json!("spare"), json!({"include_usage": true}));
    assert_eq!(spare[0].seen.lock()[0].0, sent);
    patiently(wanted).await.unwrap();

    let insistent = ask(&rig, CHAT, prompt("a"), &[("x-salver-no-fallback", "true")]);
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    put_pods(&rig, "m", &own);
    assert_eq!(insistent.await.unwrap().header(SERVED_BY), "ns/m");
    let mut body = json!({"model": "spare", "input": "a"});
    ask(&rig, "/v1/responses", body.clone(), &[]).await.unwrap();
    (body["model"], body["previous_response_id"]) = (json!("m"), json!("resp_0"));
    let next_turn = ask(&rig, "/v1/responses", body, &[]).await.unwrap();
    assert_eq!(next_turn.header(SERVED_BY), "ns/spare");

    let under_way = ask(&rig, CHAT, prompt(PAUSE_EARLY), &[]);
    eventually(async || own[0].count() == 2).await;
    own[0].kill.cancel();
    spare[0].resume.add_permits(1);
    let reply = under_way.await.unwrap();
    assert_eq!((reply.header(SERVED_BY), reply.engine()), ("ns/spare", 0));
    rig.until(0, 0).await;
}

#[tokio::test]
async fn only_a_caller_who_may_use_both_gets_it() {
    let (spare, rig) = (engines(1, 8), Rig::start());
    let mut down = protected(with_fallback(language_model("m", &spare)));
    down.components[0].policy = Policy::default();
    rig.gateway.put_service(&down);
    deploy(&rig, "spare", &spare, |it| {
        it.access.requires_auth = Some(true)
    });
    for (name, services, wanted) in [
        ("ns/both", vec!["m", "spare"], 200),
        ("ns/first", vec!["m"], 503),
        ("ns/second", vec!["spare"], 403),
    ] {
        let services = Some(services.into_iter().map(str::to_owned).collect());
        (rig.gateway).put_key(
            ApiKey {
                services,
                ..key(name)
            },
            Default::default(),
        );
        let reply = ask(
            &rig,
            CHAT,
            prompt("a"),
            &[("x-api-key", &format!("slv_{name}"))],
        );
        assert_eq!(reply.await.unwrap().status, wanted, "{name}");
    }
    assert_eq!(spare[0].count(), 1);
}

#[tokio::test]
async fn a_prediction_gets_the_fallbacks_name_and_nothing_else_goes_there() {
    let rig = Rig::start();
    let mut down = with_fallback(service("m", &[1]));
    down.components[0].policy = Policy::default();
    rig.gateway.put_service(&down);
    let paths = backend(async |it| Response::new(Body::whole(it.uri().to_string())));
    rig.gateway.put_service(&service("spare", &[paths.port()]));
    rig.gateway.put_pod(pod("ns", "spare-0"));
    let call = async |path: &str| {
        post(rig.address, &format!("/ns/m{path}"), "")
            .await
            .unwrap()
    };
    assert_eq!(
        call("/v1/models/m:predict?a=1").await.1,
        "/v1/models/spare:predict?a=1"
    );
    assert_eq!(call("/v2/models/m/infer").await.1, "/v2/models/spare/infer");
    assert_eq!(call("/v2/repository/models/m/unload").await.0, 503);
    assert_eq!(rig.get("/ns/m/v2/health/ready").await.0, 503);
}
