//! Services that require authentication, and the keys for them.

use salver_api::Kind;
use salver_plan::{BYPASS_CONDITION, Key};

use super::exposure::{CUSTOM, GRAPH, chat, condition, policy, status, stock_cluster};
use super::gateway::GATEWAY;
use super::live::{Live, alpha, key};
use super::*;

const REQUIRED: &str = "annotations: {salver.dev/auth: required}";

/// Each kind, named `chat`, with every Service that it can have.
fn all_kinds(metadata: &str) -> [(Kind, String); 3] {
    let named = format!("name: chat, {metadata}");
    let model = "containers: [{name: kserve-container, image: one, env: [{name: STORAGE_URI, value: 's3://a/b'}]}]";
    let canary = format!("canary: [{{trafficPercent: 10, predictor: {{name: next, {model}}}}}]");
    let parts = format!("predictor: {{{model}}}, transformer: {{{CUSTOM}}}, {canary}");
    [
        (Kind::InferenceService, service(&named, &parts)),
        (Kind::LlmService, chat(metadata, "router: {scheduler: {}}")),
        (Kind::Graph, alpha("InferenceGraph", &named, GRAPH)),
    ]
}

fn running(manifest: &str) -> Live {
    let mut live = stock_cluster();
    live.absent.clear();
    live.add(&format!("{manifest}{GATEWAY}"));
    live
}

fn of_kind<'a>(objects: &'a Objects, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.0.iter().filter(move |it| it["kind"] == kind)
}

/// Whether every Service leads to the gateway, whether there is a policy, and why a caller can get
/// around them.
fn doors(objects: &Objects) -> (bool, bool, Option<&str>) {
    (
        of_kind(objects, "Service")
            .all(|it| it["spec"]["selector"]["salver.dev/behind"].is_string()),
        of_kind(objects, "NetworkPolicy").count() == 1,
        condition(objects, BYPASS_CONDITION)["reason"].as_str(),
    )
}

fn annotate(live: &mut Live, key: &Key, value: &str) -> Objects {
    live.patch(
        key,
        json!({"metadata": {"annotations": {"salver.dev/auth": value}}}),
    );
    status(live, key)
}

#[test]
fn a_new_service_is_never_open_whatever_requires_that() {
    for metadata in [
        REQUIRED,
        "annotations: {security.opendatahub.io/enable-auth: 'true'}",
        "",
    ] {
        for (kind, manifest) in all_kinds(metadata) {
            let mut live = running(&manifest);
            if metadata.is_empty() {
                live.configure("salver", json!({"auth": {"default": "required"}}));
            }
            let objects = status(&mut live, &key(kind, "chat"));
            assert_eq!(doors(&objects), (true, true, None), "{kind} {metadata}");
            assert!(objects.route().unwrap().is_protected);
            let selector =
                &of_kind(&objects, "NetworkPolicy").next().unwrap()["spec"]["podSelector"];
            for workload in of_kind(&objects, "Deployment") {
                let labels = &workload["spec"]["template"]["metadata"]["labels"];
                let mut wanted = selector["matchLabels"].as_object().unwrap().iter();
                assert!(wanted.all(|(key, value)| labels[key] == *value), "{labels}");
            }
            // As after a restore from a backup.
            live.patch(&key(kind, "chat"), json!({"status": null}));
            assert_eq!(
                doors(&status(&mut live, &key(kind, "chat"))),
                (true, true, None)
            );
        }
    }
}

