//! The one port: routes, translation and errors.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use super::{Project, Server, custom, failure, service};
use crate::support::{Request, free_port};

#[test]
fn both_protocols_work_whichever_the_server_speaks() {
    let Some(project) = Project::new() else {
        return;
    };
    let services = [
        custom("old", project.container("v1")),
        custom("new", project.container("v2")),
    ];
    let server = Server::ready(&mut project.command(&services), &["old", "new"]);

    for name in ["old", "new"] {
        assert_eq!(server.predict(name, json!([[1, 2], [3, 4]])), json!([3, 7]));
        assert_eq!(
            server.get(&format!("/v1/models/{name}")),
            json!({"name": name, "ready": true})
        );
        assert_eq!(
            server.get(&format!("/v2/models/{name}/ready")),
            json!({"name": name, "ready": true})
        );
    }
    let request = json!({"id": "7", "inputs": [{"name": "x", "datatype": "INT64", "shape": [1, 2], "data": [1, 2]}]});
    let output = json!({"name": "output-0", "datatype": "INT64", "shape": [1], "data": [3]});
    assert_eq!(
        server.post("/v2/models/old/infer", request),
        json!({"model_name": "old", "id": "7", "outputs": [output]})
    );
    assert_eq!(server.get("/v2/models/old")["name"], "old");
    assert_eq!(server.get("/v2")["name"], "salver");
    assert_eq!(server.get("/v2/health/live")["live"], true);
    assert_eq!(server.get("/v2/health/ready")["ready"], true);
    assert_eq!(
        server.get("/v1/models")["models"].as_array().unwrap().len(),
        2
    );

    // A path of the server's own needs a host to say whose it is.
    assert_eq!(server.ask(Request::get(server.url("/self"))).0, 404);
    let pid = |host| {
        server
            .ask(Request::get(server.url("/self")).header("Host", host))
            .1["pid"]
            .as_i64()
            .unwrap()
    };
    assert_ne!(pid("old.localhost"), pid("new.localhost:80"));
}

