//! Models on a real MLServer, which these tests let Salver install.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Project, Server, model, serve_command};
use crate::support::{Cluster, Minio, Request, Run, ensure, program, provided, repo};

fn rows() -> Value {
    json!([[6.8, 2.8, 4.8, 1.4], [5.0, 3.4, 1.5, 0.2]])
}

/// For the tests that are not about installing. It lasts from run to run.
pub(super) fn shared_cache() -> Option<PathBuf> {
    Some(provided("SALVER_TEST_CACHE")?.join("serve"))
}

fn iris(cache: &Path) -> Command {
    serve_command(&repo("examples/iris.yaml"), cache)
}

#[test]
fn the_example_responds_as_the_printed_line_says() {
    let Some(cache) = shared_cache() else { return };
    let mut server = Server::ready(&mut iris(&cache), &["iris"]);
    assert_eq!(server.predict("iris", rows()), json!([1, 0]));
    assert_eq!(server.get("/v2/models/iris")["name"], "iris");

    let curl = server.process.wait_for_log("curl ");
    assert_eq!(
        Command::new("sh")
            .args(["-c", &curl])
            .env("no_proxy", "*")
            .run(),
        r#"{"predictions":[1,0]}"#
    );

    let tensor = json!({"name": "x", "datatype": "FP64", "shape": [2, 4], "data": rows()});
    let mut unlabelled = Command::new("curl");
    unlabelled.args([
        "--noproxy",
        "*",
        &server.url("/v2/models/iris/infer"),
        "-d",
        "@-",
    ]);
    assert!(
        unlabelled
            .input(json!({"inputs": [tensor]}).to_string())
            .run()
            .contains(r#""data":[1,0]"#)
    );

    let (status, body) = server.ask(Request::post(
        server.url("/v1/models/iris:predict"),
        json!({"instances": [[1]]}),
    ));
    let cause =
        "ValueError: X has 1 features, but LogisticRegression is expecting 4 features as input.";
    assert_eq!((status, body), (500, json!({"error": cause})));
}

#[test]
fn a_web_page_reaches_neither_salvers_port_nor_mlservers_own() {
    let Some(cache) = shared_cache() else { return };
    let mut server = Server::ready(&mut iris(&cache), &["iris"]);
    let line = server.process.wait_for_log("HTTP server running on");
    for origin in [server.origin.as_str(), line.rsplit(' ').next().unwrap()] {
        let rebound = format!("page.example:{}", origin.rsplit(':').next().unwrap());
        for (name, value) in [("Origin", "https://page.example"), ("Host", &rebound)] {
            let unload = Request::post(format!("{origin}/v2/repository/models/iris/unload"), "");
            assert_eq!(
                unload.header(name, value).send().unwrap().status,
                403,
                "{origin} {name}"
            );
        }
    }
    let allowed = Request::post(
        server.url("/v1/models/iris:predict"),
        json!({"instances": rows()}),
    );
    assert_eq!(
        server
            .ask(allowed.header("Origin", "http://localhost:3000"))
            .1["predictions"],
        json!([1, 0])
    );
}

#[test]
fn a_model_in_s3_is_pulled_with_the_credentials_among_the_inputs() {
    let (Some(project), Some(cache)) = (Project::new(), shared_cache()) else {
        return;
    };
    let Some(network) = Cluster::up(&["--bare", "--loopback"]) else {
        return;
    };
    let Some(minio) = network.start_minio() else {
        return;
    };
    for file in ["model.joblib", "requirements.txt"] {
        minio.put(&format!("iris/{file}"), &repo("examples/iris").join(file));
    }
    let annotations = json!({"serving.kserve.io/s3-endpoint": minio.endpoint, "serving.kserve.io/s3-usehttps": "0"});
    let keys =
        json!({"AWS_ACCESS_KEY_ID": Minio::ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": Minio::SECRET_KEY});
    let mut command = project.command(&[
        model("iris", "sklearn", "s3://models/iris"),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}, "secrets": [{"name": "s3"}]}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3", "annotations": annotations}, "stringData": keys}),
    ]);
    // Should the Secret be missed, this fails on loopback and asks no cloud for anything.
    command.envs([
        ("AWS_ACCESS_KEY_ID", "wrong"),
        ("AWS_SECRET_ACCESS_KEY", "wrong"),
    ]);
    command.env("AWS_ENDPOINT_URL", format!("http://{}", minio.endpoint));

    let server = Server::ready(
        command.env("SALVER_CACHE_DIR", cache).arg("--refresh"),
        &["iris"],
    );
    assert_eq!(server.predict("iris", rows()), json!([1, 0]));
    assert!(!server.process.log().contains(Minio::SECRET_KEY));
}

#[test]
#[ignore = "slow: tests/run --all"]
fn mlserver_is_installed_once_despite_a_kill_and_a_race() {
    let (Some(project), Some(_uv)) = (Project::new(), program("uv")) else {
        return;
    };
    let cache = project.path("cache");

    let mut killed = Server::start(&mut iris(&cache));
    killed.process.until("an environment to be begun", |_| {
        let mut entries = fs::read_dir(cache.join("python"))
            .into_iter()
            .flatten()
            .flatten();
        ensure(
            entries.any(|entry| entry.path().join("bin/python").exists()),
            "none",
        )
    });
    killed.process.stop(Signal::KILL);

    let mut racers = [
        Server::start(&mut iris(&cache)),
        Server::start(&mut iris(&cache)),
    ];
    for racer in &mut racers {
        racer.process.wait_for_log("iris is ready");
        assert_eq!(racer.predict("iris", rows()), json!([1, 0]));
    }
    assert!(
        racers
            .iter()
            .filter(|racer| racer.process.log().contains("Installing"))
            .count()
            <= 1
    );

    // With no installer to be found, this start cannot use the network.
    let later = Server::ready(iris(&cache).env("PATH", project.path("nothing")), &["iris"]);
    assert_eq!(later.predict("iris", rows()), json!([1, 0]));
    assert!(!later.process.log().contains("Installing"));
}

#[test]
#[ignore = "slow: tests/run --all"]
fn without_uv_python_alone_will_do() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut command = iris(&project.path("cache"));
    command.env("PATH", project.path("bin"));
    assert!(super::failure(&mut command).contains("found neither uv nor Python"));

    fs::create_dir(project.path("bin")).unwrap();
    symlink(
        project.python.canonicalize().unwrap(),
        project.path("bin/python3"),
    )
    .unwrap();
    let mut server = Server::start(&mut command);
    // Two waits, each with its own patience: pip is slow.
    server.process.wait_for_log("[iris-predictor]");
    server.process.wait_for_log("iris is ready");
    assert_eq!(server.predict("iris", rows()), json!([1, 0]));
}

