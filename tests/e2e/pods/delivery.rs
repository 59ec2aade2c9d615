//! A model cache on a real disk, and TrainedModels on a real server.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{grant_access, small, wait_until_ready};
use crate::operator::delivery::{alpha, await_made, node_group, trained_model};
use crate::operator::{await_field, await_gone, configure, patch};
use crate::support::{Cluster, Minio, Request, Run, Runtime, SALVER, ensure, eventually, repo};

#[test]
#[ignore = "slow: tests/run --all"]
fn many_models_share_a_server_and_a_cached_one_needs_no_store() {
    let Some(cluster) = Cluster::with_node() else { return };
    let (Some(()), Some(minio)) = (cluster.load_runtime(Runtime::MlServer), cluster.start_minio()) else { return };
    cluster.load_salver();
    cluster.command(SALVER).arg("install").run();
    cluster.kubectl(&["create", "namespace", "jobs"]);
    cluster.kubectl(&["label", "namespace", "jobs", "pod-security.kubernetes.io/enforce=restricted"]);
    for namespace in ["default", "jobs"] {
        grant_access(&cluster, namespace, &minio);
    }
    // MLServer names a model after its folder, and takes the rest from its variables.
    let settings = cluster.folder("model").join("model-settings.json");
    fs::write(&settings, "{}").unwrap();
    for folder in ["cached", "one", "two"] {
        minio.put(&format!("{folder}/model.joblib"), &repo("examples/iris/model.joblib"));
    }
    for folder in ["one", "two"] {
        minio.put(&format!("{folder}/model-settings.json"), &settings);
    }

    many_models(&cluster);
    cache(&cluster, minio);
    await_gone(&cluster, "tm/two");
    let logs = cluster.kubectl(&["logs", "-n", "kserve", "-lapp.kubernetes.io/name=salver-operator", "--tail=-1"]);
    assert!(!logs.contains("forbidden") && !logs.contains(Minio::SECRET_KEY), "{logs}");
}

fn many_models(cluster: &Cluster) {
    for name in ["one", "two", "absent"] {
        cluster.apply(&trained_model(name, "many", "64Mi"));
    }
    serve(cluster, "many", None);
    let await_answer = |model: &str, wanted: u16| {
        eventually(&format!("{model} to answer {wanted}"), || {
            // The kubelet refreshes a ConfigMap's files once a minute, or when the pod changes.
            cluster.try_kubectl(&["annotate", "pods", "-lcomponent=predictor", "--overwrite", &nudge()])?;
            classify(cluster, "many", model).and_then(|(status, _)| ensure(status == wanted, status))
        });
    };
    for model in ["one", "two"] {
        await_answer(model, 200);
        assert_eq!(classify(cluster, "many", model), Ok((200, json!([1, 0]))));
    }
    let agent_log = || cluster.kubectl(&["logs", "deployment/many-predictor", "--container=agent"]);
    eventually("the cause in the log", || ensure(agent_log().contains("cannot download the model"), agent_log()));

    cluster.kubectl(&["delete", "tm/one"]);
    patch(cluster, "tm/absent", json!({"spec": {"model": {"storageUri": "s3://models/two"}}}));
    await_answer("absent", 200);
    await_answer("one", 404);
    assert_eq!(classify(cluster, "many", "two"), Ok((200, json!([1, 0]))));

    // As if the server had restarted.
    let unload = Request::post(url(cluster, "many", "repository/models/two/unload"), "{}");
    assert_eq!(unload.send_in(cluster).unwrap().status, 200);
    await_answer("two", 200);
    cluster.kubectl(&["delete", "isvc/many"]);
}

fn cache(cluster: &Cluster, minio: Minio) {
    let disk = cluster.folder("disk");
    configure(cluster, "localModel", r#"{"enabled": true, "jobNamespace": "jobs", "reconcilationFrequencyInSecs": 2}"#);
    cluster.apply(&node_group("all", "kubernetes.io/hostname", disk.to_str().unwrap()));
    let cache = |name: &str| {
        let uri = format!("s3://models/{name}");
        let spec =
            json!({"sourceModelUri": uri, "modelSize": "1Mi", "nodeGroups": ["all"], "serviceAccountName": "models"});
        cluster.apply(&alpha("LocalModelCache", name, spec));
        await_field(cluster, &format!("localmodelcache/{name}"), "/status/copies/available", 1);
        disk.join("models").join(salver_plan::cache_folder(&uri))
    };
    let (cached, other) = (cache("cached"), cache("one"));
    await_made(cluster, "jobs", &[]);
    let made = cluster.kubectl(&["get", "events", "-n", "jobs", "--field-selector=reason=SuccessfulCreate", "-oname"]);
    assert_eq!(made.lines().count(), 2, "one download for each cache");

    fs::remove_dir_all(&other).unwrap();
    eventually("a vanished model to return", || ensure(other.join("model.joblib").exists(), "it is absent"));

    drop(minio);
    serve(cluster, "iris", Some("s3://models/cached"));
    assert_eq!(eventually("a prediction", || classify(cluster, "iris", "iris")), (200, json!([1, 0])));

    cluster.kubectl(&["delete", "isvc/iris"]);
    eventually("the cache to be unused", || cluster.try_kubectl(&["delete", "localmodelcache/cached"]));
    await_entries(&disk.join("models"), 1);
    assert!(!cached.exists() && other.exists());

    let logs = cluster.kubectl(&["logs", "-n", "kserve", "daemonset/salver-node-agent-all"]);
    assert!(!logs.contains("cannot look after"), "{logs}");
    cluster.kubectl(&["delete", "localmodelnodegroup/all"]);
    await_entries(&disk.join("models"), 0);
    await_made(cluster, "localmodelnodes,daemonsets,jobs,pv,pvc", &[]);
}

fn serve(cluster: &Cluster, name: &str, uri: Option<&str>) {
    let model =
        json!({"modelFormat": {"name": "sklearn"}, "protocolVersion": "v2", "storageUri": uri, "resources": small()});
    let spec =
        json!({"predictor": {"serviceAccountName": "models", "terminationGracePeriodSeconds": 1, "model": model}});
    let manifest = json!({"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": {"name": name}, "spec": spec});
    cluster.apply(&manifest.to_string());
    wait_until_ready(cluster, name);
}

fn url(cluster: &Cluster, service: &str, path: &str) -> String {
    let service = cluster.get("service", &format!("{service}-predictor"));
    format!("http://{}/v2/{path}", service["spec"]["clusterIP"].as_str().unwrap())
}

/// The status of the answer, and the classes in it.
fn classify(cluster: &Cluster, service: &str, model: &str) -> Result<(u16, Value), String> {
    let rows =
        json!({"name": "x", "datatype": "FP64", "shape": [2, 4], "data": [6.8, 2.8, 4.8, 1.4, 5.0, 3.4, 1.5, 0.2]});
    let request = Request::post(url(cluster, service, &format!("models/{model}/infer")), json!({"inputs": [rows]}));
    let answer = request.send_in(cluster)?;
    Ok((answer.status, answer.json().map_or(Value::Null, |body| body["outputs"][0]["data"].clone())))
}

fn nudge() -> String {
    format!("nudge={:?}", std::time::UNIX_EPOCH.elapsed().unwrap())
}

#[track_caller]
fn await_entries(folder: &Path, count: usize) {
    eventually("the disk to be freed", || {
        let entries: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(|entry| entry.file_name()).collect();
        ensure(entries.len() == count, format!("{entries:?}"))
    });
}
