//! Who can reach a service through the gateway.

use salver_api::Kind;
use salver_api::gateway::{GroupMembership, ServiceRoute};
use salver_plan::{Key, View, admit, catalog};

use super::live::{Live, alpha, key};
use super::*;

pub const CUSTOM: &str = "containers: [{name: kserve-container, image: one}]";
pub const GRAPH: &str = "nodes: {root: {routerType: Sequence, steps: [{serviceUrl: 'http://a'}]}}";

fn llm(metadata: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService, \
         metadata: {{{metadata}}}, spec: {{{spec}}}}}\n"
    )
}

pub fn chat(metadata: &str, spec: &str) -> String {
    llm(
        &format!("name: chat, {metadata}"),
        &format!("model: {{uri: 'hf://a/b', name: qwen}}, {spec}"),
    )
}

pub fn policy(spec: &str) -> String {
    format!(
        "---\n{{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {{name: own}}, \
         spec: {{{spec}}}}}\n"
    )
}

/// A cluster with the catalogue and no add-on.
pub fn stock_cluster() -> Live {
    let mut live = Live::default();
    live.absent = vec![Kind::Gateway, Kind::HttpRoute, Kind::InferencePool];
    for (_, entry) in catalog::all(&Installation::default()) {
        live.add(&entry.to_string());
    }
    live
}

pub fn status(live: &mut Live, key: &Key) -> Objects {
    let children = live.pass(key).children.into_iter();
    let children = children.map(|child| child.to_json()).collect();
    Objects(children, live.get(key)["status"].take())
}

pub fn condition<'a>(objects: &'a Objects, name: &str) -> &'a Value {
    let mut all = objects.1["conditions"].as_array().into_iter().flatten();
    all.find(|it| it["type"] == name).unwrap_or(&Value::Null)
}

fn is_served(objects: &Objects) -> bool {
    objects.route().is_some_and(|it| !it.components.is_empty())
}

#[test]
fn the_public_listener_serves_what_kserve_would_route_or_its_owner_exposes() {
    let no_ingress = config("ingress", json!({"disableIngressCreation": true}));
    let predictor = format!("predictor: {{{CUSTOM}}}");
    for (annotation, is_exposed) in [("", None), ("'true'", Some(true)), ("'false'", Some(false))] {
        let annotations = match annotation {
            "" => String::new(),
            value => format!("annotations: {{salver.dev/expose: {value}}}"),
        };
        let named = format!("name: m, {annotations}");
        for (manifest, has_route) in [
            (service(&named, &predictor), true),
            (service(&named, &predictor) + &no_ingress, false),
            (chat(&annotations, "router: {route: {}}"), true),
            (chat(&annotations, ""), false),
            (alpha("InferenceGraph", &named, GRAPH), false),
        ] {
            let is_public = !render(&manifest).route().unwrap().is_private;
            assert_eq!(is_public, is_exposed.unwrap_or(has_route), "{manifest}");
        }
    }
    let both = "name: m, labels: {networking.kserve.io/visibility: cluster-local}, \
                annotations: {salver.dev/expose: 'true'}";
    let both = service(both, &predictor);
    assert!(render(&both).route().unwrap().is_private);
    assert!(findings(&both, false).contains("labelled cluster-local"));
}

