//! Services that name another to respond in their place.

use salver_api::Kind;
use salver_api::gateway::{BEHIND, Redirect};

use super::exposure::{CUSTOM, GRAPH, chat, status, stock_cluster};
use super::gateway::GATEWAY;
use super::live::{alpha, key};
use super::*;

fn predictor(metadata: &str) -> String {
    service(metadata, &format!("predictor: {{{CUSTOM}}}"))
}

#[test]
fn a_fallback_moves_the_entrys_service_to_the_gateway_and_changes_no_pod() {
    let parts = format!("predictor: {{{CUSTOM}}}, transformer: {{{CUSTOM}}}");
    for (kind, manifest, entry) in [
        (
            Kind::InferenceService,
            service("name: chat", &parts),
            "chat-transformer",
        ),
        (
            Kind::LlmService,
            chat("", "router: {scheduler: {}}, prefill: {}"),
            "chat-kserve-workload-svc",
        ),
    ] {
        let (mut live, key) = (stock_cluster(), key(kind, "chat"));
        live.absent.clear();
        live.add(&(manifest + GATEWAY));
        let templates = |objects: &Objects| {
            let all = objects.0.iter().filter(|it| it["kind"] == "Deployment");
            Vec::from_iter(all.map(|it| it["spec"]["template"].clone()))
        };
        let before = status(&mut live, &key);
        let annotations =
            json!({"salver.dev/fallback": "small", "salver.dev/explain-picks": "true"});
        live.patch(&key, json!({"metadata": {"annotations": annotations}}));
        status(&mut live, &key);
        live.second += 5;
        let after = status(&mut live, &key);

        let route = after.route().unwrap();
        assert_eq!(
            (route.fallback.as_deref(), route.explains_picks),
            (Some("small"), true)
        );
        assert_eq!(route.components[0].redirect, Some(Redirect::Active));
        let behind = after
            .0
            .iter()
            .filter(|it| it["spec"]["selector"][BEHIND].is_string());
        assert_eq!(
            Vec::from_iter(behind.map(|it| &it["metadata"]["name"])),
            [entry]
        );
        assert_eq!(templates(&after), templates(&before));
    }
}

#[test]
fn a_service_that_the_gateway_does_not_serve_has_no_fallback() {
    let manifest = predictor(
        "name: m, annotations: {salver.dev/fallback: small, salver.dev/gateway: 'false'}",
    );
    assert!(findings(&manifest, false).contains("cannot lead to Salver's gateway"));
    assert_eq!(render(&manifest).route().unwrap().fallback, None);
}

#[test]
fn a_fallback_is_another_service_of_the_same_kind() {
    let naming = |name: &str| format!("annotations: {{salver.dev/fallback: '{name}'}}");
    let named = |name: &str| predictor(&format!("name: m, {}", naming(name)));
    assert_fails(&named("m"), "names this service itself");
    assert_fails(&chat(&naming("chat"), ""), "names this service itself");
    for name in ["", "other/small", "Small"] {
        assert_fails(&named(name), "must be the name of an InferenceService");
    }
    assert_fails(
        &predictor("name: m, annotations: {salver.dev/explain-picks: 'yes'}"),
        "explain-picks",
    );

    let small = predictor("name: small");
    assert_eq!(findings(&(small.clone() + &named("small")), false), "");
    assert_eq!(findings(&(named("small") + &small), false), "");
    for (manifests, warning) in [
        (
            small + &chat(&naming("small"), ""),
            "until this namespace has an LLMInferenceService",
        ),
        (
            alpha(
                "InferenceGraph",
                &format!("name: g, {}", naming("h")),
                GRAPH,
            ),
            "no effect on an InferenceGraph",
        ),
    ] {
        let warnings = findings(&manifests, false);
        assert!(warnings.contains(warning), "{warnings}");
    }
}
