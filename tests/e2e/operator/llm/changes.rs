//! A running service follows its spec, and otherwise stays still.

use super::*;

const SECRET: &str = "chat-kserve-self-signed-certs";
const SCHEDULER: &str = "deployment/chat-kserve-router-scheduler";
const ARGUMENTS: &str = "/spec/template/spec/containers/0/args";

fn edit(cluster: &Cluster, spec: Value) {
    patch(cluster, "llmisvc/chat", json!({"spec": spec}));
}

#[test]
fn labels_rules_prefill_and_the_scheduler_follow_the_spec() {
    let Some(cluster) = cluster() else { return };
    let operator = Operator::install(&cluster, &[]);
    let rule = |path: &str| json!({"matches": [{"path": {"value": path}}], "backendRefs": [{"name": "mine", "port": 80}]});
    let route = |rules: &[Value]| json!({"http": {"spec": {"rules": rules}}});
    cluster.apply(&llm(
        "chat",
        &format!(
            "labels: {{team: a}}, router: {{scheduler: {{}}, route: {}}}",
            route(&[rule("/a"), rule("/b")])
        ),
    ));
    await_mention(
        &cluster,
        "httproute/chat-kserve-route",
        "/spec/rules",
        "/b",
        true,
    );
    let mut selector = cluster.get("deployment", "chat-kserve")["spec"]["selector"].take();

    edit(
        &cluster,
        json!({"labels": {"team": "b"}, "prefill": {}, "router": {"route": route(&[rule("/a")])}}),
    );
    await_field(
        &cluster,
        "deployment/chat-kserve",
        "/spec/template/metadata/labels/team",
        "b",
    );
    await_mention(
        &cluster,
        "httproute/chat-kserve-route",
        "/spec/rules",
        "/b",
        false,
    );
    await_mention(&cluster, SCHEDULER, ARGUMENTS, "prefill-filter", true);
    selector["matchLabels"]
        .as_object_mut()
        .unwrap()
        .remove("llm-d.ai/role");
    let terms = cluster.get("deployment", "chat-kserve")["spec"]["selector"]["matchLabels"].take();
    assert!(
        selector["matchLabels"]
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, value)| terms[key] == *value)
    );
    assert_eq!(terms["team"], Value::Null);

    edit(
        &cluster,
        json!({"router": {"scheduler": {"config": {"inline": {"apiVersion": "llm-d.ai/v1alpha1", "kind": "EndpointPickerConfig", "plugins": [{"type": "prefill-filter", "name": "mine"}]}}}}}),
    );
    await_mention(&cluster, SCHEDULER, ARGUMENTS, "mine", true);
    edit(&cluster, json!({"router": {"scheduler": {"config": null}}}));
    await_mention(&cluster, SCHEDULER, ARGUMENTS, "mine", false);

    operator.settle();
    let before = writes(&cluster);
    let _operator = operator.restart(&["--image=salver:next"]);
    assert_eq!(
        writes(&cluster),
        before + 2,
        "an upgrade only notes that the engines' initializers are pending"
    );

    edit(&cluster, json!({"router": {"scheduler": null}}));
    for gone in [
        SCHEDULER,
        "sa/chat-epp-sa",
        "role/chat-epp-role",
        "rolebinding/chat-epp-rb",
        "clusterrolebinding/default-chat-epp-auth-rb",
    ] {
        await_gone(&cluster, gone);
    }
    cluster.kubectl(&["annotate", "llmisvc/chat", "serving.kserve.io/stop=true"]);
    for gone in [
        "deployment/chat-kserve",
        "httproute/chat-kserve-route",
        &format!("secret/{SECRET}"),
    ] {
        await_gone(&cluster, gone);
    }
    cluster.kubectl(&["annotate", "llmisvc/chat", "serving.kserve.io/stop-"]);
    await_field(
        &cluster,
        &format!("secret/{SECRET}"),
        "/type",
        "kubernetes.io/tls",
    );
}

#[test]
fn the_old_pods_serve_on_while_an_engine_takes_the_decode_role() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    cluster.apply(&llm("chat", ""));
    start_pods(&cluster);
    cluster.kubectl(&["scale", "deployment/chat-kserve", "--replicas=2"]);
    start_pods(&cluster);
    let roles = || {
        let engines = "-lapp.kubernetes.io/component=llminferenceservice-workload";
        let roles = cluster.kubectl(&[
            "get",
            "pods",
            engines,
            r"-ojsonpath={.items[*].metadata.labels.llm-d\.ai/role}",
        ]);
        let mut roles = Vec::from_iter(roles.split(' '));
        roles.sort();
        roles.join(" ")
    };

    edit(&cluster, json!({"prefill": {}}));
    eventually("a new pod beside the old ones", || {
        assert!(roles().starts_with("both both"), "{}", roles());
        ensure(roles() == "both both decode", roles())
    });
    start_pods(&cluster);
    eventually("the old pods to go", || {
        ensure(roles() == "decode decode", roles())
    });
}

/// What openssl makes of the service's certificate.
fn certificate(cluster: &Cluster) -> String {
    let read = format!(
        "kubectl get secret {SECRET} -o 'jsonpath={{.data.tls\\.crt}}' | openssl base64 -d -A | \
         openssl x509 -noout -text"
    );
    cluster.command("sh").args(["-c", &read]).run()
}

