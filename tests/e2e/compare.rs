//! `salver compare`. The cases are in Python, where the models are.

use std::process::Command;

use crate::support::{ONE_THREAD, Run, SALVER, provided, repo};

fn unittest(class: &str) {
    if let Some(python) = provided("SALVER_TEST_KSERVE_PYTHON") {
        Command::new(python)
            .args(["-B", "-m", "unittest", class])
            .env("PYTHONPATH", repo("tests/e2e/compare"))
            .envs([("SALVER", SALVER), ONE_THREAD])
            .run();
    }
}

#[test]
fn servers_at_urls_are_compared_on_each_kind_of_file() {
    unittest("at_urls");
}

#[test]
fn manifests_are_served_and_a_model_with_swapped_columns_fails() {
    unittest("manifests.Tabular");
}

#[test]
#[ignore = "slow: tests/run --all"]
fn a_language_model_passes_against_itself_and_not_with_a_broken_template() {
    unittest("manifests.Chat");
}
