//! Model caches and TrainedModels. The nodes have no kubelet, so the test says how each download's
//! pod ends.

mod disk;
mod restore;

use salver_plan::digest;
use serde_json::json;

use super::*;

const JOBS: &str = "kserve-localmodel-jobs";
const CHAT: &str =
    "{apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService, metadata: {name: chat},
    spec: {model: {uri: 's3://models/iris'}}}";

/// Turns caches on, with the node `a` in the group `gpu`.
fn prepare(cluster: &Cluster, path: &str) {
    configure(cluster, "localModel", r#"{"enabled": true}"#);
    cluster.kubectl(&["create", "namespace", JOBS]);
    cluster.apply(&node_group("gpu", "gpu", path));
    cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: a, labels: {gpu: x}}}");
    heartbeat(cluster, "a");
}

fn cache(kind: &str, name: &str) -> String {
    let uri = format!("s3://models/{name}");
    alpha(
        kind,
        name,
        json!({"sourceModelUri": uri, "modelSize": "1Mi", "nodeGroups": ["gpu"]}),
    )
}

/// A service that takes TrainedModels.
fn many(memory: &str) -> String {
    service("many", "", "").replace(
        "storageUri: 's3://models/many'",
        &format!("resources: {{limits: {{memory: {memory}}}}}"),
    )
}

#[track_caller]
fn await_listed(cluster: &Cluster, wanted: &[&str]) {
    eventually("the list of models", || {
        let text =
            cluster.try_get("configmap", "modelconfig-many-0")?["data"]["models.json"].take();
        let list: Vec<Value> = serde_json::from_str(text.as_str().unwrap()).unwrap();
        ensure(
            list.iter().map(|model| &model["modelName"]).eq(wanted),
            text,
        )
    });
}

/// The nodes that have the label `label`.
pub fn node_group(name: &str, label: &str, path: &str) -> String {
    let access = "accessModes: [ReadWriteOnce], storageClassName: local";
    let terms = format!("[{{matchExpressions: [{{key: {label}, operator: Exists}}]}}]");
    format!(
        "
apiVersion: serving.kserve.io/v1alpha1
kind: LocalModelNodeGroup
metadata: {{name: {name}}}
spec:
  storageLimit: 1Gi
  persistentVolumeSpec:
    {{{access}, capacity: {{storage: 1Gi}}, local: {{path: '{path}'}}, nodeAffinity: {{required: {{nodeSelectorTerms: {terms}}}}}}}
  persistentVolumeClaimSpec: {{{access}, resources: {{requests: {{storage: 1Gi}}}}}}
"
    )
}

pub fn trained_model(name: &str, service: &str, memory: &str) -> String {
    let model = json!({"storageUri": format!("s3://models/{name}"), "framework": "sklearn", "memory": memory});
    alpha(
        "TrainedModel",
        name,
        json!({"inferenceService": service, "model": model}),
    )
}

pub fn alpha(kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": "serving.kserve.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        .to_string()
}

/// Waits until these are all that was made for the caches, of these kinds.
#[track_caller]
pub fn await_made(cluster: &Cluster, kinds: &str, wanted: &[&str]) {
    let selector = "--selector=app.kubernetes.io/part-of=localmodel";
    eventually(&format!("{kinds} to be {wanted:?}"), || {
        let found = cluster.try_kubectl(&[
            "get",
            kinds,
            "-A",
            selector,
            "-ojsonpath={.items[*].metadata.name}",
        ])?;
        ensure(found.split_whitespace().eq(wanted.iter().copied()), found)
    });
}

/// Says that the node is ready, which Kubernetes believes for less than a minute.
fn heartbeat(cluster: &Cluster, node: &str) {
    let status =
        json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}).to_string();
    cluster.kubectl(&[
        "patch",
        "node",
        node,
        "--subresource=status",
        "--patch",
        &status,
    ]);
}

fn end_download_in(cluster: &Cluster, namespace: &str, node: &str, phase: &str) {
    let status = json!({"status": {"phase": phase}}).to_string();
    eventually("a download's pod", || {
        heartbeat(cluster, node);
        let first = "-ojsonpath={.items[0].metadata.name}";
        let job = cluster.try_kubectl(&[
            "get",
            "jobs",
            "-n",
            namespace,
            &format!("-lnode={node}"),
            first,
        ])?;
        let pod = cluster.try_kubectl(&[
            "get",
            "pods",
            "-n",
            namespace,
            &format!("-ljob-name={job}"),
            first,
        ])?;
        cluster.try_kubectl(&[
            "patch",
            "pod",
            "-n",
            namespace,
            &pod,
            "--subresource=status",
            "--patch",
            &status,
        ])
    });
}