#[test]
fn a_pending_pod_causes_no_write_and_a_key_is_never_replaced() {
    let Some(cluster) = cluster() else { return };
    let operator = Operator::install(&cluster, &[]);
    cluster.apply(&llm("chat", ""));
    await_field(
        &cluster,
        "deployment/chat-kserve",
        "/metadata/name",
        "chat-kserve",
    );
    operator.settle();
    let first = certificate(&cluster);
    assert!(first.contains("P-256"), "{first}");

    let before = writes(&cluster);
    let labels =
        "--labels=app.kubernetes.io/name=chat,app.kubernetes.io/part-of=llminferenceservice";
    cluster.kubectl(&["run", "engine", "--image=engine", labels]);
    operator.settle();
    assert_eq!(writes(&cluster), before);

    let key = std::process::Command::new("sh")
        .args([
            "-c",
            "openssl genpkey -quiet -algorithm RSA | openssl base64 -A",
        ])
        .run();
    patch(
        &cluster,
        &format!("secret/{SECRET}"),
        json!({"data": {"tls.key": key.trim()}}),
    );
    report(
        &cluster,
        "default",
        "pod/engine",
        json!({"podIP": "10.9.8.7", "podIPs": [{"ip": "10.9.8.7"}]}),
    );
    let reissued = eventually("the pod's address", || {
        Some(certificate(&cluster))
            .filter(|text| text.contains("10.9.8.7"))
            .ok_or("not yet".to_owned())
    });
    assert!(
        reissued.contains("rsaEncryption")
            && reissued.contains("chat-kserve-workload-svc.default.svc"),
        "{reissued}"
    );
    assert_eq!(cluster.get("secret", SECRET)["data"]["tls.key"], key.trim());
}

#[test]
fn deletion_ends_when_a_named_account_is_gone() {
    let Some(cluster) = cluster() else { return };
    let _operator = Operator::install(&cluster, &[]);
    cluster.apply(&llm(
        "chat",
        "router: {scheduler: {template: {serviceAccountName: mine}}}",
    ));
    await_condition(
        &cluster,
        "llmisvc/chat",
        "Ready",
        "False",
        "the ServiceAccount \"mine\" does not exist",
    );
    cluster.kubectl(&["create", "serviceaccount", "mine"]);
    await_field(
        &cluster,
        "clusterrolebinding/default-chat-epp-auth-rb",
        "/subjects/0/name",
        "mine",
    );
    cluster.kubectl(&["delete", "serviceaccount/mine"]);
    cluster.kubectl(&["delete", "llmisvc/chat", "--wait=false"]);
    await_gone(&cluster, "llmisvc/chat");
    await_gone(&cluster, "clusterrolebinding/default-chat-epp-auth-rb");
}

#[test]
#[ignore = "slow: tests/run --all"]
fn writing_a_service_back_as_v1alpha1_loses_nothing() {
    let Some(cluster) = cluster() else { return };
    let _operator = Operator::install(&cluster, &[]);
    cluster.apply(
        &llm("chat", "kvCacheOffloading: {cpu: 1Gi}")
            .replace("name: chat}, kv", "confidential: {enabled: true}}, kv"),
    );
    let mut spec = cluster.get("llmisvc", "chat")["spec"].take();
    assert_eq!(spec["model"]["confidential"]["enabled"], true);

    let mut old = cluster.get("llminferenceservices.v1alpha1.serving.kserve.io", "chat");
    assert_eq!(old["spec"]["kvCacheOffloading"], Value::Null);
    (
        old["spec"]["replicas"],
        old["spec"]["model"]["criticality"],
        spec["replicas"],
    ) = (json!(2), json!("Critical"), json!(2));
    old["metadata"]
        .as_object_mut()
        .unwrap()
        .remove("resourceVersion");
    cluster.apply(&old.to_string());
    let new = cluster.get("llmisvc", "chat");
    assert_eq!(new["spec"], spec);
    assert_eq!(
        new["metadata"]["annotations"]["internal.serving.kserve.io/model-criticality"],
        "Critical"
    );
}

#[test]
fn a_group_shares_traffic_among_its_ready_members() {
    let Some(cluster) = cluster() else { return };
    let _operator = Operator::install(&cluster, &[]);
    for (name, weight) in [("blue", 9), ("green", 1)] {
        let spec = format!("router: {{route: {{group: chat, weight: {weight}}}}}");
        cluster.apply(
            &llm(name, &spec).replace(&format!("name: {name}}}, router"), "name: chat}, router"),
        );
        accept(&cluster, &format!("httproute/{name}-kserve-route"), "True");
        await_condition(
            &cluster,
            &format!("llmisvc/{name}"),
            "RouterReady",
            "True",
            "",
        );
    }
    let shares = |is_wanted| {
        await_mention(
            &cluster,
            "httproute/blue-kserve-route",
            "/spec/rules",
            "green-kserve",
            is_wanted,
        )
    };
    shares(false);
    mark_available(&cluster, "green-kserve", true);
    shares(true);
    await_field(
        &cluster,
        "llmisvc/blue",
        "/status/router/group/members/1/weight",
        1,
    );
    cluster.kubectl(&["delete", "llmisvc/green"]);
    assert!(
        !text_at(&cluster, "httproute/blue-kserve-route", "/spec/rules")
            .unwrap()
            .contains("green-kserve")
    );
}
