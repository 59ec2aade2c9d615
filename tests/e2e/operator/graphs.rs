//! InferenceGraph. What its objects look like is for tests/parity.

use super::*;

const ROUTER: &str = "/spec/template/spec/containers/0";

fn graph(steps: &str) -> String {
    format!(
        "{{apiVersion: serving.kserve.io/v1alpha1, kind: InferenceGraph, metadata: {{name: chain}},
          spec: {{nodes: {{root: {{routerType: Sequence, steps: [{steps}]}}}}}}}}"
    )
}

#[test]
fn a_graph_follows_its_services_and_its_router_and_outlasts_an_upgrade() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &["--image=salver:old"]);
    let error = cluster.try_apply(&graph("{nodeName: root}")).unwrap_err();
    assert!(error.contains("cycle: root -> root"), "{error}");

    cluster.apply(&graph("{serviceName: iris}"));
    await_condition(
        &cluster,
        "ig/chain",
        "Ready",
        "False",
        "InferenceService iris, which does not exist",
    );
    deploy(&cluster, "iris", &service("iris", "", ""));
    let argument = |path: &str| {
        let step = format!(
            r#"{{"serviceName":"iris","serviceUrl":"http://iris-predictor.default.svc.cluster.local{path}"}}"#
        );
        json!([
            "--graph-json",
            format!(
                r#"{{"nodes":{{"root":{{"routerType":"Sequence","steps":[{step}]}}}},"resources":{{}}}}"#
            )
        ])
    };
    let router = |field: &str, wanted: Value| {
        await_field(
            &cluster,
            "deployment/chain",
            &format!("{ROUTER}/{field}"),
            wanted,
        )
    };
    router("args", argument("/v1/models/iris:predict"));
    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"predictor": {"model": {"protocolVersion": "v2"}}}}),
    );
    router("args", argument("/v2/models/iris/infer"));

    for (is_up, truth, event) in [
        (true, "True", "InferenceGraphReady"),
        (false, "False", "InferenceGraphNotReady"),
    ] {
        mark_available(&cluster, "chain", is_up);
        await_condition(&cluster, "ig/chain", "Ready", truth, "");
        await_event(&cluster, "chain", event);
    }

    operator.settle();
    let before = writes(&cluster);
    let mut operator = operator;
    operator
        .arguments
        .retain(|argument| !argument.starts_with("--image"));
    let _operator = operator.restart(&["--image=salver:new"]);
    assert_eq!(
        writes(&cluster),
        before + 1,
        "one note, that the router's image is pending"
    );
    router("image", json!("salver:old"));
    patch(&cluster, "ig/chain", json!({"spec": {"maxReplicas": 2}}));
    router("image", json!("salver:new"));

    mark_available(&cluster, "chain", true);
    cluster.kubectl(&["delete", "isvc/iris"]);
    await_condition(
        &cluster,
        "ig/chain",
        "Ready",
        "False",
        "which does not exist",
    );
    router("image", json!("salver:new"));
    cluster.kubectl(&["annotate", "ig/chain", "serving.kserve.io/stop=true"]);
    ["deployment/chain", "service/chain", "hpa/chain"]
        .iter()
        .for_each(|child| await_gone(&cluster, child));
}