#[track_caller]
fn await_nodes(cluster: &Cluster, wanted: Value) {
    eventually("the state of each node", || {
        wanted
            .as_object()
            .unwrap()
            .keys()
            .for_each(|node| heartbeat(cluster, node));
        let found = cluster.try_get("localmodelcache", "iris")?["status"]["nodeStatus"].take();
        ensure(found == wanted, found)
    });
}

#[test]
fn a_cache_spans_its_groups_and_leaves_nothing_whichever_part_goes_first() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    configure(&cluster, "localModel", r#"{"enabled": true}"#);
    for (node, group) in [("a", "gpu"), ("b", "cpu")] {
        cluster.apply(&node_group(group, group, "/models"));
        cluster.apply(&format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: {node}, labels: {{{group}: x}}}}}}"
        ));
        heartbeat(&cluster, node);
    }
    let spec = |uri: &str| json!({"sourceModelUri": uri, "modelSize": "1Mi", "nodeGroups": ["gpu", "cpu"]});
    cluster.apply(&alpha("LocalModelCache", "iris", spec("s3://models/iris")));
    assert!(
        await_event(&cluster, "iris", "ReconcileFailed")
            .contains("\"kserve-localmodel-jobs\" not found")
    );
    cluster.kubectl(&["create", "namespace", "kserve-localmodel-jobs"]);
    end_download_in(&cluster, JOBS, "a", "Succeeded");
    end_download_in(&cluster, JOBS, "b", "Failed");
    await_nodes(
        &cluster,
        json!({"a": "NodeDownloaded", "b": "NodeDownloadError"}),
    );
    assert!(await_event(&cluster, "b", "DownloadFailed").contains("kubectl logs"));

    cluster.apply(&service("iris", "", ""));
    cluster.apply(&alpha(
        "LocalModelNamespaceCache",
        "own",
        spec("s3://models/own"),
    ));
    await_field(&cluster, "pvc/iris-gpu", "/status/phase", "Bound");
    await_field(
        &cluster,
        "localmodelcache/iris",
        "/status/inferenceServices/0/name",
        "iris",
    );
    let error = cluster
        .try_kubectl(&["delete", "localmodelcache", "iris"])
        .unwrap_err();
    assert!(error.contains("in use by InferenceService iris"), "{error}");

    let claim = || cluster.try_get("pvc", "iris-gpu");
    let deleted = claim().unwrap()["metadata"]["uid"].take();
    cluster.kubectl(&["delete", "pvc/iris-gpu", "--wait=false"]);
    eventually("a new claim, bound", || {
        claim().and_then(|claim| {
            ensure(
                claim["metadata"]["uid"] != deleted && claim["status"]["phase"] == "Bound",
                &claim,
            )
        })
    });

    cluster.kubectl(&["delete", "node/b", "isvc/iris"]);
    await_nodes(&cluster, json!({"a": "NodeDownloaded"}));
    await_gone(&cluster, "pvc/iris-gpu");
    await_made(&cluster, "localmodelnodes", &["a"]);
    let operator = operator.restart(&[]);
    assert_eq!(
        operator.metric("salver_writes_total{kind=\"Persistent")
            + operator.metric("salver_writes_total{kind=\"DaemonSet"),
        0
    );

    cluster.kubectl(&["delete", "localmodelnodegroup/gpu"]);
    let own = cluster.get("pvc", "own-cpu-download")["spec"]["volumeName"].take();
    await_made(
        &cluster,
        "localmodelnodes,jobs,pv",
        &["iris-cpu-download", own.as_str().unwrap()],
    );
    cluster.kubectl(&[
        "delete",
        "--timeout=180s",
        "localmodelcache/iris",
        "localmodelnamespacecache/own",
    ]);
    await_made(&cluster, "pv,pvc,daemonsets", &["salver-node-agent-cpu"]);
}

#[test]
fn trained_models_share_their_services_memory_and_stay_listed_while_it_is_down() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    let await_listed = |wanted: &[&str]| await_listed(&cluster, wanted);
    cluster.apply(&trained_model("a", "many", "1792Mi"));
    await_condition(
        &cluster,
        "tm/a",
        "Ready",
        "False",
        "there is no InferenceService many",
    );
    let many = service("many", "serving.kserve.io/disable-auto-update: 'true'", "");
    deploy(
        &cluster,
        "many",
        &many.replace(
            "storageUri: 's3://models/many'",
            "resources: {limits: {memory: 2Gi}}",
        ),
    );
    await_listed(&["a"]);

    cluster.apply(&trained_model("b", "many", "512Mi"));
    await_condition(&cluster, "tm/b", "Ready", "False", "256Mi is left");
    cluster.kubectl(&["delete", "tm/a"]);
    await_listed(&["b"]);

    mark_available(&cluster, "many-predictor", false);
    await_condition(&cluster, "tm/b", "Ready", "False", "is not ready");
    operator.settle();
    await_listed(&["b"]);
    assert_eq!(operator.restart(&[]).metric("salver_writes_total"), 0);
}
