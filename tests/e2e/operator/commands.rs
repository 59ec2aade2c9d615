//! `key`, and `status`, `diff` and `uninstall` on an install that is limited to one namespace and
//! runs under its own account.

use std::fs;

use super::*;

/// The flag for a kubeconfig of a ServiceAccount in Salver's namespace.
pub(super) fn as_account(cluster: &Cluster, account: &str) -> String {
    let file = cluster.folder(account).join("kubeconfig");
    fs::write(&file, cluster.kubectl(&["config", "view", "--raw"])).unwrap();
    let (flag, token) = (
        format!("--kubeconfig={}", file.display()),
        cluster.kubectl(&["create", "token", "-nkserve", account]),
    );
    cluster.kubectl(&[
        "config",
        "set-credentials",
        "admin",
        "--token",
        token.trim(),
        &flag,
    ]);
    flag
}

#[test]
fn a_limited_install_is_explained_compared_and_removed() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let salver = |words: &[&str]| cluster.command(SALVER).args(words).try_run();
    let json = |words: &[&str]| {
        serde_json::from_str::<Value>(&salver(words).unwrap()).unwrap()["items"].take()
    };
    assert!(salver(&["status"]).unwrap_err().contains("salver install"));
    assert!(
        salver(&["takeover"])
            .unwrap_err()
            .contains("KServe is not installed")
    );
    assert!(
        salver(&["handback"])
            .unwrap_err()
            .contains("was not taken over")
    );

    salver(&["install", "--no-operator", "--namespaces=default"]).unwrap();
    let url = format!(
        "--webhook-url=https://{}:{}",
        cluster.address(),
        free_port()
    );
    let mut operator = Operator::start(
        &cluster,
        vec![
            url,
            as_account(&cluster, "salver-operator"),
            "--namespaces=default".to_owned(),
        ],
    );
    eventually("the configuration", || {
        cluster.try_kubectl(&["get", "-n", "kserve", "cm/inferenceservice-config"])
    });
    cluster.kubectl(&["create", "namespace", "other"]);
    cluster.apply(&service("outside, namespace: other", "", ""));

    let mut watch = Background::start(
        "status",
        cluster.command(SALVER).args(["status", "iris", "--watch"]),
    );
    watch.wait_for_log("No service was found");
    deploy(&cluster, "iris", &service("iris", "", ""));
    watch.wait_for_log("InferenceService default/iris  ready  http://iris-default.example.com");
    watch.wait_for_log("└─ Ingress iris");
    operator.settle();
    assert!(
        !operator.process.log().contains("forbidden"),
        "{}",
        operator.process.log()
    );
    let all = json(&["status", "-A", "-ojson"]);
    assert_eq!(
        (&all[0]["replicas"]["ready"], &all[1]["cause"]["reason"]),
        (&json!(1), &json!("NotReconciled"))
    );
    assert!(
        salver(&["status", "nobody"])
            .unwrap_err()
            .contains("no service nobody in namespace default")
    );

    compares(&cluster);

    cluster.apply(
        "{apiVersion: serving.kserve.io/v1alpha1, kind: LLMInferenceService, metadata: {name: \
         chat}, spec: {model: {uri: 'hf://a/b'}}}",
    );
    await_field(
        &cluster,
        "deployment/chat-kserve",
        "/metadata/name",
        "chat-kserve",
    );
    let mut uninstall = Background::start("uninstall", cluster.command(SALVER).arg("uninstall"));
    uninstall.wait_for_log("Pausing");
    operator.process.wait_for_log("lost the lease");
    operator.process.stop(Signal::TERM);
    assert!(
        uninstall.wait().success() && uninstall.log().contains("will get no model"),
        "{}",
        uninstall.log()
    );
    let left = cluster.kubectl(&[
        "get",
        "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,rolebindings,\
         sa",
        "-A",
        "-oname",
    ]);
    assert!(!left.contains("salver"), "{left}");
    cluster.get("deployment", "iris-predictor");
    cluster.get("llminferenceservices.v1alpha1.serving.kserve.io", "chat");
    cluster.kubectl(&["delete", "isvc/iris", "llmisvc/chat", "--timeout=30s"]);
    cluster.kubectl(&[
        "delete",
        "llminferenceserviceconfigs",
        "-nkserve",
        "--all",
        "--timeout=30s",
    ]);
}

fn compares(cluster: &Cluster) {
    let diff = |manifest: &str| {
        cluster
            .command(SALVER)
            .args(["diff", "-ndefault", "-"])
            .input(manifest)
            .try_run()
    };
    let before = cluster.get("isvc", "iris");
    assert_eq!(
        cluster.command(SALVER).args(["diff", "-ndefault"]).run(),
        ""
    );
    assert_eq!(diff(&service("iris", "", "")).unwrap(), "");
    let scaled = "InferenceService default/iris\n  update HorizontalPodAutoscaler \
                  iris-predictor\n      spec.maxReplicas: 1 -> 3\n";
    assert_eq!(
        diff(&service("iris", "", "maxReplicas: 3")).unwrap(),
        scaled
    );
    let edited = diff(&service("iris", "", "serviceAccountName: other")).unwrap();
    assert!(
        edited.contains("update Deployment iris-predictor  [restarts pods]"),
        "{edited}"
    );
    let stopped = diff(&service("iris", "serving.kserve.io/stop: 'true'", "")).unwrap();
    assert!(
        stopped.contains("delete Deployment iris-predictor  [stops pods]"),
        "{stopped}"
    );
    assert!(
        diff(&service("new", "", ""))
            .unwrap()
            .contains("create Deployment new-predictor")
    );
    assert!(
        diff(&service("iris", "", "minReplicas: -1"))
            .unwrap_err()
            .contains("minReplicas")
    );
    assert!(
        diff(&service("new", "", "").replace("sklearn}", "sklearn}, imagePullPolicy: always"))
            .unwrap_err()
            .contains("Always")
    );
    // Only the API server knows this rule.
    let refused = service("new", "", "hostAliases: [{ip: none}]");
    for (manifest, cause) in [
        (
            refused,
            "the API server would refuse Deployment new-predictor",
        ),
        (
            service("new", "", "").replace("sklearn", "none"),
            "cannot be planned",
        ),
    ] {
        let output = cluster
            .command(SALVER)
            .args(["diff", "-ndefault", "-"])
            .input(manifest)
            .output()
            .unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stdout).contains(cause),
            "{output:?}"
        );
    }
    assert_eq!(cluster.get("isvc", "iris"), before);
    assert!(cluster.try_get("isvc", "new").is_err());
}

#[test]
fn a_key_has_a_priority() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &[]);
    let key = |args: &[&str]| cluster.command(SALVER).arg("key").args(args).try_run();
    key(&["create", "batch", "--priority", "-10"]).unwrap();
    key(&["create", "plain"]).unwrap();
    assert!(
        key(&["create", "huge", "--priority=2000000"])
            .unwrap_err()
            .contains("--priority")
    );
    assert_eq!(cluster.get("apikey", "batch")["spec"]["priority"], -10);
    let list = key(&["list"]).unwrap();
    let priorities = list
        .lines()
        .map(|line| line.split_whitespace().nth(6).unwrap());
    assert_eq!(Vec::from_iter(priorities), ["PRIORITY", "-10", "0"]);
}
