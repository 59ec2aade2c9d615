//! How to start a process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use salver_api::env;
use tokio::process::Command;

/// Environment variables. They can hold secrets, and are never printed.
pub(crate) type Variables = BTreeMap<String, String>;

pub(crate) struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Added to Salver's own environment.
    pub env: Variables,
    pub folder: PathBuf,
    /// What to check when it does not become ready.
    pub hint: String,
    /// An exception before it is ready would come again at each start.
    pub is_deterministic: bool,
}

impl Launch {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // Python holds back what it prints to a pipe.
        command
            .args(&self.args)
            .env("PYTHONUNBUFFERED", "1")
            .envs(&self.env)
            .current_dir(&self.folder);
        command
    }
}

/// Finds a program as a shell in `folder` would, on `search_path` or else on Salver's own PATH.
pub(crate) fn find_program(
    name: &str,
    folder: &Path,
    search_path: Option<&str>,
) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    if name.contains('/') {
        return Some(folder.join(name)).filter(is_program);
    }
    let search_path = search_path
        .map(Into::into)
        .or_else(|| std::env::var_os(env::PATH))?;
    std::env::split_paths(&search_path)
        .map(|entry| folder.join(entry).join(name))
        .find(is_program)
}
