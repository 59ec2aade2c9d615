//! What one tenant cannot do to another.

use std::process::Command;

use super::*;
use crate::support::{leave_out, program, repo};

#[test]
fn the_webhooks_respond_to_the_api_server_alone() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    cluster.apply(
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, secrets: [{name: \
         private-keys}]}",
    );
    let annotations = json!({"internal.serving.kserve.io/storage-initializer-sourceuri": "s3://a"});
    let metadata =
        json!({"labels": {"serving.kserve.io/inferenceservice": "a"}, "annotations": annotations});
    let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "kserve-container"}]}});
    let review =
        json!({"request": {"uid": "1", "namespace": "default", "object": pod}}).to_string();
    let post = |url: &str| {
        let flags = [
            "-ksS",
            "--noproxy",
            "*",
            "-w%{http_code}",
            "-HContent-Type: application/json",
            "-d",
            &review,
            url,
        ];
        cluster.command("curl").args(flags).run()
    };
    let registered = || {
        let hooks = cluster.get(
            "mutatingwebhookconfiguration",
            "inferenceservice.salver.dev",
        )["webhooks"]
            .take();
        hooks[1]["clientConfig"]["url"].as_str().unwrap().to_owned()
    };
    let url = registered();
    let base = url.split("/inject").next().unwrap();
    for path in [
        "/inject",
        "/inject/",
        "/inject/1-0",
        "/validate",
        "/default",
        "/",
    ] {
        assert_eq!(post(&format!("{base}{path}")), "404", "{path}");
    }
    assert!(
        post(&url).contains("private-keys"),
        "the API server's own path responds"
    );

    // While no operator ran, the API server's errors have shown that path to tenants.
    let _operator = operator.restart(&[]);
    assert_ne!(registered(), url);
    cluster.apply(&service("iris", "", ""));
}

#[test]
fn a_later_service_with_the_same_host_gets_no_route_for_it() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let _operator = Operator::install(&cluster, &["--gateway"]);
    cluster.kubectl(&["create", "namespace", "eu-default"]);
    cluster.apply(
        &service("fraud", "", "").replace("name: fraud", "name: fraud, namespace: eu-default"),
    );
    eventually("the first claim", || {
        let status = cluster.try_kubectl(&[
            "get",
            "isvc/fraud",
            "-neu-default",
            "-ojsonpath={.status.annotations}",
        ])?;
        ensure(status.contains("fraud-eu-default.example.com"), status)
    });
    cluster.apply(&service("fraud-eu", "", ""));
    mark_available(&cluster, "fraud-eu-predictor", true);
    await_field(
        &cluster,
        "ingress/fraud-eu",
        "/spec/rules/0/host",
        "fraud-eu-predictor-default.example.com",
    );
    await_condition(
        &cluster,
        "fraud-eu",
        "Ready",
        "False",
        "belongs to InferenceService eu-default/fraud",
    );

    cluster.kubectl(&["delete", "isvc/fraud", "-neu-default"]);
    await_field(
        &cluster,
        "isvc/fraud-eu",
        "/status/url",
        "http://fraud-eu-default.example.com",
    );
}

#[test]
fn a_costly_object_delays_neither_the_lease_nor_a_webhook() {
    if !(cfg!(target_os = "linux") && rustix::process::geteuid().is_root()) {
        return leave_out("suspending a thread needs root on Linux").unwrap_or_default();
    }
    let (Some(python), Some(cluster)) = (program("python3"), Cluster::bare()) else {
        return;
    };
    let operator = Operator::install(&cluster, &[]);
    let looping = ["{{range 1000}}", &"{{$a := 1}}".repeat(3500), "{{end}}"].concat();
    let container = json!({"name": "kserve-container", "image": "i", "args": [looping]});
    let formats = json!([{"name": "costly", "autoSelect": true}]);
    let spec = json!({"supportedModelFormats": formats, "containers": [container]});
    cluster.apply(&delivery::alpha("ServingRuntime", "costly", spec));
    cluster.apply(&service("costly", "", "").replace("sklearn", "costly"));
    await_condition(&cluster, "costly", "Ready", "False", "with a range");

    // A suspended reconciler stands for a plan that takes any time at all.
    let passes = operator.settle();
    let mut suspension = Command::new(python);
    suspension.arg(repo("tests/e2e/operator/suspend.py"));
    let mut suspension = Background::start(
        "suspension",
        suspension.arg(operator.process.id().to_string()),
    );
    suspension.wait_for_log("suspended");
    cluster.apply(&service("iris", "", ""));
    let renewed = "-ojsonpath={.spec.renewTime}";
    let mut renewals = std::collections::BTreeSet::new();
    eventually("three renewals of the Lease", || {
        renewals.insert(cluster.kubectl(&["get", "-nkserve", "lease/salver-operator", renewed]));
        ensure(renewals.len() > 3, renewals.len())
    });
    assert_eq!(operator.metric("salver_reconciles_total"), passes);

    suspension.stop(Signal::TERM);
    mark_available(&cluster, "iris-predictor", true);
    assert!(!operator.process.log().contains("lost the lease"));
}
