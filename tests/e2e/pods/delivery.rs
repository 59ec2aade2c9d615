//! A model cache on a real disk, and TrainedModels on a real server.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};

use super::{grant_access, small, wait_until_ready};
use crate::operator::delivery::{alpha, await_made, node_group, trained_model};
use crate::operator::{await_condition, await_field, await_gone, configure, patch};
use crate::support::{Cluster, Minio, Request, Run, Runtime, SALVER, ensure, eventually, repo};

#[test]
fn many_models_share_a_server_and_a_cached_one_needs_no_store() {
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let (Some(()), Some(minio)) = (
        cluster.load_runtime(Runtime::MlServer),
        cluster.start_minio(),
    ) else {
        return;
    };
    cluster.load_salver();
    cluster.command(SALVER).arg("install").run();
    cluster.kubectl(&["create", "namespace", "jobs"]);
    cluster.kubectl(&[
        "label",
        "namespace",
        "jobs",
        "pod-security.kubernetes.io/enforce=restricted",
    ]);
    for namespace in ["default", "jobs"] {
        grant_access(&cluster, namespace, &minio);
    }
    // MLServer names a model after its folder, and takes the rest from its variables.
    let settings = cluster.folder("model").join("model-settings.json");
    fs::write(&settings, "{}").unwrap();
    for folder in ["cached", "one", "two"] {
        minio.put(
            &format!("{folder}/model.joblib"),
            &repo("examples/iris/model.joblib"),
        );
    }
    for folder in ["one", "two"] {
        minio.put(&format!("{folder}/model-settings.json"), &settings);
    }

    many_models(&cluster);
    cache(&cluster, minio);
    await_gone(&cluster, "tm/two");
    let logs = cluster.kubectl(&[
        "logs",
        "-n",
        "kserve",
        "-lapp.kubernetes.io/name=salver-operator",
        "--tail=-1",
    ]);
    assert!(
        !logs.contains("forbidden") && !logs.contains(Minio::SECRET_KEY),
        "{logs}"
    );
}

fn many_models(cluster: &Cluster) {
    for name in ["one", "two", "absent"] {
        cluster.apply(&trained_model(name, "many", "64Mi"));
    }
    serve(cluster, "many", None);
    let await_status = |model: &str, wanted: u16| {
        eventually(&format!("{model} to respond {wanted}"), || {
            // The kubelet refreshes a ConfigMap's files once a minute, or when the pod changes.
            cluster.try_kubectl(&[
                "annotate",
                "pods",
                "-lcomponent=predictor",
                "--overwrite",
                &nudge(),
            ])?;
            classify(cluster, "many", model)
                .and_then(|(status, _)| ensure(status == wanted, status))
        });
    };
    for model in ["one", "two"] {
        await_status(model, 200);
        assert_eq!(classify(cluster, "many", model), Ok((200, json!([1, 0]))));
    }
    await_condition(cluster, "tm/one", "Ready", "True", "");
    let failure = await_condition(
        cluster,
        "tm/absent",
        "Ready",
        "False",
        "cannot download the model: s3://models/absent",
    );
    assert_eq!(failure["reason"], "LoadFailed");

    cluster.kubectl(&["delete", "tm/one"]);
    patch(
        cluster,
        "tm/absent",
        json!({"spec": {"model": {"storageUri": "s3://models/two"}}}),
    );
    await_status("absent", 200);
    await_condition(cluster, "tm/absent", "Ready", "True", "");
    await_status("one", 404);
    assert_eq!(classify(cluster, "many", "two"), Ok((200, json!([1, 0]))));

    // As if the server had restarted.
    let unload = Request::post(url(cluster, "many", "repository/models/two/unload"), "{}");
    assert_eq!(unload.send_in(cluster).unwrap().status, 200);
    await_status("two", 200);
    cluster.kubectl(&["delete", "isvc/many"]);
}

