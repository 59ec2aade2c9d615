//! A few seeds of the fault test, which is in `faults/`.

use crate::support::{Cluster, Run, SALVER, leave_out, program, provided, repo};

#[test]
fn random_edits_under_faults_settle_on_what_render_gives() {
    run_three_seeds(&[]);
}

#[test]
fn random_edits_under_faults_settle_without_the_gateway_too() {
    run_three_seeds(&["--no-gateway"]);
}

fn run_three_seeds(options: &[&str]) {
    let Some(python) =
        program("kube-controller-manager").and(provided("SALVER_TEST_KSERVE_PYTHON"))
    else {
        return;
    };
    let Some(cluster) = Cluster::bare() else {
        return;
    };
    if options.is_empty() && cluster.address() == "127.0.0.1" {
        leave_out::<()>("the gateway's endpoints need a cluster with a network of its own");
        return;
    }
    let mut test = cluster.command(python);
    test.current_dir(repo(""))
        .args(["-m", "tests.e2e.faults", SALVER])
        .arg(cluster.path())
        .args(["0", "2"])
        .args(options);
    assert_eq!(test.run().matches("settled").count(), 3);
}
