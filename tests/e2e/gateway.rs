//! The gateway, through the real binary. One suite runs against `salver serve` and against a default
//! install on a cluster, with the same manifests. The cases are in Python, where the clients are.
//!
//! What needs no binary is tested in `crates/gateway/tests`.

mod feed;

use std::process::Command;

use crate::support::{Cluster, Run, Runtime, SALVER, program, provided, repo};

#[test]
fn serve_passes_the_suite() {
    // Only for its network, where `serve` can be called from an address other than loopback.
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    run(&cluster, "serve", &["suite"]);
}

#[test]
fn a_cluster_passes_the_suite() {
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let Some(()) = cluster.load_runtime(Runtime::KServe) else {
        return;
    };
    cluster.load_salver();
    cluster.command(SALVER).arg("install").run();
    run(&cluster, "cluster", &["suite", "scheduled", "on_cluster"]);
    let logs = cluster.kubectl(&["logs", "-nkserve", "-lapp.kubernetes.io/name", "--tail=-1"]);
    assert!(!logs.contains("forbidden"), "{logs}");
}

#[test]
fn serve_authenticates_its_callers() {
    if let Some(cluster) = Cluster::bare() {
        run(&cluster, "serve", &["keys", "keys_on_one_machine"]);
    }
}

#[test]
fn an_exposed_cluster_authenticates_its_callers() {
    let (Some(cluster), Some(_)) = (Cluster::with_node(), program("prometheus")) else {
        return;
    };
    let Some(()) = cluster.load_runtime(Runtime::KServe) else {
        return;
    };
    cluster.load_salver();
    cluster.command(SALVER).args(["install", "--expose"]).run();
    run(&cluster, "cluster", &["keys", "keys_on_cluster"]);
}

#[test]
#[cfg(target_os = "linux")]
fn memory_and_descriptors_hold_under_load() {
    if let Some(python) = provided("SALVER_TEST_KSERVE_PYTHON") {
        unittest(Command::new(python), &["resources"]);
    }
}

#[test]
fn serve_speaks_tls() {
    if let Some(python) = provided("SALVER_TEST_KSERVE_PYTHON") {
        unittest(Command::new(python), &["tls"]);
    }
}

fn run(cluster: &Cluster, target: &str, modules: &[&str]) {
    if let Some(python) = provided("SALVER_TEST_KSERVE_PYTHON") {
        let mut python = cluster.command(python);
        python
            .env("TARGET", target)
            .env("ADDRESS", cluster.address());
        python.env("VOLUME", cluster.folder("volume"));
        unittest(python, modules);
    }
}

fn unittest(mut python: Command, modules: &[&str]) {
    python
        .args(["-B", "-Wignore::ResourceWarning", "-m", "unittest"])
        .args(modules);
    python
        .env("PYTHONPATH", repo("tests/e2e/gateway"))
        .env("SALVER", SALVER)
        .run();
}