fn cache(cluster: &Cluster, minio: Minio) {
    let disk = cluster.folder("disk");
    configure(
        cluster,
        "localModel",
        r#"{"enabled": true, "jobNamespace": "jobs", "reconcilationFrequencyInSecs": 2}"#,
    );
    cluster.apply(&node_group(
        "all",
        "kubernetes.io/hostname",
        disk.to_str().unwrap(),
    ));
    let cache = |kind: &str, name: &str, uri: &str, account: &str| {
        let spec = json!({"sourceModelUri": uri, "modelSize": "1Mi", "nodeGroups": ["all"], "serviceAccountName": account});
        cluster.apply(&alpha(kind, name, spec));
    };
    let await_copy = |cache: &str| await_field(cluster, cache, "/status/copies/available", 1);
    let [cached, other] = ["cached", "one"].map(|name| {
        let uri = format!("s3://models/{name}");
        cache("LocalModelCache", name, &uri, "models");
        await_copy(&format!("localmodelcache/{name}"));
        salver_plan::digest(uri)
    });
    await_made(cluster, "jobs", &[]);
    let made = cluster.kubectl(&[
        "get",
        "events",
        "-n",
        "jobs",
        "--field-selector=reason=SuccessfulCreate",
        "-oname",
    ]);
    assert_eq!(made.lines().count(), 2, "one download for each cache");

    let published = disk
        .join("claims")
        .join(&other)
        .join("models")
        .join(&other)
        .join("model.joblib");
    eventually("it to be immutable", || {
        ensure(
            published.exists() && File::options().append(true).open(&published).is_err(),
            "it is not",
        )
    });
    // In one step for each, as the agent would seal them again.
    fs::rename(disk.join("models"), disk.join("lost-models")).unwrap();
    fs::rename(disk.join("claims"), disk.join("lost-claims")).unwrap();
    eventually("a vanished model to return", || {
        ensure(published.exists(), "it is absent")
    });
    await_entries(&disk.join("claims"), 2);

    // Only the job namespace has this account, so the download fails, and the service's pod waits.
    cluster.kubectl(&["create", "serviceaccount", "-n", "jobs", "theirs"]);
    cache(
        "LocalModelNamespaceCache",
        "own",
        "s3://models/cached",
        "theirs",
    );
    await_field(
        cluster,
        "localmodelnamespacecache/own",
        "/status/copies/failed",
        1,
    );
    apply_service(cluster, "iris", Some("s3://models/cached"));
    eventually("the pod to wait for its volume", || {
        let said =
            cluster.try_kubectl(&["get", "events", "--field-selector=reason=FailedMount"])?;
        ensure(said.contains("own-all-default"), said)
    });
    cache(
        "LocalModelNamespaceCache",
        "own",
        "s3://models/cached",
        "models",
    );
    wait_until_ready(cluster, "iris");
    let restarts = "-ojsonpath={.items[*].status.containerStatuses[0].restartCount}";
    assert_eq!(
        cluster
            .kubectl(&[
                "get",
                "pods",
                "-lserving.kserve.io/inferenceservice=iris",
                restarts
            ])
            .trim(),
        "0"
    );
    assert_eq!(
        look_as_root(cluster, "own-all").trim(),
        format!("./models/{cached}/model.joblib")
    );
    cluster.kubectl(&["delete", "isvc/iris"]);
    eventually("the cache to be unused", || {
        cluster.try_kubectl(&["delete", "localmodelnamespacecache/own"])
    });

    drop(minio);
    serve(cluster, "iris", Some("s3://models/cached"));
    assert_eq!(
        eventually("a prediction", || classify(cluster, "iris", "iris")),
        (200, json!([1, 0]))
    );

    cluster.kubectl(&["delete", "isvc/iris"]);
    eventually("the cache to be unused", || {
        cluster.try_kubectl(&["delete", "localmodelcache/cached"])
    });
    await_entries(&disk.join("models"), 1);
    await_entries(&disk.join("claims"), 1);
    assert!(published.exists());

    let logs = cluster.kubectl(&["logs", "-n", "kserve", "daemonset/salver-node-agent-all"]);
    assert!(!logs.contains("cannot look after"), "{logs}");
    cluster.kubectl(&["delete", "localmodelnodegroup/all"]);
    await_entries(&disk.join("models"), 0);
    await_entries(&disk.join("claims"), 0);
    await_made(cluster, "localmodelnodes,daemonsets,jobs,pv,pvc", &[]);
}