#[test]
fn a_restore_gives_the_gateway_only_what_it_had() {
    let predictor = format!("predictor: {{{CUSTOM}}}");
    for (kind, name, manifest) in [
        (Kind::InferenceService, "m", service("name: m", &predictor)),
        (Kind::LlmService, "chat", chat("", "")),
        (Kind::Graph, "g", alpha("InferenceGraph", "name: g", GRAPH)),
    ] {
        let key = key(kind, name);
        let restore = |mut backup: Value| {
            let mut live = stock_cluster();
            admit::note_restore(kind, &mut backup, &View::new(&live));
            backup.as_object_mut().unwrap().remove("status");
            live.add(&backup.to_string());
            is_served(&status(&mut live, &key))
        };
        for is_adopted in [false, true] {
            let mut live = stock_cluster();
            live.add(&manifest);
            if is_adopted {
                let ready = json!([{"type": "Ready", "status": "True"}]);
                live.patch(&key, json!({"status": {"conditions": ready}}));
                assert!(!restore(live.get(&key)), "an export from under KServe");
            }
            let mut of_kserve = live.get(&key);
            of_kserve["status"].take();
            of_kserve["metadata"]["labels"] = json!({"velero.io/restore-name": "r"});
            assert!(!restore(of_kserve.clone()), "a backup from under KServe");
            if let Some(finalizer) = kind.finalizer() {
                of_kserve["metadata"]["labels"].take();
                of_kserve["metadata"]["finalizers"] = json!([finalizer]);
                assert!(!restore(of_kserve), "one by another tool");
            }

            assert_eq!(is_served(&status(&mut live, &key)), !is_adopted);
            let mut backup = live.get(&key);
            backup["status"].take();
            backup["metadata"]["labels"] = json!({"velero.io/restore-name": "r"});
            assert_eq!(restore(backup), !is_adopted, "{kind}");
        }
    }
}

#[test]
fn a_policy_that_tells_callers_apart_keeps_the_direct_path_until_the_owner_opts_in() {
    let own_namespace = "ingress: [{from: [{podSelector: {}}]}]";
    let on_app =
        "podSelector: {matchExpressions: [{key: app, operator: In, values: [isvc.m-predictor]}]}";
    let sleeper = |annotations: &str| {
        service(
            &format!("name: m, annotations: {{{annotations}}}"),
            &format!("predictor: {{minReplicas: 0, {CUSTOM}}}"),
        )
    };
    for (spec, restricts) in [
        (format!("podSelector: {{}}, {own_namespace}"), true),
        (format!("{on_app}, {own_namespace}"), true),
        ("podSelector: {}".to_owned(), true),
        (
            "ingress: [{ports: [{port: 9090}]}, {from: [{podSelector: {}}]}]".to_owned(),
            true,
        ),
        (
            format!("podSelector: {{matchLabels: {{app: other}}}}, {own_namespace}"),
            false,
        ),
        ("podSelector: {}, policyTypes: [Egress]".to_owned(), false),
        (
            "ingress: [{}, {from: [{podSelector: {}}]}]".to_owned(),
            false,
        ),
        (
            "ingress: [{from: [{namespaceSelector: {}}], ports: [{port: 8080}]}]".to_owned(),
            false,
        ),
    ] {
        let objects = render(&(sleeper("") + &policy(&spec)));
        let selector = objects.at("Service/m-predictor", "/spec/selector/app");
        assert_eq!(
            (selector.is_string(), is_served(&objects)),
            (restricts, !restricts),
            "{spec}"
        );
        let message = condition(&objects, "DirectPathOnly")["message"].as_str();
        assert_eq!(
            message.is_some_and(|it| it.contains("NetworkPolicy own")),
            restricts
        );
        if restricts {
            for name in ["Ready", "DirectPathOnly"] {
                assert_eq!(condition(&objects, name)["status"], "True");
            }
        }
    }
    let closed = policy(own_namespace);
    assert!(is_served(&render(
        &(sleeper("salver.dev/gateway: 'true'") + &closed)
    )));
    for manifest in [chat("", ""), alpha("InferenceGraph", "name: g", GRAPH)] {
        let objects = render(&(manifest + &closed));
        assert!(!is_served(&objects));
        assert_eq!(
            condition(&objects, "DirectPathOnly")["reason"],
            "NetworkPolicy"
        );
    }
}

