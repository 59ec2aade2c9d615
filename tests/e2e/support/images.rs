//! Images for a cluster's node, made on this machine because the node can pull none.

use std::path::Path;
use std::process::Command;

use super::{Cluster, Run, SALVER, provided, repo};

/// The image of the binary under test. It is also what that binary installs by default.
pub const SALVER_IMAGE: &str = concat!("localhost/salver:", env!("CARGO_PKG_VERSION"));

/// An image of `tests/runtime-image`, with `python` and busybox.
#[derive(Clone, Copy)]
pub enum Runtime {
    /// Stands in for `docker.io/seldonio/mlserver:1.7.1`, under that name.
    MlServer,
    /// `localhost/kserve-python:test`, with the `kserve` package.
    KServe,
}

impl Cluster {
    /// Puts [`SALVER_IMAGE`] on the node.
    pub fn load_salver(&self) {
        self.load_binary(SALVER.as_ref(), SALVER_IMAGE);
    }

    /// Makes an image of some build of Salver.
    pub fn load_binary(&self, binary: &Path, image: &str) {
        let archive = self.folder("images").join("salver.tar");
        let mut script = Command::new(repo("deploy/image.sh"));
        script
            .args(["--name", image, "--binary"])
            .arg(binary)
            .arg("--output")
            .arg(&archive)
            .run();
        self.load(&archive);
    }

    pub fn load(&self, archive: &Path) {
        self.script("load").arg(archive).run();
    }

    #[must_use]
    pub fn load_runtime(&self, runtime: Runtime) -> Option<()> {
        let (name, python) = match runtime {
            Runtime::MlServer => ("mlserver", "SALVER_TEST_MLSERVER_PYTHON"),
            Runtime::KServe => ("kserve", "SALVER_TEST_KSERVE_PYTHON"),
        };
        provided(python)?;
        let archive = Command::new(repo("tests/runtime-image")).arg(name).run();
        self.load(archive.trim().as_ref());
        Some(())
    }
}
