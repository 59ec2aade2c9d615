//! Salver does what KServe's controller was recorded doing, but for the rules in
//! tests/parity/rules.

use std::process::Command;

use crate::support::{SALVER, program, provided, repo};

#[test]
#[ignore = "slow: tests/run --all"]
fn the_recorded_inference_services_show_no_unexplained_difference() {
    replay("tests/parity/run", &["--suite=inference"]);
}

#[test]
#[ignore = "slow: tests/run --all"]
fn the_recorded_llm_services_show_no_unexplained_difference() {
    replay("tests/parity/run", &["--suite=llm"]);
}

#[test]
fn a_sample_of_the_recorded_inference_services_shows_no_unexplained_difference() {
    replay(
        "tests/parity/run",
        &[
            "--suite=inference",
            "--profile=ingress",
            "--only=^(storage|scaling)/",
        ],
    );
}

#[test]
fn the_recorded_caches_and_trained_models_show_no_unexplained_difference() {
    replay("tests/parity/delivery/run", &[]);
}

#[test]
fn the_recorded_graphs_show_no_unexplained_difference() {
    replay("tests/parity/run", &["--suite=graph"]);
}

#[test]
fn the_router_responds_as_kserves_was_recorded_doing() {
    replay("tests/parity/router/run", &[]);
}

fn replay(script: &str, options: &[&str]) {
    let (Some(_), Some(_)) = (
        provided("SALVER_TEST_KSERVE_PYTHON"),
        program("kube-apiserver"),
    ) else {
        return;
    };
    let output = Command::new(repo(script))
        .args(["--salver", SALVER])
        .args(options)
        .output()
        .unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}\n{stderr}");
}
