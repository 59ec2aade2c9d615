//! What wakes an LLMInferenceService, and what does not.

use super::*;

const POOL: &str = "inferencepool.inference.networking.k8s.io";

impl Operator<'_> {
    /// The passes over services alone, since a config's status follows them at its own pace.
    fn settle_services(&self) -> u64 {
        self.settle();
        let passes = self.metric(r#"salver_reconciles_total{kind="LLMInferenceService""#);
        assert!(passes > 0);
        passes
    }
}

fn route(name: &str, namespace: &str) -> String {
    format!(
        "{{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {{name: {name}, namespace: {namespace}}},
          spec: {{parentRefs: [{{name: {GATEWAY}, namespace: kserve}}]}}}}"
    )
}

#[test]
#[ignore = "slow: tests/run --all"]
fn gateways_routes_and_pools_wake_their_users_by_name_and_namespace() {
    let Some(cluster) = cluster() else { return };
    let operator = Operator::install(&cluster, &[]);
    cluster.apply(&llm(
        "chosen",
        "router: {route: {}, gateway: {refs: [{name: mine}]}}",
    ));
    cluster.apply(&llm(
        "routed",
        "router: {route: {http: {refs: [{name: mine}]}}}",
    ));
    await_condition(
        &cluster,
        "llmisvc/chosen",
        "GatewaysReady",
        "False",
        "Gateway default/mine does not exist",
    );
    await_condition(
        &cluster,
        "llmisvc/routed",
        "HTTPRoutesReady",
        "False",
        "HTTPRoute default/mine does not exist",
    );

    let passes = operator.settle_services();
    add_gateway(&cluster, "kserve", "mine", "192.0.2.2");
    add_gateway(&cluster, "default", "other", "192.0.2.3");
    cluster.apply(&route("mine", "kserve"));
    cluster.apply(&route("other", "default"));
    assert_eq!(
        operator.settle_services(),
        passes,
        "those have the name or the namespace, and not both"
    );

    add_gateway(&cluster, "default", "mine", "192.0.2.4");
    await_field(
        &cluster,
        "llmisvc/chosen",
        "/status/url",
        "http://192.0.2.4/default/chosen",
    );
    cluster.apply(&route("mine", "default"));
    accept(&cluster, "httproute/mine", "True");
    await_condition(&cluster, "llmisvc/routed", "HTTPRoutesReady", "True", "");
    add_gateway(&cluster, "kserve", GATEWAY, "192.0.2.5");
    await_field(
        &cluster,
        "llmisvc/routed",
        "/status/url",
        "http://192.0.2.5/",
    );

    cluster.apply(&llm("owner", "router: {scheduler: {}}"));
    cluster.apply(&llm(
        "guest",
        "router: {route: {}, scheduler: {pool: {ref: {name: owner-inference-pool}}}}",
    ));
    await_condition(&cluster, "llmisvc/owner", "InferencePoolReady", "True", "");
    assert_eq!(
        cluster.get("llmisvc", "owner")["status"]["router"],
        Value::Null,
        "the pool is reported only with a route"
    );
    patch(
        &cluster,
        "llmisvc/owner",
        json!({"spec": {"router": {"route": {}}}}),
    );
    await_field(
        &cluster,
        "llmisvc/owner",
        "/status/router/scheduler/inferencePool/name",
        "owner-inference-pool",
    );

    let passes = operator.settle_services();
    for (namespace, name) in [("kserve", "owner-inference-pool"), ("default", "other")] {
        let mut pool = cluster.get(POOL, "owner-inference-pool");
        pool["metadata"] = json!({"name": name, "namespace": namespace});
        cluster.apply(&pool.to_string());
    }
    assert_eq!(
        operator.settle_services(),
        passes,
        "no service refers to those pools"
    );
    for verdict in ["True", "False"] {
        accept(&cluster, &format!("{POOL}/owner-inference-pool"), verdict);
        for service in ["llmisvc/owner", "llmisvc/guest"] {
            await_condition(&cluster, service, "InferencePoolReady", verdict, "");
        }
    }
}

