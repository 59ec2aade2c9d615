//! From the last release to this one, with each kind of workload and a canary under way.

use super::*;
use crate::support::previous_release;

const CHART: &str = "labels: {helm.sh/chart: models-1}";
const OTHERS: &str = "
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata: {name: tgi}
spec: {supportedModelFormats: [{name: tgi, autoSelect: true}], containers: [{name: kserve-container, image: tgi, args: [--port=3000]}]}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: flags}
spec: {predictor: {model: {modelFormat: {name: tgi}, args: [--port=4000]}, storageUris: [{uri: 's3://models/a'}]}}
---
apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata: {name: graph}
spec: {nodes: {root: {routerType: Sequence, steps: [{serviceUrl: 'http://plain-predictor'}]}}}
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata: {name: chat}
spec: {model: {uri: 'pvc://chat'}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: admin}}
";

fn canary(version: &str, percent: u32) -> String {
    service(
        &format!("canary, {CHART}"),
        "",
        &format!("canaryTrafficPercent: {percent}"),
    )
    .replace(&format!("models/canary, {CHART}"), version)
}

/// Each pod's UID, and each Deployment's template.
fn running(cluster: &Cluster) -> Vec<Value> {
    let identity = |it: Value| {
        json!([
            it["metadata"]["name"],
            it["metadata"]["uid"],
            it["spec"]["template"]
        ])
    };
    list(cluster, "pods,deployments")
        .into_iter()
        .map(identity)
        .collect()
}

fn pending(cluster: &Cluster) -> Vec<String> {
    let status: Value =
        serde_json::from_str(&cluster.command(SALVER).args(["status", "-ojson"]).run()).unwrap();
    let workloads = status["items"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it["pending"].as_array())
        .flatten();
    workloads
        .map(|it| it["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn an_upgrade_restarts_nothing_and_one_command_takes_what_is_pending() {
    let (Some(released), Some(cluster)) = (previous_release(), Cluster::with_controllers()) else {
        return;
    };
    let operator = Operator::install_with(released.as_ref(), &cluster, &["--gateway"]);
    cluster.apply(OTHERS);
    for manifest in [
        service(
            "plain",
            "",
            "logger: {mode: all}, containers: [{name: side, image: side, ports: [{containerPort: 1}]}]",
        ),
        service("account", "", "serviceAccountName: admin"),
        service(
            "paused",
            "serving.kserve.io/disable-auto-update: 'true'",
            "",
        ),
        service("labelled", "argocd.argoproj.io/sync-wave: '1'", ""),
        canary("v1/m", 20),
    ] {
        cluster.apply(&manifest);
    }
    operator.settle();
    start_pods(&cluster);
    await_condition(&cluster, "paused", "Ready", "True", "");
    await_condition(&cluster, "canary", "PredictorReady", "True", "");
    cluster.apply(&service("account", "", ""));
    cluster.apply(&canary("v2/m", 20));
    patch(
        &cluster,
        "isvc/paused",
        json!({"spec": {"predictor": {"model": {"storageUri": "s3://held/back"}}}}),
    );
    await_shares(&cluster, "canary", &[80, 20]);
    operator.settle();
    start_pods(&cluster);
    let before = running(&cluster);

    let mut install = cluster.command(SALVER);
    let said = String::from_utf8(
        install
            .args(["install", "--no-operator"])
            .output()
            .unwrap()
            .stderr,
    )
    .unwrap();
    assert!(
        said.contains("default/account: its pods run as the ServiceAccount admin"),
        "{said}"
    );
    let edited = "clusterservingruntime/kserve-mlserver";
    patch(
        &cluster,
        edited,
        json!({"spec": {"labels": {"mine": "yes"}}}),
    );
    let operator = operator.restart(&[]);
    assert_eq!(running(&cluster), before);
    await_shares(&cluster, "canary", &[80, 20]);
    let configurations = list(
        &cluster,
        "mutatingwebhookconfigurations,validatingwebhookconfigurations",
    );
    let names = Vec::from_iter(
        configurations
            .iter()
            .map(|it| it["metadata"]["name"].as_str().unwrap()),
    );
    assert!(
        names.len() == 2 && names.iter().all(|name| *name < "istio-"),
        "{names:?}"
    );
    let command = "/spec/containers/0/command/0";
    await_field(
        &cluster,
        "clusterservingruntime/kserve-vllmserver",
        command,
        "python3",
    );
    await_field(&cluster, edited, "/spec/labels/mine", "yes");
    // Commands read the operator's options from its Deployment.
    let print = cluster.command(SALVER).args(["install", "--print"]).run();
    let is_operator =
        |text: &&str| text.contains("\nkind: Deployment\n") && text.contains("- --gateway");
    cluster.apply(
        &print
            .split("\n---")
            .find(is_operator)
            .unwrap()
            .replace("replicas: 2", "replicas: 0"),
    );
    let expected = [
        "account-predictor",
        "canary-predictor-next",
        "chat-kserve",
        "flags-predictor",
        "graph",
        "labelled-predictor",
    ];
    assert_eq!(pending(&cluster), expected);
    assert!(await_event(&cluster, "account", "TemplateHoldsLeak").contains("admin"));
    let diff = cluster.command(SALVER).arg("diff").run();
    assert!(
        diff.contains("pending: update Deployment flags-predictor  [restarts pods]"),
        "{diff}"
    );

    // None of these is an input of a pod.
    cluster.kubectl(&[
        "annotate",
        "isvc",
        "labelled",
        "flags",
        "salver.dev/idle-seconds=9",
    ]);
    cluster.kubectl(&[
        "label",
        "isvc",
        "plain",
        "canary",
        "helm.sh/chart=models-2",
        "--overwrite",
    ]);
    patch(
        &cluster,
        "isvc/labelled",
        json!({"spec": {"predictor": {"maxReplicas": 2}}}),
    );
    patch(
        &cluster,
        "isvc/canary",
        json!({"spec": {"predictor": {"canaryTrafficPercent": 0}}}),
    );
    await_shares(&cluster, "canary", &[100, 0]);
    let operator = operator.restart(&[]);
    assert_eq!(running(&cluster), before);

    cluster
        .command(SALVER)
        .args(["rollout", "update", "account"])
        .run();
    await_field(
        &cluster,
        "deployment/account-predictor",
        "/spec/template/spec/serviceAccountName",
        Value::Null,
    );
    assert_eq!(pending(&cluster), expected[1..]);
    cluster
        .command(SALVER)
        .args(["rollout", "update", "--all"])
        .run();
    await_field(
        &cluster,
        "deployment/flags-predictor",
        "/spec/template/spec/containers/0/args",
        json!(["--port=4000"]),
    );
    operator.settle();
    assert_eq!(
        (pending(&cluster), cluster.command(SALVER).arg("diff").run()),
        (vec![], String::new())
    );
    for (deployment, uri) in [
        ("canary-predictor", "s3://v1/m"),
        ("canary-predictor-next", "s3://v2/m"),
        ("paused-predictor", "s3://models/paused"),
    ] {
        await_field(&cluster, &format!("deployment/{deployment}"), URI, uri);
    }
}
