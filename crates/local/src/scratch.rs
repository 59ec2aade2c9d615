//! The files of one run: volumes, settings and its copies of models.

use std::fs::{self, Permissions};
use std::io::PipeWriter;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Doing, Result};
use crate::process;

/// Can hold Secrets, so only this user can read it, and it is removed even when Salver is killed.
pub(crate) struct Scratch {
    folder: TempDir,
    /// A part is removed by the janitor of the whole.
    _janitor: Option<PipeWriter>,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::within(&std::env::temp_dir())
    }

    pub fn within(parent: &Path) -> Result<Self> {
        let mut folder = tempfile::Builder::new();
        let folder = folder
            .prefix("salver-serve-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent);
        let folder = folder.doing("create a folder in", parent)?;
        let janitor = process::on_close(
            r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1""#,
            |shell| {
                shell.arg(folder.path());
            },
        );
        Ok(Self {
            _janitor: Some(janitor.doing("start", "/bin/sh")?.1),
            folder,
        })
    }

    /// For one version of a service, whose files go when it does.
    pub fn part(&self) -> Result<Self> {
        let folder = TempDir::with_prefix_in("", &self.folder);
        Ok(Self {
            folder: folder.doing("create a folder in", &self.folder)?,
            _janitor: None,
        })
    }

    /// A new, empty folder.
    pub fn folder(&self) -> Result<PathBuf> {
        let folder =
            TempDir::with_prefix_in("", &self.folder).doing("create a folder in", &self.folder)?;
        Ok(folder.keep())
    }
}

/// Writes a file, and makes the folders above it.
pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, contents))
        .doing("write", path)
}
