//! A change reaches the services that read what changed, and no others.

use serde_json::json;

use super::*;

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn runtime(name: &str, format: &str, image: &str) -> String {
    format!(
        "
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata: {{name: {name}}}
spec:
  supportedModelFormats: [{{name: {format}, autoSelect: true}}]
  containers: [{{name: kserve-container, image: '{image}'}}]
"
    )
}

#[test]
fn a_runtime_edit_reaches_its_users_only_and_a_new_runtime_moves_nobody() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    deploy(&cluster, "iris", &service("iris", "", ""));
    cluster.apply(&service("rare", "", "").replace("sklearn", "rare"));
    let ready = await_condition(
        &cluster,
        "rare",
        "Ready",
        "False",
        "no runtime supports the model format \"rare\"",
    );
    assert_eq!(ready["reason"], "NoSupportingRuntime");
    await_field(
        &cluster,
        "isvc/rare",
        "/status/modelStatus/transitionStatus",
        "InvalidSpec",
    );

    cluster.apply(&runtime("rare-server", "rare", "rare:1"));
    await_field(&cluster, "deployment/rare-predictor", IMAGE, "rare:1");
    cluster.kubectl(&["delete", "isvc/rare"]);

    // A runtime in the namespace beats the cluster's, and iris would choose it now.
    let passes = operator.settle();
    cluster.apply(&runtime("better", "sklearn", "better:1"));
    cluster.apply(&runtime("rare-server", "rare", "rare:2"));
    assert_eq!(operator.settle(), passes, "no service read either runtime");
    cluster.apply(&service("rose", "", ""));
    await_field(&cluster, "deployment/rose-predictor", IMAGE, "better:1");

    let untouched = cluster.get("deployment", "iris-predictor");
    cluster.apply(&runtime("better", "sklearn", "better:2"));
    await_field(&cluster, "deployment/rose-predictor", IMAGE, "better:2");
    let _operator = operator.restart(&[]);
    assert_eq!(cluster.get("deployment", "iris-predictor"), untouched);

    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"predictor": {"maxReplicas": 2}}}),
    );
    await_field(
        &cluster,
        "isvc/iris",
        "/status/servingRuntimeName",
        "better",
    );
}

#[test]
fn a_configuration_key_wakes_its_readers_and_a_malformed_one_changes_nothing() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let mut operator = Operator::install(&cluster, &[]);
    deploy(&cluster, "iris", &service("iris", "", ""));
    assert!(cluster.get("ingress", "iris")["spec"]["ingressClassName"].is_null());

    configure(&cluster, "ingress", r#"{"ingressDomain": "models.test"}"#);
    await_field(
        &cluster,
        "isvc/iris",
        "/status/url",
        "http://iris-default.models.test",
    );

    let passes = operator.settle();
    configure(&cluster, "logger", r#"{"defaultUrl": "http://elsewhere"}"#);
    assert_eq!(operator.settle(), passes);
    configure(&cluster, "ingress", r#"{"ingressDomain": "#);
    operator
        .process
        .wait_for_log("the key `ingress` is invalid");
    assert_eq!(operator.metric("salver_config_errors"), 1);
    await_condition(
        &cluster,
        "iris",
        "ConfigurationValid",
        "False",
        "its last valid value holds",
    );
    deploy(&cluster, "rose", &service("rose", "", ""));
    assert_eq!(
        cluster.get("isvc", "rose")["status"]["url"],
        "http://rose-default.models.test"
    );
}

#[test]
fn the_operator_never_overwrites_an_edited_runtime_or_configuration() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    patch(
        &cluster,
        "clusterservingruntime/kserve-sklearnserver",
        json!({"spec": {"containers": [{"name": "kserve-container", "image": "mine"}]}}),
    );
    configure(&cluster, "ingress", r#"{"ingressClassName": "mine"}"#);
    cluster.apply(&service("first", "", ""));

    let _operator = operator.restart(&[]);
    deploy(&cluster, "iris", &service("iris", "", ""));
    await_field(&cluster, "deployment/iris-predictor", IMAGE, "mine");
    await_field(&cluster, "ingress/iris", "/spec/ingressClassName", "mine");
}

#[test]
fn the_ca_bundle_follows_its_source_into_a_services_namespace() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    let bundle = |text| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: ca, namespace: kserve}}, data: \
             {{cabundle.crt: {text}}}}}"
        )
    };
    configure(
        &cluster,
        "storageInitializer",
        r#"{"caBundleConfigMapName": "ca"}"#,
    );
    cluster.apply(&service("iris", "", ""));
    await_condition(
        &cluster,
        "iris",
        "Ready",
        "False",
        "caBundleConfigMapName needs a ConfigMap \"ca\"",
    );
    for text in ["first", "second"] {
        cluster.apply(&bundle(text));
        await_field(
            &cluster,
            "configmap/global-ca-bundle",
            "/data/cabundle.crt",
            text,
        );
    }
    cluster.kubectl(&["delete", "isvc/iris"]);
    assert!(cluster.get("configmap", "global-ca-bundle")["metadata"]["ownerReferences"].is_null());
}
