//! Releases under steady load: scikit-learn models in MLServer, and a language model that sleeps.

use crate::support::{Cluster, Run, Runtime, SALVER, provided, repo};

#[test]
fn good_models_are_promoted_and_bad_ones_rolled_back() {
    let Some(python) = provided("SALVER_TEST_MLSERVER_PYTHON") else {
        return;
    };
    let Some(cluster) = Cluster::with_node() else {
        return;
    };
    let Some(()) = cluster.load_runtime(Runtime::MlServer) else {
        return;
    };
    cluster.load_salver();
    cluster.command(SALVER).arg("install").run();
    let story = cluster
        .command(python)
        .arg(repo("tests/e2e/pods/traffic/releases.py"))
        .args([SALVER, &cluster.address()])
        .arg(cluster.folder("volume"))
        .run();
    println!("{story}");
}
