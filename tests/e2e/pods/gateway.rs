//! Transformers, explainers and canaries behind the Gateway API, and KServe's own Python client.

use serde_json::{Value, json};

use super::{add_gateway, post, small, wait_until_ready};
use crate::operator::{await_condition, await_gone, configure, patch};
use crate::support::{Cluster, Run, Runtime, SALVER, ensure, eventually, provided, repo};

const IMAGE: &str = "localhost/kserve-python:test";

/// A container that plays `part` of `servers.py`, and signs its responses with `mark`.
fn server(part: &str, mark: &str) -> Value {
    let env =
        [("PART", part), ("MARK", mark)].map(|(name, value)| json!({"name": name, "value": value}));
    let command = ["python", "-c", include_str!("servers.py")];
    json!({"name": "kserve-container", "image": IMAGE, "command": command, "env": env, "resources": small()})
}

#[test]
#[ignore = "slow: tests/run --all"]
fn components_canaries_and_the_kserve_client_work_behind_a_gateway() {
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let Some(()) = cluster.install_crds("gateway-api") else {
        return;
    };
    let Some(()) = cluster.load_runtime(Runtime::KServe) else {
        return;
    };
    let (Some(traefik), Some(python)) = (
        cluster.start_traefik(),
        provided("SALVER_TEST_KSERVE_PYTHON"),
    ) else {
        return;
    };
    cluster.load_salver();
    cluster.apply(&cluster.command(SALVER).args(["install", "--print"]).run());
    eventually("the configuration", || {
        cluster.try_kubectl(&["get", "-n", "kserve", "cm/inferenceservice-config"])
    });
    configure(
        &cluster,
        "ingress",
        r#"{"enableGatewayApi": true, "pathTemplate": "/serving/{{.Namespace}}/{{.Name}}"}"#,
    );
    add_gateway(&cluster, &traefik);
    let mut predictor = server("predictor", "stable");
    predictor["args"] = json!(["--model_name={{.Name}}"]);
    let runtime = json!({"supportedModelFormats": [{"name": "double", "autoSelect": true}], "containers": [predictor]});
    cluster.apply(&json!({"apiVersion": "serving.kserve.io/v1alpha1", "kind": "ServingRuntime", "metadata": {"name": "double"}, "spec": runtime}).to_string());

    // A model that names no storage would be a multi-model server, so this one mounts an empty
    // claim.
    let volume = json!({"capacity": {"storage": "1Mi"}, "accessModes": ["ReadOnlyMany"], "hostPath": {"path": cluster.folder("model")}});
    cluster.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "model"}, "spec": volume})
            .to_string(),
    );
    cluster.apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: model}, spec: \
         {accessModes: [ReadOnlyMany], resources: {requests: {storage: 1Mi}}}}",
    );
    let model = json!({"modelFormat": {"name": "double"}, "storageUri": "pvc://model"});
    let spec = json!({
        "predictor": {"model": model},
        "transformer": {"containers": [server("transformer", "")]},
        "explainer": {"containers": [server("explainer", "")]},
    });
    cluster.apply(&json!({"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": {"name": "math"}, "spec": spec}).to_string());
    wait_until_ready(&cluster, "math");

    let ask =
        |host: &str, path: &str| post(&cluster, &traefik, host, path, json!({"instances": [20]}));
    let predict = || ask("math-default.example.com", "/v1/models/math:predict");
    let (transformed, explained) = (
        json!({"predictions": [42], "by": "stable"}),
        json!({"explained": [40]}),
    );
    assert_eq!(eventually("a prediction", predict), transformed);
    for (host, prefix) in [
        ("math-default.example.com", ""),
        ("example.com", "/serving/default/math"),
    ] {
        assert_eq!(
            eventually("a prediction", || ask(
                host,
                &format!("{prefix}/v1/models/math:predict")
            )),
            transformed
        );
        assert_eq!(
            eventually("an explanation", || ask(
                host,
                &format!("{prefix}/v1/models/math:explain")
            )),
            explained
        );
    }
    assert_eq!(
        ask(
            "math-predictor-default.example.com",
            "/v1/models/math:predict"
        )
        .unwrap()["predictions"],
        json!([40])
    );
    assert!(
        ask("example.com", "/v1/models/math:predict").is_err(),
        "the service claims only its own prefix"
    );

    let (path, body) = ("/v1/models/math:predict", json!({"instances": [20]}));
    super::needs_a_key_once_protected(&cluster, &traefik, "math", path, body);

    let canary = json!({"name": "next", "model": {"modelFormat": {"name": "double"}, "env": [{"name": "MARK", "value": "canary"}]}});
    patch(
        &cluster,
        "isvc/math",
        json!({"spec": {"transformer": null, "explainer": null, "canary": [{"predictor": canary, "trafficPercent": 20}]}}),
    );
    await_condition(&cluster, "math", "CanaryPredictorReady", "True", "");
    eventually("the canary to respond", || {
        ensure(
            predict()?["by"] == "canary",
            "only the stable predictor has",
        )
    });
    let by_canary = (0..200)
        .filter(|_| predict().unwrap()["by"] == "canary")
        .count();
    assert!(
        (25..=55).contains(&by_canary),
        "the canary served {by_canary} of 200"
    );

    patch(
        &cluster,
        "isvc/math",
        json!({"metadata": {"annotations": {"serving.kserve.io/stop": "true"}}, "spec": {"canary": null}}),
    );
    await_condition(&cluster, "math", "Stopped", "True", "");
    await_gone(&cluster, "deployments,httproutes");
    eventually("requests to fail", || {
        ensure(predict().is_err(), "it still responds")
    });
    cluster.kubectl(&["annotate", "isvc/math", "serving.kserve.io/stop-"]);
    wait_until_ready(&cluster, "math");
    assert_eq!(
        eventually("a prediction", predict)["predictions"],
        json!([40])
    );

    super::sidecar::log_and_batch(&cluster, &python, |body| {
        post(
            &cluster,
            &traefik,
            "math-default.example.com",
            "/v1/models/math:predict",
            body,
        )
    });
    cluster
        .command(python)
        .arg(repo("tests/e2e/pods/client.py"))
        .run();
}
