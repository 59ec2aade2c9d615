//! Salver does what KServe's controller was recorded doing, but for the rules in tests/parity/rules.

use std::process::Command;

use crate::support::{SALVER, program, provided, repo};

#[test]
fn the_recorded_inference_services_show_no_unexplained_difference() {
    replay("inference");
}

#[test]
fn the_recorded_llm_services_show_no_unexplained_difference() {
    replay("llm");
}

fn replay(suite: &str) {
    let (Some(_), Some(_)) = (provided("SALVER_TEST_KSERVE_PYTHON"), program("kube-apiserver")) else { return };
    let output = Command::new(repo("tests/parity/run")).args(["--salver", SALVER, "--suite", suite]).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}\n{stderr}");
}