#[test]
#[ignore = "slow: tests/run --all"]
fn only_the_configuration_keys_that_a_service_reads_wake_it() {
    let Some(cluster) = cluster() else { return };
    let operator = Operator::install(&cluster, &[]);
    cluster.kubectl(&[
        "create",
        "secret",
        "generic",
        "hub",
        "--from-literal=HF_TOKEN=secret",
    ]);
    cluster.apply(&llm("chat", "").replace(
        "{name: chat}",
        "{name: chat, annotations: {example.com/secret: hub}}",
    ));
    await_field(
        &cluster,
        "service/chat-kserve-workload-svc",
        "/spec/ports/0/name",
        "http",
    );

    let passes = operator.settle_services();
    cluster.kubectl(&[
        "annotate",
        "-n",
        "kserve",
        "cm/inferenceservice-config",
        "note=1",
    ]);
    configure(&cluster, "logger", r#"{"defaultUrl": "http://elsewhere"}"#);
    configure(&cluster, "unknown", "{}");
    cluster.kubectl(&[
        "annotate",
        "-n",
        "kserve",
        "llminferenceserviceconfig/kserve-config-llm-template",
        "note=1",
    ]);
    assert_eq!(operator.settle_services(), passes);

    let initializer = "/spec/template/spec/initContainers/0";
    configure(
        &cluster,
        "ingress",
        r#"{"enableLLMInferenceServiceTLS": true}"#,
    );
    await_field(
        &cluster,
        "service/chat-kserve-workload-svc",
        "/spec/ports/0/name",
        "https",
    );
    configure(&cluster, "storageInitializer", r#"{"memoryLimit": "3Gi"}"#);
    await_field(
        &cluster,
        "deployment/chat-kserve",
        &format!("{initializer}/resources/limits/memory"),
        "3Gi",
    );
    configure(
        &cluster,
        "credentials",
        r#"{"storageSecretNameAnnotation": "example.com/secret"}"#,
    );
    await_mention(
        &cluster,
        "deployment/chat-kserve",
        initializer,
        "HF_TOKEN",
        true,
    );
}

#[test]
#[ignore = "slow: tests/run --all"]
fn a_config_reaches_its_users_and_outlasts_them() {
    let Some(cluster) = cluster() else { return };
    let _operator = Operator::install(&cluster, &[]);
    cluster.apply(&llm("chat", "baseRefs: [{name: size}]"));
    await_condition(
        &cluster,
        "llmisvc/chat",
        "Ready",
        "False",
        "no LLMInferenceServiceConfig \"size\"",
    );
    for replicas in [2, 3] {
        cluster.apply(&format!(
            "{{apiVersion: serving.kserve.io/v1alpha1, kind: LLMInferenceServiceConfig, metadata: {{name: size}}, spec: {{replicas: {replicas}}}}}"
        ));
        await_field(
            &cluster,
            "deployment/chat-kserve",
            "/spec/replicas",
            replicas,
        );
    }
    let error = cluster.try_kubectl(&[
        "delete",
        "-n",
        "kserve",
        "llminferenceserviceconfig/kserve-config-llm-template",
    ]);
    let error = error.unwrap_err();
    assert!(error.contains("(Forbidden)"), "{error}");
    assert!(error.contains("services need, so it cannot be deleted"));

    let config = "llminferenceserviceconfig/size";
    await_condition(
        &cluster,
        config,
        "ConfigInUse",
        "True",
        "1 LLMInferenceService",
    );
    cluster.kubectl(&["delete", config, "--wait=false"]);
    await_mention(
        &cluster,
        config,
        "/status/conditions",
        "DeletionBlocked",
        true,
    );
    patch(
        &cluster,
        "llmisvc/chat",
        json!({"spec": {"baseRefs": null}}),
    );
    await_gone(&cluster, config);
    assert_eq!(
        cluster.get("deployment", "chat-kserve")["spec"]["replicas"],
        3,
        "unset replicas leave the count alone"
    );
}
