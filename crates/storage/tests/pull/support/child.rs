//! A pull in a process of its own, which can be killed and measured.

use std::{env, fs, path::Path, process::Stdio};

use salver_storage::{Env, TerminalProgress};
use tokio::process::Command;

/// Its stderr has the log and, on Linux, ends with the process's status.
pub fn pull(uri: &str, folder: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args([
            "support::child::main",
            "--exact",
            "--ignored",
            "--nocapture",
        ])
        .env_clear()
        .envs([("PULL_FROM", Path::new(uri)), ("PULL_TO", folder)])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "other tests start it"]
async fn main() {
    let env = Env::from_process();
    let (uri, folder) = (env.get("PULL_FROM").unwrap(), env.get("PULL_TO").unwrap());
    salver_storage::pull(uri, Path::new(folder), &env, &TerminalProgress::new())
        .await
        .unwrap();
    eprintln!(
        "{}",
        fs::read_to_string("/proc/self/status").unwrap_or_default()
    );
}