/// The files that a tenant's own pod finds in a claim that it mounts writable, and each change that
/// it could make.
fn look_as_root(cluster: &Cluster, claim: &str) -> String {
    const SCRIPT: &str = "
import os
for folder, _, files in os.walk('.'):
    for name in files + ['new']:
        path = os.path.join(folder, name)
        if name != 'new':
            print(path)
        try:
            open(path, 'a').close()
            print('wrote', path)
        except OSError:
            pass";
    let server =
        cluster.get("deployment", "iris-predictor")["spec"]["template"]["spec"]["containers"][0]
            .take();
    let container = json!({
        "name": "own", "image": server["image"], "command": ["python", "-c", SCRIPT], "workingDir": "/claim",
        "securityContext": {"runAsUser": 0}, "volumeMounts": [{"name": "claim", "mountPath": "/claim"}],
    });
    let volume = json!({"name": "claim", "persistentVolumeClaim": {"claimName": claim}});
    let spec = json!({"restartPolicy": "Never", "containers": [container], "volumes": [volume]});
    cluster.apply(
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "own"}, "spec": spec})
            .to_string(),
    );
    await_field(cluster, "pod/own", "/status/phase", "Succeeded");
    let found = cluster.kubectl(&["logs", "own"]);
    cluster.kubectl(&["delete", "pod/own"]);
    found
}

fn serve(cluster: &Cluster, name: &str, uri: Option<&str>) {
    apply_service(cluster, name, uri);
    wait_until_ready(cluster, name);
}

fn apply_service(cluster: &Cluster, name: &str, uri: Option<&str>) {
    let model = json!({"modelFormat": {"name": "sklearn"}, "protocolVersion": "v2", "storageUri": uri, "resources": small()});
    let spec = json!({"predictor": {"serviceAccountName": "models", "terminationGracePeriodSeconds": 1, "model": model}});
    let manifest = json!({"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": {"name": name}, "spec": spec});
    cluster.apply(&manifest.to_string());
}

fn url(cluster: &Cluster, service: &str, path: &str) -> String {
    let service = cluster.get("service", &format!("{service}-predictor"));
    format!(
        "http://{}/v2/{path}",
        service["spec"]["clusterIP"].as_str().unwrap()
    )
}

/// The status of the response, and the classes in it.
fn classify(cluster: &Cluster, service: &str, model: &str) -> Result<(u16, Value), String> {
    let rows = json!({"name": "x", "datatype": "FP64", "shape": [2, 4], "data": [6.8, 2.8, 4.8, 1.4, 5.0, 3.4, 1.5, 0.2]});
    let request = Request::post(
        url(cluster, service, &format!("models/{model}/infer")),
        json!({"inputs": [rows]}),
    );
    let response = request.send_in(cluster)?;
    Ok((
        response.status,
        response
            .json()
            .map_or(Value::Null, |body| body["outputs"][0]["data"].clone()),
    ))
}

fn nudge() -> String {
    format!("nudge={:?}", std::time::UNIX_EPOCH.elapsed().unwrap())
}

#[track_caller]
fn await_entries(folder: &Path, count: usize) {
    eventually("the disk to be freed", || {
        let entries: Vec<_> = fs::read_dir(folder)
            .unwrap()
            .flatten()
            .map(|entry| entry.file_name())
            .collect();
        ensure(entries.len() == count, format!("{entries:?}"))
    });
}