#[test]
fn a_policy_that_comes_during_a_canary_does_not_promote_it() {
    let key = key(Kind::InferenceService, "m");
    let mut live = Live::new(&service("name: m", &format!("predictor: {{{CUSTOM}}}")));
    live.pass(&key);
    let available = json!([{"type": "Available", "status": "True"}]);
    live.patch(
        &live::key(Kind::Deployment, "m-predictor"),
        json!({"status": {"availableReplicas": 1, "conditions": available}}),
    );
    let second = json!([{"name": "kserve-container", "image": "two"}]);
    let canary = json!({"containers": second, "canaryTrafficPercent": 10});
    live.patch(&key, json!({"spec": {"predictor": canary}}));
    live.pass(&key);
    live.add(&policy("podSelector: {}"));
    let objects = status(&mut live, &key);
    let image = format!("{CONTAINER}/image");
    assert_eq!(objects.at("Deployment/m-predictor", &image), "one");
    let traffic = &objects.1["components"]["predictor"]["traffic"];
    assert_eq!(each(traffic, "/percent"), [0, 100]);
}

#[test]
fn a_language_model_has_a_url_on_a_cluster_with_no_gateway_api() {
    for (spec, service) in [
        ("router: {route: {}}", "salver-gateway"),
        ("", "salver-gateway-internal"),
    ] {
        let mut live = stock_cluster();
        live.add(&chat("", spec));
        let objects = status(&mut live, &key(Kind::LlmService, "chat"));
        assert_eq!(condition(&objects, "RouterReady")["status"], "True");
        assert_eq!(
            objects.1["url"],
            format!("http://{service}.kserve.svc.cluster.local/default/chat")
        );
    }
    let mut live = stock_cluster();
    live.add(&chat(
        "annotations: {salver.dev/gateway: 'false'}",
        "router: {route: {}}",
    ));
    let objects = status(&mut live, &key(Kind::LlmService, "chat"));
    assert_eq!(condition(&objects, "RouterReady")["reason"], "AddOnMissing");
    assert!(objects.route().unwrap().models.contains_key("qwen"));
}

#[test]
fn a_route_has_its_models_pins_and_its_group() {
    let pins = config(
        "salver",
        json!({"pinnedModels": {"qwen": "ml", "other": "ml"}}),
    );
    let manifest = chat("", "router: {route: {group: all, weight: 30}}") + &pins;
    let ServiceRoute { pins, group, .. } = render(&manifest).route().unwrap();
    assert_eq!(json!(pins), json!({"qwen": "ml"}));
    let name = "all".to_owned();
    assert_eq!(group, Some(GroupMembership { name, weight: 30 }));
    assert!(findings(&manifest, false).contains("pinned to another namespace"));
}

#[test]
fn admission_warns_whoever_takes_the_model_name_of_another_namespace() {
    let mut live = stock_cluster();
    live.add(&chat("namespace: first", ""));
    live.pass(&key(Kind::LlmService, "first/chat"));
    let warnings = |namespace: &str, model: &str| {
        let manifest = llm(&format!("name: new, namespace: {namespace}"), model);
        let service = manifest::read("", manifest.as_bytes())
            .unwrap()
            .remove(0)
            .to_value();
        let findings = admit::validate(Kind::LlmService, &service, None, &View::new(&live));
        String::from_iter(findings.warnings.iter().map(ToString::to_string))
    };
    let same = "model: {uri: 'hf://a/b', name: qwen}";
    let adapter = "model: {uri: 'hf://a/b', lora: {adapters: [{name: qwen, uri: 'hf://a/c'}]}}";
    assert!(warnings("second", same).contains("publishers/second/models/qwen"));
    assert!(warnings("second", adapter).contains("adapters[0].name"));
    assert_eq!(warnings("first", same), "");
}

#[test]
fn a_route_names_the_model_that_its_server_is_told_to_serve() {
    let model = |predictor: &str| {
        render(&iris(predictor)).route().unwrap().components[0]
            .model
            .clone()
    };
    assert_eq!(model(MODEL).as_deref(), Some("iris"));
    assert_eq!(
        model("containers: [{image: i, args: [--model_name, x]}]").as_deref(),
        Some("x")
    );
    assert_eq!(model(CUSTOM), None);
}