#[test]
fn requirements_that_cannot_be_met_are_reported() {
    let (Some(project), Some(_uv)) = (Project::new(), program("uv")) else {
        return;
    };
    project.write("model/model.joblib", "");
    project.write("model/requirements.txt", "fastapi>=0.116\n");

    for uri in ["./model", "./model/model.joblib"] {
        let message = project.failure(&[model("iris", "sklearn", uri)]);
        assert!(
            message.contains("fastapi") && message.contains("cannot install the model's server"),
            "{uri}: {message}"
        );
    }
}

#[test]
fn the_example_transformer_names_the_species_and_stays_on_loopback() {
    let (Some(cache), Some(python)) = (shared_cache(), provided("SALVER_TEST_KSERVE_PYTHON"))
    else {
        return;
    };
    let path = format!(
        "{}:{}",
        python.parent().unwrap().display(),
        env::var("PATH").unwrap()
    );
    let mut command = serve_command(&repo("examples/transformer/flowers.yaml"), &cache);
    let mut server = Server::ready(command.env("PATH", path), &["flowers"]);

    let curl = server.process.wait_for_log("curl ");
    let response = Command::new("sh")
        .args(["-c", &curl])
        .env("no_proxy", "*")
        .run();
    assert_eq!(response, r#"{"predictions":["versicolor"]}"#);

    let values = [
        ("sepal_length", 5.0),
        ("sepal_width", 3.4),
        ("petal_length", 1.5),
        ("petal_width", 0.2),
    ];
    let inputs = values.map(
        |(name, value)| json!({"name": name, "datatype": "FP64", "shape": [1], "data": [value]}),
    );
    let response = server.post("/v2/models/flowers/infer", json!({"inputs": inputs}));
    assert_eq!(response["outputs"][0]["data"], json!(["setosa"]));

    // The kserve package asks for every address, for both HTTP and gRPC.
    let listeners = "import psutil, sys
for child in psutil.Process(int(sys.argv[1])).children(recursive=True):
    print(*(c.laddr.ip for c in child.connections() if c.status == 'LISTEN'))";
    let addresses = Command::new(python)
        .args(["-c", listeners, &server.process.id().to_string()])
        .run();
    let addresses: Vec<_> = addresses.split_whitespace().collect();
    assert!(
        addresses.len() >= 5
            && addresses
                .iter()
                .all(|address| address.ends_with("127.0.0.1")),
        "{addresses:?}"
    );
}
