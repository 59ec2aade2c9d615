//! From `helm install` to a prediction, through an upgrade, to `helm uninstall` and back.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{grant_access, small, wait_until_ready};
use crate::operator::{await_condition, await_field, await_gone};
use crate::support::{Cluster, Request, Run, Runtime, SALVER, ensure, eventually, program, repo};

/// Another build: the binary with other image tags in its catalogue, as `localhost/salver:next`.
fn load_next_build(cluster: &Cluster) {
    let binary = cluster.folder("next").join("salver");
    let edit = "s|mlserver:1\\.7\\.1|mlserver:9.9.9|g; s|\\(llm-d-[a-z-]*:v\\)0|\\19|g";
    fs::copy(SALVER, &binary).unwrap();
    Command::new("sed")
        .env("LC_ALL", "C")
        .args(["-i", edit])
        .arg(&binary)
        .run();
    let [ours, next] = [SALVER.as_ref(), binary.as_path()].map(|salver| {
        let rendered = Command::new(salver)
            .args(["render", "--image=same", "-"])
            .input(SERVICES)
            .run();
        rendered
            .lines()
            .filter(|line| line.contains("image:"))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    });
    assert!(
        ours.iter()
            .zip(&next)
            .filter(|(ours, next)| ours != next)
            .count()
            >= 3,
        "{next:?}"
    );
    cluster.load_binary(&binary, "localhost/salver:next");
}

/// Those whose templates hold Salver's image or the catalogue's. Only `iris` and the graph can run
/// here.
const SERVICES: &str = "
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: several}
spec:
  predictor:
    model: {modelFormat: {name: sklearn}, protocolVersion: v2}
    storageUris: [{uri: 's3://models/iris', mountPath: /mnt/models}]
    nodeSelector: {none: 'yes'}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: one}
spec:
  predictor:
    model: {modelFormat: {name: sklearn}, protocolVersion: v2, storageUri: 's3://models/iris'}
    logger: {url: 'http://sink', mode: all}
    nodeSelector: {none: 'yes'}
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata: {name: chat}
spec: {model: {uri: 's3://models/chat'}, template: {nodeSelector: {none: 'yes'}, containers: []}}
---
apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata: {name: graph}
spec:
  resources: {requests: {cpu: 10m, memory: 16Mi}}
  nodes: {root: {routerType: Sequence, steps: [{serviceUrl: 'http://iris-predictor'}]}}
";

