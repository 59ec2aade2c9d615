//! Crashes, stops and kills.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Project, Server, custom};
use crate::support::{Run, ensure, eventually};

/// Starts descendants that are hard to end, notes their IDs, and becomes the server. One is plain, one ignores
/// SIGTERM, one has a session and output of its own, and one has a session of its own and no parent.
const FAMILY: &str = r#"
stray='import os, time; os.setsid(); time.sleep(600)'
sleep 600 & echo $! >>pids
(trap '' TERM; exec sleep 600) & echo $! >>pids
("$1" -c "$stray" & echo $! >>pids; wait) >/dev/null 2>&1 &
if [ -d /proc/self ]; then ("$1" -c "$stray" & echo $! >>pids); fi
echo $$ >>pids
exec "$1" server.py v1
"#;

fn serve_family(project: &Project) -> Server {
    project.write("family.sh", FAMILY);
    let mut container = project.container("v1");
    container["command"] = json!(["sh", "family.sh", project.python]);
    project.serve_container(container)
}

fn noted(project: &Project) -> Vec<String> {
    fs::read_to_string(project.path("pids")).unwrap().lines().map(str::to_owned).collect()
}

/// Those of the processes that have not ended.
fn running(pids: &[String]) -> Vec<&String> {
    let state = |pid| Command::new("ps").args(["-o", "stat=", "-p", pid]).try_run();
    pids.iter().filter(|pid| state(pid).is_ok_and(|state| !state.trim().starts_with('Z'))).collect()
}

#[test]
fn a_stop_returns_only_when_every_descendant_has_ended() {
    let Some(project) = Project::new() else { return };
    let mut server = serve_family(&project);
    let pids = noted(&project);
    assert_eq!(running(&pids).len(), pids.len());

    assert!(server.process.stop(Signal::TERM).success());
    assert_eq!(running(&pids), Vec::<&String>::new());
}

#[test]
fn a_kill_leaves_no_descendant() {
    let Some(project) = Project::new() else { return };
    let mut server = serve_family(&project);
    let pids = noted(&project);
    assert_eq!(running(&pids).len(), pids.len());

    server.process.stop(Signal::KILL);
    eventually("every descendant to end", || ensure(running(&pids).is_empty(), format!("{:?}", running(&pids))));
}

#[test]
fn a_crashed_server_is_cleared_away_and_restarted() {
    let Some(project) = Project::new() else { return };
    let mut server = serve_family(&project);
    let (first, pids) = (server.get("/self")["pid"].as_i64().unwrap(), noted(&project));

    kill_process(Pid::from_raw(first as i32).unwrap(), Signal::KILL).unwrap();
    server.process.wait_for_log("sums-predictor is ready again");
    assert_ne!(server.get("/self")["pid"], first);
    assert_eq!(server.predict("sums", json!([[1, 2]])), json!([3]));
    assert_eq!(running(&pids), Vec::<&String>::new());
}

#[test]
fn a_server_that_never_starts_is_retried_with_backoff_and_then_given_up() {
    let Some(project) = Project::new() else { return };
    let mut container = project.container("v1");
    container["command"] = json!(["sh", "-c", r"printf 'no licence \377'; exit 3"]);

    let message = project.failure(&[custom("sums", container)]);
    assert_eq!(message.matches("[sums-predictor] no licence").count(), 5, "{message}");
    for part in ["in 500ms", "in 1s", "in 2s", "in 4s", "ended 5 times without becoming ready (exit status: 3)"] {
        assert!(message.contains(part), "{part}: {message}");
    }
}