#[test]
fn a_running_service_closes_and_opens_with_no_new_pod() {
    for (kind, manifest) in all_kinds("") {
        let (mut live, key) = (running(&manifest), key(kind, "chat"));
        let before = status(&mut live, &key);
        assert_eq!(doors(&before), (false, false, None));
        assert_eq!(
            doors(&annotate(&mut live, &key, "required")),
            (false, false, Some("NotBehindGateway"))
        );
        live.second += 3;
        let after = status(&mut live, &key);
        assert_eq!(doors(&after), (true, true, None), "{kind}");
        for workload in of_kind(&after, "Deployment") {
            let name = format!(
                "Deployment/{}",
                workload["metadata"]["name"].as_str().unwrap()
            );
            assert_eq!(
                before.at(&name, "/spec/template"),
                &workload["spec"]["template"]
            );
        }
        // Its own policy is not one that keeps the gateway away.
        let opened = annotate(&mut live, &key, "none");
        assert_eq!(doors(&opened), (false, false, None));
        assert!(!opened.route().unwrap().components[0].versions.is_empty());
        assert_eq!(condition(&opened, "DirectPathOnly"), &Value::Null);
    }
}

#[test]
fn a_policy_that_admits_more_is_named() {
    let gateway = "podSelector: {matchLabels: {app.kubernetes.io/name: salver-gateway}}";
    let home = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kserve}}";
    for (spec, admits_more) in [
        ("podSelector: {}".to_owned(), false),
        (
            format!("ingress: [{{from: [{{{gateway}, {home}}}]}}]"),
            false,
        ),
        (
            "podSelector: {matchLabels: {a: b}}, ingress: [{}]".to_owned(),
            false,
        ),
        (
            format!("ingress: [{{from: [{{{gateway}, namespaceSelector: {{}}}}]}}]"),
            true,
        ),
        ("ingress: [{from: [{podSelector: {}}]}]".to_owned(), true),
    ] {
        let [(kind, manifest), ..] = all_kinds(REQUIRED);
        let mut live = running(&(manifest + &policy(&spec)));
        status(&mut live, &key(kind, "chat"));
        let objects = status(&mut live, &key(kind, "chat"));
        assert_eq!(
            doors(&objects),
            (true, true, admits_more.then_some("NetworkPolicy")),
            "{spec}"
        );
    }
}

#[test]
fn a_closed_service_stays_closed_and_says_what_has_changed() {
    for (change, reason) in [
        (
            json!({"template": {"hostNetwork": true, "containers": []}}),
            "HostNetwork",
        ),
        (
            json!({"prefill": {"labels": {"app.kubernetes.io/name": "other"}}}),
            "CannotProtect",
        ),
    ] {
        let (mut live, key) = (
            running(&chat(REQUIRED, "router: {scheduler: {}}")),
            key(Kind::LlmService, "chat"),
        );
        status(&mut live, &key);
        live.patch(&key, json!({"spec": change}));
        let objects = status(&mut live, &key);
        let selector = objects.at("Service/chat-kserve-workload-svc", "/spec/selector");
        assert_eq!(selector, &json!({"salver.dev/behind": "salver-gateway"}));
        assert!(
            matches!(doors(&objects), (_, true, Some(said)) if said == reason),
            "{reason}"
        );
    }
}

#[test]
fn what_cannot_be_protected_is_refused() {
    let with = |annotation: &str| {
        let metadata = format!("name: m, annotations: {{salver.dev/auth: required, {annotation}}}");
        service(&metadata, &format!("predictor: {{{CUSTOM}}}"))
    };
    for (manifests, cause) in [
        (
            with("serving.kserve.io/deploymentMode: Knative"),
            "Standard mode only",
        ),
        (
            with("salver.dev/gateway: 'false'"),
            "keeps the gateway away",
        ),
        (
            with("") + &config("service", json!({"serviceClusterIPNone": true})),
            "headless",
        ),
        (
            chat(
                REQUIRED,
                "prefill: {labels: {app.kubernetes.io/name: other}}",
            ),
            "labelled as another service's",
        ),
        (
            chat(REQUIRED, "") + &config("ingress", json!({"enableLLMInferenceServiceTLS": true})),
            "enableLLMInferenceServiceTLS",
        ),
        (
            with("").replace("required", "yes please"),
            "must be required or none",
        ),
        (
            with("security.opendatahub.io/enable-auth: 'true'").replace("required", "none"),
            "contradicts",
        ),
        (
            config("salver", json!({"auth": {"defualt": "required"}})),
            "defualt",
        ),
    ] {
        let errors = findings(&manifests, true);
        assert!(errors.contains(cause), "{cause}: {errors}");
    }
}

