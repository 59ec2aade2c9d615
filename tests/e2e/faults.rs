//! A few seeds of the fault test, which is in `faults/`.

use crate::support::{Cluster, Run, SALVER, program, provided, repo};

#[test]
fn random_edits_under_faults_settle_on_what_render_gives() {
    let Some(python) =
        program("kube-controller-manager").and(provided("SALVER_TEST_KSERVE_PYTHON"))
    else {
        return;
    };
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    let mut test = cluster.command(python);
    test.current_dir(repo(""))
        .args(["-m", "tests.e2e.faults", SALVER])
        .arg(cluster.path())
        .args(["0", "2"]);
    assert_eq!(test.run().matches("settled").count(), 3);
}