#[test]
fn a_bad_request_is_told_its_fault() {
    let Some(project) = Project::new() else {
        return;
    };
    let server = project.serve_container(project.container("v2"));
    let predict = server.url("/v1/models/sums:predict");

    for (request, status, cause) in [
        (
            Request::post(server.url("/v1/models/sum:predict"), "{}"),
            404,
            "this server has: sums",
        ),
        (
            Request::post(server.url("/v1/models/sums:explain"), "{}"),
            404,
            "sums has no explainer",
        ),
        (Request::get(&predict), 405, "takes POST"),
        (Request::post(&predict, "rows"), 400, "not a V1 request"),
        (
            Request::post(&predict, r#"{"instances": [[1], [2, 3]]}"#),
            400,
            "differ in length",
        ),
        (
            Request::post(&predict, "{}").header("Content-Encoding", "gzip"),
            415,
            "plain JSON",
        ),
        (
            Request::post(&predict, " ".repeat((64 << 20) + 1)),
            413,
            "at most 64 MiB",
        ),
    ] {
        let (actual, body) = server.ask(request);
        assert!(
            actual == status && body["error"].as_str().unwrap().contains(cause),
            "{cause}: {actual} {body}"
        );
    }
}

#[test]
fn what_needs_no_translation_is_streamed() {
    let Some(project) = Project::new() else {
        return;
    };
    let server = project.serve_container(project.container("v1"));

    let large = format!(r#"{{"instances": [[1, 2]]{}}}"#, " ".repeat(64 << 20));
    assert_eq!(
        server
            .ask(Request::post(server.url("/v1/models/sums:predict"), large))
            .1,
        json!({"predictions": [3]})
    );

    // The server holds back the end of its response until the start has been seen.
    let mut stream = TcpStream::connect(server.origin.trim_start_matches("http://")).unwrap();
    stream
        .set_read_timeout(Some(std::time::Duration::from_secs(120)))
        .unwrap();
    stream
        .write_all(b"GET /stream HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .unwrap();
    let mut seen = String::new();
    while !seen.contains("first") {
        assert_eq!(
            (&stream).take(1).read_to_string(&mut seen).unwrap(),
            1,
            "{seen}"
        );
    }
    server.get("/release");
    stream.read_to_string(&mut seen).unwrap();
    assert!(seen.contains("last"), "{seen}");
}

#[test]
fn a_server_that_is_starting_is_live_but_not_ready() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut container = project.container("v1");
    container["readinessProbe"] = json!({"httpGet": {"path": "/never", "port": 8080}});
    let mut server = Server::start(&mut project.command(&[custom("sums", container)]));
    server.process.wait_for_log("GET /never");

    assert_eq!(server.get("/v2/health/live")["live"], true);
    for path in [
        "/v2/health/ready",
        "/v2/models/sums/ready",
        "/v1/models/sums",
    ] {
        assert_eq!(server.ask(Request::get(server.url(path))).0, 503, "{path}");
    }
    let response = server.ask(Request::post(server.url("/v1/models/sums:predict"), "{}"));
    assert_eq!(
        response,
        (
            503,
            json!({"error": "sums-predictor is not ready: it is starting"})
        )
    );
}

#[test]
fn a_transformer_and_an_explainer_reach_a_predictor_of_the_other_protocol() {
    let Some(project) = Project::new() else {
        return;
    };
    let pod = |role| json!({"containers": [project.container(role)]});
    let spec = json!({"predictor": pod("v2"), "transformer": pod("transformer"), "explainer": pod("explainer")});
    let server = Server::ready(&mut project.command(&[service("sums", spec)]), &["sums"]);

    assert_eq!(server.predict("sums", json!([[1, 2]])), json!([6]));
    let explained = server.post("/v1/models/sums:explain", json!({"instances": [[1, 2]]}));
    assert_eq!(explained, json!({"explanations": ["it sums to 3"]}));
}

#[test]
fn a_transformer_reaches_its_predictor_past_the_shells_proxy() {
    let Some(project) = Project::new() else {
        return;
    };
    let pod = |role| json!({"containers": [project.container(role)]});
    let mut command = project.command(&[service(
        "sums",
        json!({"predictor": pod("v1"), "transformer": pod("transformer")}),
    )]);
    command
        .env("http_proxy", format!("http://127.0.0.1:{}", free_port()))
        .env("no_proxy", "example.test");

    assert_eq!(
        Server::ready(&mut command, &["sums"]).predict("sums", json!([[1, 2]])),
        json!([6])
    );
}

#[test]
fn a_collocated_transformer_gets_local_ports_and_keeps_its_model_name() {
    let Some(project) = Project::new() else {
        return;
    };
    let (mut predictor, mut transformer) =
        (project.container("v1"), project.container("transformer"));
    predictor["args"] = json!(["--http_port=8085", "--model_name=inner"]);
    transformer["args"] = json!([
        "--http_port=8080",
        "--model_name=inner",
        "--predictor_host=localhost:8085"
    ]);
    transformer["name"] = json!("transformer-container");
    let sums = service(
        "sums",
        json!({"predictor": {"containers": [predictor, transformer]}}),
    );
    let server = Server::ready(&mut project.command(&[sums]), &["sums"]);

    assert_eq!(server.predict("sums", json!([[1, 2]])), json!([6]));
    assert_eq!(server.predict("inner", json!([[1, 2]])), json!([6]));
}

#[test]
fn a_busy_port_is_reported_before_anything_starts() {
    let Some(project) = Project::new() else {
        return;
    };
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();

    let message = failure(
        project
            .command(&[custom("sums", project.container("v1"))])
            .args(["--listen", &address]),
    );
    assert!(
        message.contains(&format!("cannot listen on {address}")) && message.contains("--listen"),
        "{message}"
    );
    assert!(!message.contains("starting as"), "{message}");
}