#[test]
fn a_key_is_checked_and_its_digest_is_never_repeated() {
    let api_key = |namespace: &str, spec: &str| {
        format!(
            "---\n{{apiVersion: salver.dev/v1alpha1, kind: ApiKey, metadata: {{name: k, namespace: {namespace}}}, spec: {{{spec}}}}}\n"
        )
    };
    let digest = format!("sha256: {}", "aB".repeat(32));
    let with = |field: &str| api_key("a", &format!("{digest}, {field}"));
    assert_eq!(
        findings(
            &with("expires: '2030-06-30', budget: {tokens: 5, period: Day}, priority: -5"),
            true
        ),
        ""
    );
    for (manifests, cause) in [
        (api_key("a", "sha256: slv_pasted"), "64 hex digits"),
        (
            api_key(
                "a",
                "sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
            ),
            "empty secret",
        ),
        (
            api_key("a", &digest) + &api_key("b", &digest),
            "another namespace",
        ),
        (with("expires: 06/07/2030"), "such as 2027-06-30"),
        (with("service: [chat]"), "services"),
        (with("services: [other/chat]"), "in the key's namespace"),
        (with("budget: {tokens: 5, period: Week}"), "Month"),
        (with("tokensPerMinute: -1"), "tokensPerMinute"),
        (with("priority: high"), "priority"),
        (with("priority: 3000000000"), "priority"),
    ] {
        let errors = findings(&manifests, true);
        assert!(
            errors.contains(cause) && !errors.contains("slv_"),
            "{cause}: {errors}"
        );
    }
}

#[test]
fn an_ingress_gets_its_tls_from_the_configuration() {
    let settings = config(
        "salver",
        json!({"ingressTls": {"enabled": true, "secretName": "{{ .Name }}-tls"}}),
    );
    let hosts = [
        "iris-default.example.com",
        "iris-predictor-default.example.com",
    ];
    assert_eq!(
        render(&(iris(MODEL) + &settings)).at("Ingress/iris", "/spec/tls"),
        &json!([{"hosts": hosts, "secretName": "iris-tls"}])
    );
}

#[test]
fn a_canarys_share_is_never_taken_twice_while_its_service_leaves_the_gateway() {
    let model = "containers: [{name: kserve-container, image: one, env: [{name: STORAGE_URI, value: 's3://a/b'}]}]";
    let canary = format!("canary: [{{trafficPercent: 10, predictor: {{name: next, {model}}}}}]");
    let spec = format!("predictor: {{{model}}}, {canary}");
    let mut live = running(&service(&format!("name: chat, {REQUIRED}"), &spec));
    live.configure("ingress", json!({"enableGatewayApi": true}));
    let key = key(Kind::InferenceService, "chat");
    status(&mut live, &key);
    for name in ["chat-predictor", "chat-next-predictor"] {
        let labels =
            json!({"app": format!("isvc.{name}"), "serving.kserve.io/inferenceservice": "chat"});
        let metadata = json!({"name": name, "namespace": "default", "labels": labels});
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        live.put(Kind::Pod, json!({"metadata": metadata, "status": ready}));
        let available = json!({"availableReplicas": 1, "conditions": [{"type": "Available", "status": "True"}]});
        live.patch(
            &Key::new(Kind::Deployment, "default", name),
            json!({"status": available}),
        );
    }
    let splits = |objects: Objects| {
        let by_route = objects
            .at("HTTPRoute/chat", "/spec")
            .to_string()
            .contains("chat-next");
        (
            objects.route().unwrap().components[0].redirect.is_some(),
            by_route,
        )
    };
    assert_eq!(splits(annotate(&mut live, &key, "none")), (true, false));
    live.second += 60;
    assert_eq!(splits(status(&mut live, &key)), (false, true));
}
