//! Crashes, stops and kills.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Project, Server, custom};
use crate::support::{Request, Run, ensure, eventually};

/// Starts descendants that are hard to end, notes their IDs, and becomes the server. One is plain,
/// one ignores SIGTERM, one has a session and output of its own, and one has a session of its own
/// and no parent.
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
    fs::read_to_string(project.path("pids"))
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect()
}

/// Those of the processes that have not ended.
fn running(pids: &[String]) -> Vec<&String> {
    let state = |pid| {
        Command::new("ps")
            .args(["-o", "stat=", "-p", pid])
            .try_run()
    };
    pids.iter()
        .filter(|pid| state(pid).is_ok_and(|state| !state.trim().starts_with('Z')))
        .collect()
}

#[test]
fn a_stop_returns_only_when_every_descendant_has_ended() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut server = serve_family(&project);
    let pids = noted(&project);
    assert_eq!(running(&pids).len(), pids.len());

    assert!(server.process.stop(Signal::TERM).success());
    assert_eq!(running(&pids), Vec::<&String>::new());
}

#[test]
fn a_kill_leaves_no_descendant() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut server = serve_family(&project);
    let pids = noted(&project);
    assert_eq!(running(&pids).len(), pids.len());

    server.process.stop(Signal::KILL);
    eventually("every descendant to end", || {
        ensure(running(&pids).is_empty(), format!("{:?}", running(&pids)))
    });
}

#[test]
fn a_crashed_server_is_cleared_away_and_restarted() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut server = serve_family(&project);
    let (first, pids) = (
        server.get("/self")["pid"].as_i64().unwrap(),
        noted(&project),
    );

    kill_process(Pid::from_raw(first as i32).unwrap(), Signal::KILL).unwrap();
    server.process.wait_for_log("sums-predictor is ready again");
    assert_ne!(server.get("/self")["pid"], first);
    assert_eq!(server.predict("sums", json!([[1, 2]])), json!([3]));
    assert_eq!(running(&pids), Vec::<&String>::new());
}

#[test]
fn a_server_that_never_starts_is_retried_with_backoff_and_then_given_up() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut container = project.container("v1");
    container["command"] = json!(["sh", "-c", r"printf 'no licence \377'; exit 3"]);

    let message = project.failure(&[custom("sums", container)]);
    assert_eq!(
        message.matches("[sums-predictor] no licence").count(),
        5,
        "{message}"
    );
    for part in [
        "in 500ms",
        "in 1s",
        "in 2s",
        "in 4s",
        "ended 5 times without becoming ready (exit status: 3)",
    ] {
        assert!(message.contains(part), "{part}: {message}");
    }
}

/// Serves a hundred services that note their process and their ports, and never bind them.
fn serve_slow_ones(project: &Project) -> Server {
    let mut container = project.container("v1");
    let script = "echo $$$$ >>pids; echo $PORT $MLSERVER_GRPC_PORT $MLSERVER_METRICS_PORT \
                  >>ports; exec sleep 600";
    container["command"] = json!(["sh", "-c", script]);
    let services =
        Vec::from_iter((0..100).map(|number| custom(&format!("slow-{number}"), container.clone())));
    Server::start(&mut project.command(&services))
}

fn ports_of_slow_ones(project: &Project) -> Vec<String> {
    eventually("all to start", || {
        let text = fs::read_to_string(project.path("ports")).unwrap_or_default();
        let ports = Vec::from_iter(text.split_whitespace().map(str::to_owned));
        ensure(ports.len() == 300, ports.len()).map(|()| ports)
    })
}

#[test]
fn two_runs_never_share_a_port() {
    let (Some(one), Some(other)) = (Project::new(), Project::new()) else {
        return;
    };
    let _servers = [&one, &other].map(serve_slow_ones);
    assert_eq!(
        BTreeSet::from_iter([&one, &other].into_iter().flat_map(ports_of_slow_ones)).len(),
        600
    );
}

/// Each watchdog reads the table of all processes, so one for each service would make a stop
/// quadratic.
#[test]
fn many_services_share_a_watchdog_and_all_stop() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut server = serve_slow_ones(&project);
    ports_of_slow_ones(&project);
    let watchdogs = Command::new("pgrep")
        .args(["-P", &server.process.id().to_string(), "-f", "watchdog"])
        .run();
    assert!(watchdogs.lines().count() <= 2, "{watchdogs}");

    assert!(server.process.stop(Signal::TERM).success());
    assert_eq!(running(&noted(&project)), Vec::<&String>::new());
}

#[test]
fn a_log_that_nobody_reads_holds_nothing_up() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut loud = project.container("v1");
    let script = r#"yes "$(printf %0999d 0)" | head -n 20000; exec "$0" server.py v1"#;
    loud["command"] = json!(["sh", "-c", script, project.python]);
    let mut command = project.command(&[
        custom("loud", loud),
        custom("sums", project.container("v1")),
    ]);

    for is_read_later in [false, true] {
        let mut serve = Killed(
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let (lines, received) = std::sync::mpsc::channel();
        let stdout = BufReader::new(serve.0.stdout.take().unwrap());
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| lines.send(line))
        });
        for _ in 0..2 {
            let url = eventually("a service to be ready", || {
                received
                    .try_iter()
                    .find_map(|line| Some(line.split_once(" is ready at ")?.1.to_owned()))
                    .ok_or("none".into())
            });
            let response = Request::post(format!("{url}:predict"), json!({"instances": [[1, 2]]}))
                .send()
                .unwrap();
            assert_eq!(response.json().unwrap()["predictions"], json!([3]));
        }

        kill_process(Pid::from_child(&serve.0), Signal::TERM).unwrap();
        if is_read_later {
            let mut log = String::new();
            serve
                .0
                .stderr
                .take()
                .unwrap()
                .read_to_string(&mut log)
                .unwrap();
            assert!(log.contains("lines were dropped"));
        }
        assert!(
            eventually("it to exit", || serve
                .0
                .try_wait()
                .unwrap()
                .ok_or("it runs".into()))
            .success()
        );
    }
}

/// For a process whose output must not go to a file.
struct Killed(std::process::Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}
