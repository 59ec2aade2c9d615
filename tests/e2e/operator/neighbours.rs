//! What the cluster's other controllers and its users need of an install.

use super::*;

#[test]
fn kubernetes_own_roles_gain_the_kinds_and_no_status() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    cluster
        .command(SALVER)
        .args(["install", "--no-operator"])
        .run();
    for role in ["view", "edit", "admin"] {
        let flags = [format!("--clusterrole={role}"), format!("--user={role}")];
        cluster.kubectl(&["create", "rolebinding", role, &flags[0], &flags[1]]);
    }
    let may = |request: &str| {
        ["view", "edit", "admin"].map(|user| {
            let mut command = cluster.command("kubectl");
            command
                .args(["auth", "can-i", "--as", user])
                .args(request.split(' '));
            command.try_run().is_ok()
        })
    };
    for (request, expected) in [
        ("list llminferenceservices", [true, true, true]),
        ("create inferenceservices", [false, true, true]),
        ("create localmodelnamespacecaches", [false, false, true]),
        ("patch inferenceservices --subresource=status", [false; 3]),
        ("create clusterservingruntimes", [false; 3]),
    ] {
        eventually(request, || ensure(may(request) == expected, "it differs"));
    }
}

#[test]
fn a_group_whose_subgroups_change_is_made_anew() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let Some(()) = cluster.install_crds("leaderworkerset") else {
        return;
    };
    cluster.kubectl(&["create", "serviceaccount", "default"]);
    let _operator = Operator::install(&cluster, &[]);
    let (group, size) = (
        "leaderworkerset/chat-kserve-mn-prefill",
        "/spec/leaderWorkerTemplate/subGroupPolicy/subGroupSize",
    );
    let uid = |parallelism: &str, expected: Value| {
        let prefill = format!("prefill: {{worker: {{}}, parallelism: {{{parallelism}}}}}");
        cluster.apply(&llm::llm("chat", &prefill));
        await_field(&cluster, group, size, expected);
        cluster.kubectl(&["get", group, "-ojsonpath={.metadata.uid}"])
    };
    // LeaderWorkerSet's webhook would reject this as an update.
    assert_ne!(
        uid("data: 2, dataLocal: 1", json!(2)),
        uid("pipeline: 2", Value::Null)
    );
}

#[test]
fn a_takeover_names_what_a_newer_kserve_has_stored_and_stops() {
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let crd = |kind: &str, version: &str| {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.serving.kserve.io")},
            "spec": {
                "group": "serving.kserve.io",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        })
    };
    cluster.apply(&crd("InferenceService", "v1beta1").to_string());
    cluster.apply(&crd("Novel", "v1alpha1").to_string());
    let newer = service("iris", "", "").replace("spec: {", "spec: {quantum: true, ");
    let objects =
        newer + "---\n{apiVersion: serving.kserve.io/v1alpha1, kind: Novel, metadata: {name: a}}";
    eventually("the CRDs", || cluster.try_apply(&objects));
    cluster.kubectl(&["create", "namespace", "kserve"]);
    cluster.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: kserve-controller-manager, namespace: kserve},
          spec: {selector: {matchLabels: &labels {control-plane: kserve-controller-manager}},
            template: {metadata: {labels: *labels}, spec: {containers: [{name: manager, image: kserve}]}}}}",
    );
    let said = cluster
        .command(SALVER)
        .arg("takeover")
        .try_run()
        .unwrap_err();
    for words in [
        "iris has what Salver would lose: spec.quantum: unknown field",
        "there are novels.serving.kserve.io",
        "stopped before changing anything",
    ] {
        assert!(said.contains(words), "{said}");
    }
}
