//! The test cluster and the packaging, with no operator. When these fail, suspect them before other
//! tests' subjects.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    Background, Cluster, Minio, Request, Run, Runtime, SALVER, SALVER_IMAGE, ensure, eventually,
    repo,
};

#[test]
fn a_loopback_cluster_runs_beside_another_and_goes_down() {
    let Some(first) = Cluster::up(&["--bare", "--loopback"]) else {
        return;
    };
    let Some(second) = Cluster::with_controllers() else {
        return;
    };

    first.kubectl(&["create", "configmap", "only-in-first"]);
    assert!(
        second
            .try_get("configmap", "only-in-first")
            .unwrap_err()
            .contains("NotFound")
    );
    assert_eq!(
        second.get("serviceaccount", "default")["kind"],
        "ServiceAccount"
    );

    let server = first.kubectl(&[
        "config",
        "view",
        "--output=jsonpath={.clusters[0].cluster.server}",
    ]);
    let address = server.trim_start_matches("https://");
    assert!(std::net::TcpStream::connect(address).is_ok());
    drop(first);
    eventually("the port to close", || {
        ensure(std::net::TcpStream::connect(address).is_err(), "it is open")
    });
}

#[test]
fn a_process_in_the_cluster_gets_signals_and_reports_its_status() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let script = "trap 'exit 7' TERM; echo waiting; while :; do sleep 0.1; done";
    let mut process = Background::start("sh", cluster.command("sh").args(["-c", script]));
    process.wait_for_log("waiting");
    assert_eq!(process.stop(Signal::TERM).code(), Some(7));
}

#[test]
#[ignore = "slow: tests/run --all"]
fn the_node_runs_our_images_behind_a_gateway() {
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let Some(()) = cluster.install_crds("gateway-api") else {
        return;
    };
    let Some(()) = cluster.load_runtime(Runtime::MlServer) else {
        return;
    };
    let Some(()) = cluster.load_runtime(Runtime::KServe) else {
        return;
    };
    let (Some(minio), Some(traefik)) = (cluster.start_minio(), cluster.start_traefik()) else {
        return;
    };
    cluster.load_salver();
    minio.put("iris/model.joblib", &repo("examples/iris/model.joblib"));

    let (endpoint, access_key, secret_key, port) = (
        &minio.endpoint,
        Minio::ACCESS_KEY,
        Minio::SECRET_KEY,
        traefik.port,
    );
    cluster.apply(&format!(
        r#"
apiVersion: v1
kind: Pod
metadata: {{name: iris, labels: {{app: iris}}}}
spec:
  securityContext: {{runAsNonRoot: true}}
  volumes: [{{name: models, emptyDir: {{}}}}]
  initContainers:
  - name: pull
    image: {SALVER_IMAGE}
    args: [pull, "s3://models/iris", /mnt/models]
    volumeMounts: [{{name: models, mountPath: /mnt/models}}]
    env:
    - {{name: AWS_ENDPOINT_URL, value: "http://{endpoint}"}}
    - {{name: AWS_ACCESS_KEY_ID, value: {access_key}}}
    - {{name: AWS_SECRET_ACCESS_KEY, value: {secret_key}}}
  - name: resolve
    image: localhost/kserve-python:test
    command: [python, -c, "import kserve, socket; socket.gethostbyname('iris.default')"]
  containers:
  - name: server
    image: docker.io/seldonio/mlserver:1.7.1
    volumeMounts: [{{name: models, mountPath: /mnt/models, readOnly: true}}]
    env:
    - {{name: MLSERVER_MODEL_NAME, value: iris}}
    - {{name: MLSERVER_MODEL_URI, value: /mnt/models}}
    - {{name: MLSERVER_MODEL_IMPLEMENTATION, value: mlserver_sklearn.SKLearnModel}}
---
apiVersion: v1
kind: Service
metadata: {{name: iris}}
spec: {{selector: {{app: iris}}, ports: [{{port: 80, targetPort: 8080}}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {{name: traefik}}
spec: {{controllerName: traefik.io/gateway-controller}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: web}}
spec: {{gatewayClassName: traefik, listeners: [{{name: web, protocol: HTTP, port: {port}}}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: iris}}
spec: {{parentRefs: [{{name: web}}], hostnames: [iris.test], rules: [{{backendRefs: [{{name: iris, port: 80}}]}}]}}
"#
    ));

    let rows = json!({"inputs": [{"name": "x", "datatype": "FP64", "shape": [1, 4], "data": [6.8, 2.8, 4.8, 1.4]}]});
    let request = Request::post(format!("{}/v2/models/iris/infer", traefik.url), rows)
        .header("Host", "iris.test");
    let response = eventually("a prediction", || request.send_in(&cluster)?.json());
    assert_eq!(response["outputs"][0]["data"], json!([1]));
}

#[test]
fn the_release_archive_holds_a_binary_that_checks_its_example() {
    let folder = tempfile::tempdir().unwrap();
    let archive = Command::new(repo("deploy/release.sh"))
        .args(["--binary", SALVER, "--output"])
        .arg(folder.path())
        .run();
    Command::new("tar")
        .args(["--strip-components=1", "-xzf", archive.trim()])
        .current_dir(&folder)
        .run();

    for file in ["LICENSE", "README.md", "examples/iris/model.joblib"] {
        assert!(folder.path().join(file).is_file(), "{file} is missing");
    }
    Command::new(folder.path().join("salver"))
        .args(["check", "examples/iris.yaml"])
        .current_dir(&folder)
        .run();
}
