//! Freezing, renaming and orphaning.

use serde_json::json;

use super::*;

const BACKEND: &str = "/spec/rules/0/http/paths/0/backend/service/name";

#[test]
fn a_frozen_service_keeps_its_children_and_still_reports_on_them() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    deploy(
        &cluster,
        "iris",
        &service("iris", "serving.kserve.io/disable-auto-update: 'true'", ""),
    );
    let deployment = || cluster.get("deployment", "iris-predictor")["spec"].take();
    let frozen = deployment();
    patch(
        &cluster,
        "clusterservingruntime/kserve-sklearnserver",
        json!({"spec": {"labels": {"new": "yes"}}}),
    );
    for (is_available, truth) in [(false, "False"), (true, "True")] {
        mark_available(&cluster, "iris-predictor", is_available);
        await_condition(&cluster, "iris", "Ready", truth, "");
    }
    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"predictor": {"model": {"storageUri": "s3://models/next"}}}}),
    );
    operator.settle();
    assert_eq!(deployment(), frozen);

    cluster.kubectl(&[
        "annotate",
        "isvc/iris",
        "serving.kserve.io/disable-auto-update-",
    ]);
    await_field(
        &cluster,
        "deployment/iris-predictor",
        URI,
        "s3://models/next",
    );
}

#[test]
fn a_renamed_predictor_takes_over_only_once_it_is_ready() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    deploy(&cluster, "iris", &service("iris", "", ""));
    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"predictor": {"name": "next", "model": {"storageUri": "s3://models/next"}}}}),
    );
    await_field(
        &cluster,
        "deployment/iris-next-predictor",
        URI,
        "s3://models/next",
    );
    operator.settle();
    await_field(&cluster, "ingress/iris", BACKEND, "iris-predictor");
    cluster.get("deployment", "iris-predictor");

    mark_available(&cluster, "iris-next-predictor", true);
    await_field(&cluster, "ingress/iris", BACKEND, "iris-next-predictor");
    await_gone(&cluster, "deployment/iris-predictor");
}

#[test]
fn orphaned_children_survive_and_are_adopted_again() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    cluster.apply(&service("iris", "", ""));
    await_field(&cluster, "hpa/iris-predictor", "/spec/minReplicas", 1);
    let uid = cluster.get("deployment", "iris-predictor")["metadata"]["uid"].take();
    cluster.kubectl(&["delete", "isvc/iris", "--cascade=orphan"]);

    cluster.apply(&service("iris", "", ""));
    let owner = cluster.get("isvc", "iris")["metadata"]["uid"].take();
    await_field(
        &cluster,
        "deployment/iris-predictor",
        "/metadata/ownerReferences/0/uid",
        owner,
    );
    assert_eq!(
        cluster.get("deployment", "iris-predictor")["metadata"]["uid"],
        uid
    );
}

#[test]
fn what_the_garbage_collector_missed_does_not_block_a_new_service_of_that_name() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    let graph =
        "{apiVersion: serving.kserve.io/v1alpha1, kind: InferenceGraph, metadata: {name: graph},
        spec: {nodes: {root: {routerType: Sequence, steps: [{serviceUrl: 'http://a'}]}}}}";
    for _ in 0..2 {
        cluster.apply(&format!("---\n{graph}"));
        let owner = cluster.get("ig", "graph")["metadata"]["uid"].take();
        await_field(
            &cluster,
            "hpa/graph",
            "/metadata/ownerReferences/0/uid",
            owner,
        );
        cluster.kubectl(&["delete", "ig/graph"]);
        cluster.get("deployment", "graph");
    }
}

#[test]
fn an_annotation_that_a_user_applied_is_still_theirs_after_a_status_is_written() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    let apply = |annotations| {
        let manifest = service("iris", annotations, "");
        cluster
            .command("kubectl")
            .args(["apply", "--server-side", "-f-"])
            .input(&manifest)
            .run()
    };
    apply("serving.kserve.io/stop: 'true'");
    await_condition(&cluster, "iris", "Stopped", "True", "");
    apply("");
    await_field(
        &cluster,
        "deployment/iris-predictor",
        "/metadata/name",
        "iris-predictor",
    );
}
