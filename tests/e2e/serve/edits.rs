//! Edits while `serve` runs, and services that fail beside others.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

use super::{Project, Server, custom, failure, service};
use crate::support::{Request, Run, ensure, eventually};

fn marked(project: &Project, mark: &str) -> Value {
    let mut container = project.container("v1");
    container["env"] = json!([{"name": "MY_MARK", "value": mark}]);
    container
}

fn save(project: &Project, objects: &[Value]) {
    project.command(objects);
}

fn ask(server: &Server, name: &str) -> (u16, Value) {
    let url = server.url(&format!("/v1/models/{name}:predict"));
    server.ask(Request::post(url, json!({"instances": [[1, 2]]})))
}

fn until_mark(server: &Server, mark: &str) {
    eventually(mark, || {
        let response = ask(server, "sums");
        ensure(response.1["mark"] == mark, format!("{response:?}"))
    });
}

fn until_ended(pid: &Value) {
    eventually("the old process to end", || {
        let found = Command::new("ps").args(["-p", &pid.to_string()]).try_run();
        ensure(found.is_err(), "it runs")
    });
}

/// Runs `work` while three clients call `path`. Every call must succeed.
pub(super) fn under_load(url: &str, body: Value, work: impl FnOnce()) {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (is_done, calls) = (AtomicBool::new(false), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    Request::post(url, &body).send().unwrap().json().unwrap();
                    calls.fetch_add(1, Relaxed);
                }
            });
        }
        let _done = Done(&is_done);
        work();
    });
    assert!(calls.into_inner() > 10);
}

#[test]
fn new_versions_take_over_and_no_request_fails() {
    let Some(project) = Project::new() else {
        return;
    };
    let other = custom("other", project.container("v1"));
    let plain = |mark| [custom("sums", marked(&project, mark)), other.clone()];
    let transformed = |role| {
        let [predictor, transformer] = [role, "transformer"].map(|it| project.container(it));
        let spec = json!({"predictor": {"containers": [predictor]}, "transformer": {"containers": [transformer]}});
        [service("sums", spec), other.clone()]
    };
    let server = Server::ready(&mut project.command(&plain("one")), &["sums", "other"]);
    let [first, bystander] = ["sums", "other"].map(|it| server.get(&format!("/default/{it}/self")));

    let url = server.url("/default/sums/v1/models/sums:predict");
    under_load(&url, json!({"instances": [[1, 2]]}), || {
        let edits = [
            plain("two"),
            transformed("v1"),
            transformed("v2"),
            plain("three"),
        ];
        for (index, (objects, sum)) in edits.iter().zip([3, 6, 6, 3]).enumerate() {
            save(&project, objects);
            eventually("a takeover", || {
                let count = server.process.log().matches("has taken over").count();
                ensure(count == index + 1, count)
            });
            assert_eq!(ask(&server, "sums").1["predictions"], json!([sum]));
            assert_eq!(server.get("/v1/models")["models"], json!(["sums", "other"]));
        }
    });
    until_mark(&server, "three");
    until_ended(&first["pid"]);
    assert_eq!(server.get("/default/other/self"), bystander);
}

#[test]
fn the_old_version_finishes_its_responses() {
    let Some(project) = Project::new() else {
        return;
    };
    let server = project.serve_container(marked(&project, "one"));
    let old = server.get("/self");
    let mut stream = TcpStream::connect(server.origin.trim_start_matches("http://")).unwrap();
    write!(stream, "GET /stream HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    stream.read_exact(&mut [0]).unwrap();

    save(&project, &[custom("sums", marked(&project, "two"))]);
    until_mark(&server, "two");
    // Long enough for a process that was told to stop to be gone.
    thread::sleep(Duration::from_secs(1));
    let release = format!("http://127.0.0.1:{}/release", old["address"][1]);
    assert_eq!(Request::get(release).send().unwrap().status, 200);
    let mut rest = String::new();
    stream.read_to_string(&mut rest).unwrap();
    assert!(rest.ends_with("last"), "{rest}");
    until_ended(&old["pid"]);
}

#[test]
fn a_broken_edit_leaves_the_old_version_serving_under_the_new_rules() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut server = project.serve_container(marked(&project, "one"));
    let old = server.get("/self");
    project.write("manifest.json", "{\"apiVersion\": ");
    server.process.wait_for_log("The edit is not applied");
    assert!(server.process.log().contains("manifest.json:1: error"));
    assert_eq!(ask(&server, "sums").1["mark"], "one");

    let mut absent = marked(&project, "two");
    absent["command"] = json!(["/opt/absent"]);
    let mut broken = [custom("sums", absent)];
    save(&project, &broken);
    server
        .process
        .wait_for_log("The earlier version of sums still serves");
    assert!(server.process.log().contains("/opt/absent"));
    assert_eq!(ask(&server, "sums").1["mark"], "one");

    broken[0]["metadata"]["annotations"] = json!({"salver.dev/auth": "required"});
    save(&project, &broken);
    eventually("a key to be needed", || {
        ensure(ask(&server, "sums").0 == 401, "open")
    });

    save(&project, &[custom("sums", marked(&project, "one"))]);
    server
        .process
        .wait_for_log("is back to the version that serves");
    assert_eq!(server.get("/self"), old);
}

