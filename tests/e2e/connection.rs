//! How a command reaches the API server. The cases are in Python, and use the servers of the
//! sidecar's tests.

use std::process::Command;

use crate::support::{SALVER, provided, repo};

#[test]
fn certificates_proxies_and_oidc_work_as_for_kubectl() {
    let Some(python) = provided("SALVER_TEST_KSERVE_PYTHON") else {
        return;
    };
    let mut unittest = Command::new(python);
    unittest
        .args(["-B", "-m", "unittest", "connection"])
        .current_dir(repo("tests/e2e"));
    let output = unittest
        .env("SALVER", SALVER)
        .env("PYTHONPATH", repo("tests/e2e/sidecar"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
