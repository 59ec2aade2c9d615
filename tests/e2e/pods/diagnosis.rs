//! Each way in which a service fails to come up, as its condition and `salver status` name it.

use serde_json::{Value, json};

use super::{add_gateway, grant_access, small};
use crate::operator::configure;
use crate::support::{Cluster, Run, Runtime, SALVER, ensure, eventually};

fn service(namespace: &str, name: &str, predictor: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": metadata, "spec": {"predictor": predictor}})
}

/// A predictor that runs `script`, with more fields for its container and its pod.
fn running(script: &str, container: Value, mut pod: Value) -> Value {
    let mut server = json!({"name": "kserve-container", "image": "localhost/kserve-python:test", "command": ["python", "-c", script], "resources": small()});
    salver_plan::merge::strategic(&mut server, container);
    pod["containers"] = json!([server]);
    pod
}

#[test]
fn every_cause_is_named_with_a_next_step() {
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let Some(()) = cluster
        .install_crds("gateway-api")
        .and(cluster.load_runtime(Runtime::KServe))
    else {
        return;
    };
    let (Some(minio), Some(traefik)) = (cluster.start_minio(), cluster.start_traefik()) else {
        return;
    };
    cluster.load_salver();
    cluster.command(SALVER).arg("install").run();
    configure(&cluster, "ingress", r#"{"enableGatewayApi": true}"#);
    add_gateway(&cluster, &traefik);
    let elsewhere =
        r#"[{"op": "add", "path": "/spec/listeners/0/hostname", "value": "*.elsewhere.org"}]"#;
    cluster.kubectl(&[
        "patch",
        "-nkserve",
        "gateway/kserve-ingress-gateway",
        "--type=json",
        "-p",
        elsewhere,
    ]);
    grant_access(&cluster, "default", &minio);
    cluster.kubectl(&[
        "patch",
        "secret/minio",
        "-p",
        r#"{"stringData": {"AWS_SECRET_ACCESS_KEY": "a-wrong-key"}}"#,
    ]);
    cluster.kubectl(&["create", "namespace", "tight"]);
    cluster.kubectl(&["create", "quota", "-ntight", "none", "--hard=pods=0"]);

    let serves =
        "from http.server import *; HTTPServer(('', 8080), BaseHTTPRequestHandler).serve_forever()";
    let with = |container| running(serves, container, json!({}));
    let model =
        json!({"modelFormat": {"name": "tensorflow", "version": "9"}, "storageUri": "pvc://a"});
    let from_secret = json!({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "lost", "key": "a"}}}]});
    let mounted = running(
        serves,
        json!({"volumeMounts": [{"name": "a", "mountPath": "/a"}]}),
        json!({"volumes": [{"name": "a", "secret": {"secretName": "lost"}}]}),
    );
    let stored = json!({"model": {"modelFormat": {"name": "sklearn"}, "storage": {"key": "store", "path": "a"}, "resources": small()}});
    let download = running(
        serves,
        json!({"env": [{"name": "STORAGE_URI", "value": "s3://models/a"}]}),
        json!({"serviceAccountName": "models"}),
    );
    let hungry = running(
        "b'x' * (1 << 30)",
        json!({"resources": {"limits": {"memory": "64Mi"}}}),
        json!({}),
    );
    let llm = json!({"apiVersion": "serving.kserve.io/v1alpha2", "kind": "LLMInferenceService", "metadata": {"name": "preset", "namespace": "default"}, "spec": {"model": {"uri": "pvc://a"}, "baseRefs": [{"name": "lost"}]}});
    let here = |name, predictor| service("default", name, predictor);
    // Each with its reason, and words of its message and of its next step.
    let cases = [
        (
            here("runtime", json!({"model": model})),
            "NoSupportingRuntime",
            "kserve-tensorflow-serving does not support",
            "runtime",
        ),
        (llm, "ConfigNotFound", "lost", "baseRefs"),
        (
            here("variable", with(from_secret)),
            "CreateContainerConfigError",
            "secret \"lost\" not found",
            "Secret",
        ),
        (
            here("volume", mounted),
            "SecretNotFound",
            "Secret \"lost\"",
            "Secret",
        ),
        (
            here("store", stored),
            "FailedCreate",
            "storage-config",
            "Secret",
        ),
        (
            here("download", download),
            "ModelLoadFailed",
            "SignatureDoesNotMatch",
            "credentials",
        ),
        (
            here("image", with(json!({"image": "localhost/lost:1"}))),
            "ImagePullFailed",
            "localhost/lost:1",
            "imagePullSecrets",
        ),
        (
            here(
                "gpu",
                with(json!({"resources": {"limits": {"nvidia.com/gpu": 1}}})),
            ),
            "Unschedulable",
            "nvidia.com/gpu",
            "GPU",
        ),
        (
            here("memory", hungry),
            "OutOfMemory",
            "kserve-container",
            "limits.memory",
        ),
        (
            here(
                "crash",
                running("print('no such weights'); exit(3)", json!({}), json!({})),
            ),
            "ContainerCrashed",
            "exit code 3",
            "log",
        ),
        (
            here(
                "quit",
                running("print('could not load')", json!({}), json!({})),
            ),
            "ContainerCrashed",
            "exit code 0",
            "log",
        ),
        (
            service("tight", "quota", with(json!({}))),
            "FailedCreate",
            "exceeded quota",
            "describe quota",
        ),
        (
            here("route", with(json!({}))),
            "NoMatchingListenerHostname",
            "HTTPRoute",
            "listener",
        ),
    ];
    cases
        .iter()
        .for_each(|(manifest, ..)| cluster.apply(&manifest.to_string()));

    for (manifest, reason, message, step) in &cases {
        let [name, namespace] =
            ["name", "namespace"].map(|field| manifest["metadata"][field].as_str().unwrap());
        eventually(&format!("the cause for {name}"), || {
            let status = cluster
                .command(SALVER)
                .args(["status", name, "-n", namespace, "-ojson"])
                .try_run()?;
            let cause = serde_json::from_str::<Value>(&status).unwrap()["items"][0]["cause"].take();
            let query = "-ojsonpath={.status.conditions[?(@.type=='Ready')]}";
            let ready = cluster.try_kubectl(&[
                "get",
                manifest["kind"].as_str().unwrap(),
                name,
                "-n",
                namespace,
                query,
            ])?;
            let ready: Value = serde_json::from_str(&ready).map_err(|_| "no condition")?;
            let has = |field: &str, words: &str| {
                cause[field].as_str().unwrap_or_default().contains(words)
            };
            let is_the_same = ["reason", "message"]
                .iter()
                .all(|field| ready[field] == cause[field]);
            ensure(
                cause["reason"] == *reason
                    && has("message", message)
                    && has("nextStep", step)
                    && is_the_same,
                &cause,
            )
        });
    }
    let drawn = eventually("the log", || {
        let drawn = cluster.command(SALVER).args(["status", "crash"]).run();
        ensure(drawn.contains("Its log ends:\n  no such weights\n"), &drawn).map(|()| drawn)
    });
    assert!(
        drawn.contains("   └─ Deployment crash-predictor  0/1 ready\n")
            && drawn.contains("Error, exit code 3"),
        "{drawn}"
    );
    eventually("the log of a server that exits with 0", || {
        let drawn = cluster.command(SALVER).args(["status", "quit"]).run();
        ensure(drawn.contains("Its log ends:\n  could not load\n"), drawn)
    });
    let [all, route] =
        ["-A", "route"].map(|which| cluster.command(SALVER).args(["status", which]).run());
    assert!(
        all.lines().count() == cases.len() + 1 && !all.contains("a-wrong-key"),
        "{all}"
    );
    println!("{drawn}\n{route}\n{all}");
}
