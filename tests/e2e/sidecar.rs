//! `salver agent` between real clients, servers and stores. The cases are in Python, where those
//! clients are.

use std::process::Command;

use crate::support::{SALVER, program, provided, repo};

#[test]
fn it_carries_every_protocol_and_refuses_clearly() {
    run("SALVER_TEST_KSERVE_PYTHON", "proxying");
}

#[test]
fn events_parse_with_the_sdk_and_losses_are_counted() {
    run("SALVER_TEST_KSERVE_PYTHON", "events");
}

#[test]
fn each_caller_of_a_batch_gets_its_own_rows() {
    run("SALVER_TEST_KSERVE_PYTHON", "batching");
}

#[test]
fn records_reach_each_store_in_each_format() {
    if program("minio")
        .and(program("azurite-blob"))
        .and(provided("SALVER_TEST_PARQUET_PYTHON"))
        .is_some()
    {
        run("SALVER_TEST_STORAGE_PYTHON", "stores");
    }
}

#[test]
fn it_writes_what_kserves_agent_was_recorded_writing() {
    if provided("SALVER_TEST_PARQUET_PYTHON").is_some() {
        run("SALVER_TEST_KSERVE_PYTHON", "compared");
    }
}

fn run(python: &str, module: &str) {
    let Some(python) = provided(python) else {
        return;
    };
    let mut unittest = Command::new(python);
    unittest
        .args(["-B", "-m", "unittest", module])
        .current_dir(repo("tests/e2e/sidecar"))
        .env("SALVER", SALVER);
    let output = unittest.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