#[test]
fn the_chart_installs_upgrades_and_uninstalls() {
    let (Some(helm), Some(cluster)) = (program("helm"), Cluster::with_node()) else {
        return;
    };
    let (Some(()), Some(minio)) = (
        cluster.load_runtime(Runtime::MlServer),
        cluster.start_minio(),
    ) else {
        return;
    };
    let try_helm = |words: &[&str]| {
        cluster
            .command(&helm)
            .current_dir(repo(""))
            .args(words)
            .args(["-nml", "--wait"])
            .try_run()
    };
    let helm = |words: &[&str]| try_helm(words).unwrap();
    cluster.load_salver();
    cluster.kubectl(&["create", "namespace", "ml"]);
    cluster.kubectl(&[
        "label",
        "namespace",
        "ml",
        "pod-security.kubernetes.io/enforce=restricted",
    ]);
    helm(&["install", "salver", "deploy/chart"]);

    // A model's pod, with its initializer, meets that level too.
    grant_access(&cluster, "default", &minio);
    cluster.kubectl(&[
        "label",
        "namespace",
        "default",
        "pod-security.kubernetes.io/enforce=restricted",
    ]);
    minio.put("iris/model.joblib", &repo("examples/iris/model.joblib"));
    let model = json!({"modelFormat": {"name": "sklearn"}, "protocolVersion": "v2", "storageUri": "s3://models/iris", "resources": small()});
    let predictor = json!({"serviceAccountName": "models", "minReplicas": 0, "model": model, "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}});
    cluster.apply(&json!({"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": {"name": "iris"}, "spec": {"predictor": predictor}}).to_string());
    wait_until_ready(&cluster, "iris");
    let predicts = || {
        let address = cluster.get("service", "iris-predictor")["spec"]["clusterIP"].take();
        let row = json!({"inputs": [{"name": "x", "datatype": "FP64", "shape": [1, 4], "data": [6.8, 2.8, 4.8, 1.4]}]});
        let request = Request::post(
            format!("http://{}/v2/models/iris/infer", address.as_str().unwrap()),
            row,
        );
        assert_eq!(
            eventually("a prediction", || request.send_in(&cluster)?.json())["outputs"][0]["data"],
            json!([1])
        );
    };
    predicts();

    cluster.kubectl(&[
        "label",
        "namespace",
        "default",
        "pod-security.kubernetes.io/enforce-",
    ]);
    cluster.apply(SERVICES);
    await_condition(&cluster, "ig/graph", "Ready", "True", "");
    let templates = || {
        cluster.kubectl(&[
            "get",
            "deployments",
            "-ojsonpath={range .items[*]}{.spec.template}{'\\n'}{end}",
        ])
    };
    let before = eventually("five Deployments", || {
        Some(templates())
            .filter(|all| all.lines().count() == 5)
            .ok_or("fewer".to_owned())
    });
    assert_eq!(before.matches("localhost/salver:").count(), 3);
    load_next_build(&cluster);
    helm(&["upgrade", "salver", "deploy/chart", "--set=image.tag=next"]);
    let has_only_next = || {
        let images = cluster.try_kubectl(&[
            "get",
            "pods",
            "-nml",
            "-lapp.kubernetes.io/name=salver-operator",
            "-ojsonpath={.items[*].spec.containers[0].image}",
        ])?;
        ensure(
            images == "localhost/salver:next localhost/salver:next",
            images,
        )
    };
    eventually("the old operator to go", has_only_next);
    // The new leader has been over every service by the time it has made this again.
    cluster.kubectl(&["delete", "hpa/graph"]);
    await_field(&cluster, "hpa/graph", "/metadata/name", "graph");
    assert_eq!(templates(), before);
    let diff: Value =
        serde_json::from_str(&cluster.command(SALVER).args(["diff", "-ojson"]).run()).unwrap();
    let reports = || diff["items"].as_array().unwrap().iter();
    assert!(
        reports().all(|report| report["changes"] == json!([])),
        "{diff}"
    );
    // The upgrade has replaced the runtime too, so the first two have only its image pending.
    assert_eq!(
        Vec::from_iter(reports().map(|report| &report["name"])),
        ["iris", "one", "several", "chat", "graph"]
    );

    let error = cluster
        .command(SALVER)
        .arg("install")
        .try_run()
        .unwrap_err();
    assert!(error.contains("helm upgrade salver -n ml"), "{error}");

    let policy = "networkpolicy/iris-inferenceservice-auth";
    cluster.kubectl(&["annotate", "isvc/iris", "salver.dev/auth=required"]);
    await_field(&cluster, policy, "/kind", "NetworkPolicy");
    let error = try_helm(&[
        "upgrade",
        "salver",
        "deploy/chart",
        "--set=gateway.enabled=false",
    ])
    .unwrap_err();
    assert!(error.contains("requires authentication"), "{error}");
    try_helm(&["uninstall", "salver"]).unwrap_err();
    let log = cluster.kubectl(&[
        "logs",
        "-nml",
        "-lbatch.kubernetes.io/job-name",
        "--tail=-1",
    ]);
    assert!(log.contains("anyone could call"), "{log}");
    cluster.kubectl(&["annotate", "isvc/iris", "salver.dev/auth-"]);
    await_gone(&cluster, policy);

    cluster.kubectl(&["annotate", "isvc/iris", "salver.dev/idle-seconds=1"]);
    await_field(&cluster, "deployment/iris-predictor", "/spec/replicas", 0);

    assert_eq!(
        cluster.get("service", "iris-predictor")["spec"]["selector"],
        json!({"salver.dev/behind": "salver-gateway"})
    );
    helm(&["uninstall", "salver"]);
    assert_eq!(
        cluster.get("service", "iris-predictor")["spec"]["selector"],
        json!({"app": "isvc.iris-predictor"})
    );
    assert_eq!(
        (
            cluster.get("llmisvc", "chat")["metadata"]["finalizers"].take(),
            templates()
        ),
        (Value::Null, before.clone())
    );
    predicts();
    cluster.kubectl(&["rollout", "restart", "deployment/one-predictor"]);
    cluster.kubectl(&["delete", "isvc/one", "--timeout=30s"]);
    await_gone(&cluster, "deployment/one-predictor");

    cluster.kubectl(&["annotate", "isvc/iris", "salver.dev/idle-seconds-"]);
    helm(&["install", "salver", "deploy/chart"]);
    await_field(
        &cluster,
        "service/iris-predictor",
        "/spec/selector",
        json!({"salver.dev/behind": "salver-gateway"}),
    );
    predicts();
    cluster
        .command(SALVER)
        .args(["uninstall", "--delete-services"])
        .run();
    assert_eq!(
        cluster.kubectl(&["get", "crds,deployments", "-A", "-oname"]),
        ""
    );
}
