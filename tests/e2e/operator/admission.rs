//! The webhooks, as kubectl meets them.

use serde_json::json;

use super::*;

#[test]
fn admission_defaults_and_refuses_at_every_depth() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    let legacy = "
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: iris}
spec: {predictor: {sklearn: {storageUri: 's3://m/iris', resources: {limits: {cpu: 0.5}}, livenessProbe: {grpc: {port: 1}}}}}
";
    cluster
        .command("kubectl")
        .args(["apply", "-f-", "--warnings-as-errors"])
        .input(legacy)
        .run();
    await_field(
        &cluster,
        "isvc/iris",
        "/metadata/finalizers",
        json!(["inferenceservice.finalizers"]),
    );
    let stored = cluster.get("isvc", "iris");
    let model = &stored["spec"]["predictor"]["model"];
    assert_eq!(
        (
            &model["modelFormat"]["name"],
            &model["resources"]["limits"]["cpu"]
        ),
        (&json!("sklearn"), &json!("500m"))
    );
    assert_eq!(
        model["livenessProbe"]["grpc"]["service"], "",
        "a default inside an open subtree"
    );
    assert_eq!(
        stored["metadata"]["annotations"]["serving.kserve.io/deploymentMode"],
        "Standard"
    );
    await_field(&cluster, "isvc/iris", "/status/deploymentMode", "Standard");
    cluster.apply(legacy);
    assert_eq!(
        cluster.get("isvc", "iris")["metadata"]["generation"],
        1,
        "applying it again changes nothing"
    );

    let rejected = [
        (legacy.replace("storageUri", "storageURI"), "storageURI"),
        (legacy.replace("limits", "limit"), "resources.limit: unknown field; did you mean `limits`?"),
        (legacy.replace("0.5", "lots"), "\"lots\" is not a quantity"),
        (legacy.replace("name: iris", &format!("name: {}", "i".repeat(49))), "the limit here is 48"),
        (service("iris", "serving.kserve.io/deploymentMode: Knative", ""), "cannot change from Standard to Knative"),
        (legacy.replace("limits: {cpu: 0.5}", "requests: {nvidia.com/gpu: 1}"), "needs an equal limit"),
        (service("rose", "salver.dev/idle-second: '5'", ""), "did you mean salver.dev/idle-seconds?"),
        (service("rose", "", "minReplicas: 3, maxReplicas: 2"), "cannot be greater than maxReplicas"),
        (
            "{apiVersion: serving.kserve.io/v1alpha1, kind: ServingRuntime, metadata: {name: r}, spec: {containers: [{name: c, env: [{name: A, valu: b}]}]}}".to_owned(),
            "did you mean `value`?",
        ),
    ];
    for (manifest, cause) in rejected {
        let error = cluster.try_apply(&manifest).expect_err(cause);
        assert!(error.contains(cause), "{error}");
    }
    let warned = cluster
        .command("kubectl")
        .args(["apply", "-f-", "--warnings-as-errors"])
        .input(service("zero", "", "minReplicas: 0"))
        .try_run();
    assert!(warned.unwrap_err().contains("minReplicas: 0 has no effect"));

    // Neither the CRD nor the defaulting drops a pod field of a newer Kubernetes.
    let warned = cluster
        .command("kubectl")
        .args(["apply", "-f-", "--warnings-as-errors"])
        .input(service("newer", "", "numaAware: true"))
        .try_run();
    assert!(
        warned
            .unwrap_err()
            .contains("numaAware: is not a field of Kubernetes")
    );
    assert_eq!(
        cluster.get("isvc", "newer")["spec"]["predictor"]["numaAware"],
        true
    );
}

#[test]
fn a_pod_gets_its_initializer_and_credentials_or_is_refused_with_the_cause() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    cluster.apply(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, secrets: [{name: hub}]}",
    );
    let pod = "
apiVersion: v1
kind: Pod
metadata:
  name: model
  labels: {serving.kserve.io/inferenceservice: iris}
  annotations: {internal.serving.kserve.io/storage-initializer-sourceuri: 'hf://org/model'}
spec: {containers: [{name: kserve-container, image: server}]}
";
    assert!(
        cluster
            .try_apply(pod)
            .unwrap_err()
            .contains("the Secret \"hub\" does not exist")
    );

    cluster.kubectl(&[
        "create",
        "secret",
        "generic",
        "hub",
        "--from-literal=HF_TOKEN=hf_private",
    ]);
    cluster.apply(pod);
    let pod = cluster.get("pod", "model");
    let initializer = &pod["spec"]["initContainers"][0];
    assert_eq!(
        initializer["args"],
        json!(["hf://org/model", "/mnt/models"])
    );
    assert_eq!(
        initializer["env"][0]["valueFrom"]["secretKeyRef"],
        json!({"name": "hub", "key": "HF_TOKEN"})
    );
    assert!(!pod.to_string().contains("hf_private"));
}

#[test]
fn certificates_are_renewed_with_no_failed_admission() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &["--certificate-lifetime=15"]);
    let mut expiries = std::collections::BTreeSet::new();
    // The third certificate is issued after the first has run out.
    eventually("two renewals", || {
        cluster
            .command("kubectl")
            .args(["create", "-f-", "--dry-run=server"])
            .input(service("iris", "", ""))
            .run();
        expiries.insert(operator.metric("salver_certificate_expiry_timestamp_seconds"));
        ensure(expiries.len() > 2, expiries.len())
    });
    // A new connection checks the newest certificate against the registered authority.
    cluster.apply(&service("iris", "", ""));
    let _operator = operator.restart(&[]);
    cluster.apply(&service("rose", "", ""));
}
