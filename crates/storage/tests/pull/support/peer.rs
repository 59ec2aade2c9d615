//! KServe's own initializer, and the other Python that `tests/storage/peer.py` runs.

use std::{env, path::PathBuf};

use tokio::process::Command;

use super::{PullFolder, leave_out, pulled};

pub struct Peer {
    pub python: PathBuf,
}

impl Peer {
    pub fn find() -> Option<Self> {
        let python = env::var_os("SALVER_TEST_STORAGE_PYTHON");
        if python.is_none() {
            leave_out("what needs kserve-storage: SALVER_TEST_STORAGE_PYTHON is not set");
        }
        Some(Self {
            python: python?.into(),
        })
    }

    /// Returns what the script printed.
    pub async fn run(&self, arguments: &[&str], variables: &[(&str, &str)]) -> String {
        let home = tempfile::tempdir().unwrap();
        let output = Command::new(&self.python)
            .arg(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/../../tests/storage/peer.py"
            ))
            .args(arguments)
            .env("HOME", home.path())
            // Without these, the SDKs would look for a cloud's metadata service, or report home.
            .envs([
                ("AWS_EC2_METADATA_DISABLED", "true"),
                ("GOOGLE_APPLICATION_CREDENTIALS", "/nonexistent"),
            ])
            .envs([("NO_GCE_CHECK", "true"), ("HF_HUB_DISABLE_TELEMETRY", "1")])
            .envs(variables.iter().copied())
            .output()
            .await
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub async fn pull(&self, uris: &[&str], variables: &[(&str, &str)]) -> Vec<PullFolder> {
        let targets: Vec<_> = uris.iter().map(|_| PullFolder::new()).collect();
        let pairs = uris
            .iter()
            .zip(&targets)
            .flat_map(|(uri, target)| [*uri, target.path.to_str().unwrap()]);
        self.run(
            &Vec::from_iter(["pull"].into_iter().chain(pairs)),
            variables,
        )
        .await;
        targets
    }

    pub async fn assert_same_trees(&self, uris: &[&str], variables: &[(&str, &str)]) {
        for (uri, theirs) in uris.iter().zip(self.pull(uris, variables).await) {
            let ours = pulled(uri, &variables.iter().copied().collect()).await;
            assert_eq!(ours.names(), theirs.names(), "{uri}");
            assert!(
                !ours.names().is_empty() && ours.tree() == theirs.tree(),
                "{uri}"
            );
        }
    }
}
