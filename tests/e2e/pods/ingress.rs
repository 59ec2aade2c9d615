//! From `salver install` to a prediction through an Ingress.

use serde_json::json;

use super::{grant_access, post, small, wait_until_ready};
use crate::operator::{await_condition, await_field, patch};
use crate::support::{Cluster, Run, Runtime, SALVER, ensure, eventually, repo};

#[test]
fn a_model_in_s3_is_served_updated_and_deleted() {
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let Some(()) = cluster.load_runtime(Runtime::MlServer) else {
        return;
    };
    let (Some(minio), Some(traefik)) = (cluster.start_minio(), cluster.start_traefik()) else {
        return;
    };

    let error = cluster
        .command(SALVER)
        .arg("install")
        .try_run()
        .expect_err("the node does not have the image yet");
    assert!(
        error.contains("cannot pull the image localhost/salver"),
        "{error}"
    );
    cluster.load_salver();

    cluster.command(SALVER).arg("install").run();

    grant_access(&cluster, "default", &minio);
    for folder in ["first", "second"] {
        minio.put(
            &format!("{folder}/model.joblib"),
            &repo("examples/iris/model.joblib"),
        );
    }
    let service = |name: &str, predictor| {
        let manifest = json!({"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": {"name": name}, "spec": {"predictor": predictor}});
        cluster.apply(&manifest.to_string());
    };
    let from = |uri: &str| {
        let model = json!({"modelFormat": {"name": "sklearn"}, "protocolVersion": "v2", "storageUri": uri, "resources": small()});
        json!({"serviceAccountName": "models", "model": model})
    };
    service("iris", from("s3://models/first"));
    wait_until_ready(&cluster, "iris");
    let status = &cluster.get("isvc", "iris")["status"];
    assert_eq!(
        (&status["url"], &status["clusterServingRuntimeName"]),
        (
            &json!("http://iris-default.example.com"),
            &json!("kserve-mlserver")
        )
    );
    let rows = json!({"inputs": [{"name": "x", "datatype": "FP64", "shape": [2, 4], "data": [6.8, 2.8, 4.8, 1.4, 5.0, 3.4, 1.5, 0.2]}]});
    let classify = || {
        post(
            &cluster,
            &traefik,
            "iris-default.example.com",
            "/v2/models/iris/infer",
            rows.clone(),
        )
        .map(|response| response["outputs"][0]["data"].clone())
    };
    assert_eq!(eventually("a prediction", classify), json!([1, 0]));

    super::needs_a_key_once_protected(
        &cluster,
        &traefik,
        "iris",
        "/v2/models/iris/infer",
        rows.clone(),
    );
    super::graph::passes_requests_to_iris(&cluster);

    let pulled = || {
        cluster.kubectl(&[
            "get",
            "pods",
            "-lcomponent=predictor",
            "-ojsonpath={.items[*].spec.initContainers[0].args[0]}",
        ])
    };
    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"predictor": from("s3://models/second")}}),
    );
    eventually("the new model alone", || {
        ensure(pulled() == "s3://models/second", pulled())
    });
    await_condition(&cluster, "iris", "LatestDeploymentReady", "True", "");
    assert_eq!(eventually("a prediction", classify), json!([1, 0]));

    patch(
        &cluster,
        "isvc/iris",
        json!({"spec": {"predictor": from("s3://models/wrong")}}),
    );
    await_condition(
        &cluster,
        "iris",
        "LatestDeploymentReady",
        "False",
        "s3://models/wrong",
    );
    await_field(
        &cluster,
        "isvc/iris",
        "/status/modelStatus/transitionStatus",
        "BlockedByFailedLoad",
    );
    await_condition(&cluster, "iris", "Ready", "True", "");
    assert_eq!(classify(), Ok(json!([1, 0])), "the old pod responds");

    service("lost", from("s3://models/nowhere"));
    let container = |image: &str| json!({"containers": [{"image": image, "command": ["sh", "-c", "exit 3"], "resources": small()}]});
    service("crash", container("docker.io/seldonio/mlserver:1.7.1"));
    service("imageless", container("localhost/absent:1"));
    service(
        "unknown",
        json!({"model": {"modelFormat": {"name": "sklearn"}, "runtime": "absent"}}),
    );
    await_condition(
        &cluster,
        "lost",
        "Ready",
        "False",
        "the model could not be downloaded: cannot pull s3://models/nowhere",
    );
    await_condition(
        &cluster,
        "crash",
        "Ready",
        "False",
        "container kserve-container keeps crashing, last with exit code 3",
    );
    await_condition(
        &cluster,
        "imageless",
        "Ready",
        "False",
        "the image localhost/absent:1 of container kserve-container cannot be pulled",
    );
    await_condition(
        &cluster,
        "unknown",
        "Ready",
        "False",
        "no ServingRuntime \"absent\"",
    );

    cluster.kubectl(&["delete", "isvc", "--all"]);
    eventually("everything to go", || {
        let left = cluster.try_kubectl(&[
            "get",
            "all,ingress,configmap,endpointslice",
            "-lserving.kserve.io/inferenceservice",
            "-oname",
        ])?;
        ensure(left.is_empty(), left)
    });
    let logs = cluster.kubectl(&[
        "logs",
        "-n",
        "kserve",
        "-lapp.kubernetes.io/name=salver-operator",
        "--tail=-1",
    ]);
    assert!(
        logs.contains("Created Deployment") && !logs.contains("forbidden"),
        "{logs}"
    );
}
