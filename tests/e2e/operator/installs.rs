//! Installs that meet another, and services while there is none.

use super::*;
use crate::support::{program, repo};

#[test]
fn an_install_undoes_neither_a_newer_one_nor_helms() {
    let (Some(helm), Some(cluster)) = (program("helm"), Cluster::bare()) else {
        return;
    };
    let salver = |words: &[&str]| {
        cluster
            .command(SALVER)
            .args(words)
            .try_run()
            .map_err(|said| said.replace("\n  │", ""))
    };
    salver(&["install", "--no-operator"]).unwrap();
    cluster.kubectl(&[
        "label",
        "clusterrole/salver-operator",
        "app.kubernetes.io/version=99.0.0",
        "--overwrite",
    ]);
    assert!(
        salver(&["install", "--no-operator"])
            .unwrap_err()
            .contains("has Salver 99.0.0")
    );
    salver(&["install", "--no-operator", "--allow-downgrade"]).unwrap();
    // No pod runs here, so this only applies the objects.
    assert!(
        salver(&["install", "--image=salver:2.0.0", "--timeout=1"])
            .unwrap_err()
            .contains("timed out")
    );
    assert!(
        salver(&["install", "--image=salver:1.9.0"])
            .unwrap_err()
            .contains("newer than 1.9.0")
    );

    salver(&["uninstall"]).unwrap();
    cluster
        .command(helm)
        .args(["install", "salver", "-nkserve"])
        .arg(repo("deploy/chart"))
        .run();
    let error = salver(&["install"]).unwrap_err();
    assert!(error.contains("helm upgrade salver -n kserve"), "{error}");
}

#[test]
fn a_deleted_namespace_is_cleared_and_a_reinstall_replaces_the_pods_that_have_no_model() {
    let Some(cluster) = Cluster::with_controllers() else {
        return;
    };
    let salver = |words: &[&str]| {
        cluster
            .command(SALVER)
            .args(words)
            .try_run()
            .map_err(|said| said.replace("\n  │", ""))
    };
    let mut operator = Operator::install(&cluster, &[]);
    configure(&cluster, "ingress", r#"{"disableIngressCreation": true}"#);
    operator.settle();
    for name in ["iris", "rose"] {
        cluster.apply(&service(name, "", ""));
    }
    operator.settle();
    start_pods(&cluster);
    await_condition(&cluster, "iris", "Ready", "True", "");
    operator.process.stop(Signal::KILL);
    cluster.kubectl(&["delete", "namespace", "kserve", "--wait=false"]);
    let error = salver(&["install", "--no-operator"]).unwrap_err();
    assert!(
        error.contains("is being deleted") && error.contains("salver uninstall"),
        "{error}"
    );
    salver(&["uninstall"]).unwrap();
    await_gone(&cluster, "namespace/kserve");

    let pod = |name: &str| {
        let pods = list(&cluster, "pods").into_iter();
        pods.into_iter()
            .find(|pod| pod["metadata"]["labels"]["serving.kserve.io/inferenceservice"] == name)
            .unwrap_or_default()
    };
    let untouched = pod("rose")["metadata"]["uid"].take();
    cluster.kubectl(&[
        "delete",
        "pods",
        "-lserving.kserve.io/inferenceservice=iris",
    ]);
    eventually("a pod with no model", || {
        ensure(
            pod("iris").is_object() && pod("iris")["spec"]["initContainers"].is_null(),
            pod("iris"),
        )
    });
    let status = salver(&["status"]).unwrap();
    assert!(
        status.contains("Unknown") && status.contains("SalverAbsent: Salver is not installed"),
        "{status}"
    );
    await_condition(
        &cluster,
        "iris",
        "ChildrenManaged",
        "False",
        "Salver is not installed",
    );

    let operator = Operator::install(&cluster, &[]);
    eventually("a pod with its model", || {
        ensure(
            pod("iris")["spec"]["initContainers"].is_array(),
            pod("iris"),
        )
    });
    start_pods(&cluster);
    operator.settle();
    assert_eq!(
        (
            pod("rose")["metadata"]["uid"].take(),
            list(&cluster, "ingress")
        ),
        (untouched, vec![])
    );
    assert!(!salver(&["status"]).unwrap().contains("SalverAbsent"));
}
