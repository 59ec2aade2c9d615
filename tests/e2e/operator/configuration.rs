//! An operator that starts while its configuration is broken or missing.

use super::*;

#[test]
fn a_missing_configuration_changes_nothing_and_is_named() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    configure(&cluster, "ingress", r#"{"disableIngressCreation": true}"#);
    operator.settle();
    deploy(&cluster, "iris", &service("iris", "", ""));
    cluster.kubectl(&["delete", "-nkserve", "cm/inferenceservice-config"]);

    let operator = operator.restart(&[]);
    deploy(&cluster, "rose", &service("rose", "", ""));
    operator.settle();
    assert_eq!(list(&cluster, "ingress"), [] as [Value; 0]);
    let status = cluster.command(SALVER).args(["status", "iris"]).run();
    assert!(
        status.contains("Cause: ConfigMissing: the ConfigMap inferenceservice-config is missing"),
        "{status}"
    );

    cluster
        .command(SALVER)
        .args(["install", "--no-operator"])
        .run();
    eventually("the cause to go", || {
        ensure(
            !cluster
                .command(SALVER)
                .arg("status")
                .run()
                .contains("ConfigMissing"),
            "it is there",
        )
    });
    assert_eq!(list(&cluster, "ingress"), [] as [Value; 0]);
}

#[test]
fn a_key_that_has_never_been_valid_fails_only_what_reads_it() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    cluster.kubectl(&["create", "namespace", "kserve"]);
    cluster.kubectl(&[
        "create",
        "-nkserve",
        "configmap",
        "inferenceservice-config",
        "--from-literal=router={",
    ]);
    let _operator = Operator::install(&cluster, &[]);
    deploy(&cluster, "iris", &service("iris", "", ""));
    assert!(
        !cluster.get("isvc", "iris")["status"]
            .to_string()
            .contains("ConfigurationValid")
    );

    cluster.apply(
        "{apiVersion: serving.kserve.io/v1alpha1, kind: InferenceGraph, metadata: {name: graph},
        spec: {nodes: {root: {routerType: Sequence, steps: [{serviceName: iris}]}}}}",
    );
    await_condition(
        &cluster,
        "ig/graph",
        "ConfigurationValid",
        "False",
        "the key `router` is invalid",
    );
    assert!(cluster.try_get("deployment", "graph").is_err());
    let status = cluster.command(SALVER).args(["status", "graph"]).run();
    assert!(status.contains("Cause: InvalidConfig"), "{status}");
    configure(&cluster, "router", "{}");
    await_field(&cluster, "deployment/graph", "/metadata/name", "graph");
}