#[test]
fn a_secret_and_a_local_model_are_followed_and_never_printed() {
    let Some(project) = Project::new() else {
        return;
    };
    project.write("model/deep/weights", "1");
    let mut container = project.container("v1");
    container["env"] = json!([
        {"name": "STORAGE_URI", "value": "./model"},
        {"name": "MY_MARK", "valueFrom": {"secretKeyRef": {"name": "mark", "key": "mark"}}},
    ]);
    let objects = |mark: &str| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mark"}, "stringData": {"mark": mark}});
        [custom("sums", container.clone()), secret]
    };
    let server = Server::ready(&mut project.command(&objects("hush-1")), &["sums"]);
    save(&project, &objects("hush-2"));
    until_mark(&server, "hush-2");

    let edits: [&dyn Fn(); 3] = [
        &|| project.write("model/deep/weights", "2"),
        &|| {
            fs::remove_dir_all(project.path("model")).unwrap();
            project.write("model/deep/weights", "3");
        },
        &|| project.write("model/deep/weights", "4"),
    ];
    for edit in edits {
        let old = server.get("/self");
        edit();
        until_ended(&old["pid"]);
    }
    let log = server.process.log();
    assert!(log.contains("model/deep/weights has changed") && !log.contains("hush"));
}

#[test]
fn a_sleeping_service_is_replaced_and_then_sleeps_and_wakes() {
    let Some(project) = Project::new() else {
        return;
    };
    let sleeper = |mark| {
        let mut object = custom("sums", marked(&project, mark));
        object["spec"]["predictor"]["minReplicas"] = json!(0);
        object["metadata"]["annotations"] = json!({"salver.dev/idle-seconds": "1"});
        [object]
    };
    let mut server = Server::ready(&mut project.command(&sleeper("one")), &["sums"]);
    server.process.wait_for_log("is asleep");
    save(&project, &sleeper("two"));
    server.process.until("the new version to sleep", |it| {
        ensure(it.log().matches("is asleep").count() == 2, "awake")
    });
    assert_eq!(ask(&server, "sums").1["mark"], "two");
}

#[test]
fn one_that_cannot_start_ends_no_other_and_starts_once_it_is_mended() {
    let Some(project) = Project::new() else {
        return;
    };
    let image = json!({"name": "kserve-container", "image": "example.test/sums:1"});
    let sums = custom("sums", project.container("v1"));
    let objects = [custom("lame", image), sums.clone()];
    let message = failure(project.command(&objects).arg("--fail-fast"));
    assert!(message.contains("lame-predictor cannot run"), "{message}");

    let mut server = Server::ready(&mut project.command(&objects), &["sums"]);
    assert!(server.process.log().contains("lame is not served"));
    assert_eq!(ask(&server, "sums").0, 200);
    let error = json!({"error": "lame is not ready: it could not start"});
    assert_eq!(ask(&server, "lame"), (503, error));

    let old = server.get("/default/sums/self");
    save(&project, &[custom("lame", project.container("v1"))]);
    server.process.wait_for_log("lame is ready at");
    assert_eq!([ask(&server, "lame").0, ask(&server, "sums").0], [200, 404]);
    until_ended(&old["pid"]);
}

#[test]
fn no_reload_follows_nothing() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut command = project.command(&[custom("sums", marked(&project, "one"))]);
    let server = Server::ready(command.arg("--no-reload"), &["sums"]);
    save(&project, &[custom("sums", marked(&project, "two"))]);
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(2) {
        assert_eq!(ask(&server, "sums").1["mark"], "one");
    }
}

#[test]
fn metrics_are_the_gateways_and_only_for_this_machine() {
    let Some(project) = Project::new() else {
        return;
    };
    let server = project.serve_container(project.container("v1"));
    assert_eq!(ask(&server, "sums").0, 200);
    let metrics = || Request::get(server.url("/metrics"));
    let page = metrics().send().unwrap().body;
    let series = r#"salver_gateway_requests_total{namespace="default",service="sums""#;
    assert!(page.contains(series), "{page}");

    let proxied = metrics().header("X-Forwarded-For", "192.0.2.1");
    assert_eq!(proxied.send().unwrap().status, 403);
    let own = server.ask(Request::get(server.url("/default/sums/metrics")));
    assert_eq!(own, (404, json!({"error": "no such route"})));

    let mut command = project.command(&[custom("sums", project.container("v1"))]);
    let closed = Server::start(command.arg("--require-auth"));
    assert_eq!(closed.ask(Request::get(closed.url("/metrics"))).0, 401);
}
