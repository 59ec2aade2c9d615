//! The gateway on a cluster with no add-on: sleeping and waking, canaries, rolling updates, and
//! real clients.

use crate::support::{Cluster, Run, Runtime, SALVER, provided, repo};

#[test]
#[ignore = "slow: tests/run --all"]
fn no_request_is_lost_to_sleep_canaries_or_rollouts() {
    let Some(python) = provided("SALVER_TEST_KSERVE_PYTHON") else {
        return;
    };
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let Some(()) = cluster.load_runtime(Runtime::KServe) else {
        return;
    };
    let Some(traefik) = cluster.start_traefik() else {
        return;
    };
    cluster.load_salver();
    cluster.command(SALVER).arg("install").run();

    // The story is in Python, as the clients are.
    let story = cluster
        .command(python)
        .arg(repo("tests/e2e/pods/traffic/story.py"))
        .arg(&traefik.url)
        .arg(cluster.folder("volume"))
        .run();
    println!("{story}");
    let logs = cluster.kubectl(&[
        "logs",
        "-n",
        "kserve",
        "-lapp.kubernetes.io/name",
        "--tail=-1",
    ]);
    assert!(
        logs.contains("scaled") && !logs.contains("forbidden"),
        "{logs}"
    );
}
