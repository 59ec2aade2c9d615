//! What a custom container is given, and what cannot run.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Project, Server, custom, model, service};
use crate::support::{Background, Run, free_port};

pub(super) fn with_storage(mut container: Value, uri: &str) -> Value {
    container["env"] = json!([{"name": "STORAGE_URI", "value": uri}]);
    container
}

/// A file in the model folder that the server was told of.
pub(super) fn model_file(server: &Server, name: &str) -> String {
    fs::read_to_string(format!(
        "{}/{name}",
        server.get("/self")["env"]["STORAGE_URI"].as_str().unwrap()
    ))
    .unwrap()
}

/// A web server for the project's folder, and its origin.
pub(super) fn serve_files(project: &Project) -> (Background, String) {
    let port = free_port().to_string();
    let mut files = Command::new(&project.python);
    files
        .args(["-u", "-m", "http.server", "--bind", "127.0.0.1", &port])
        .current_dir(&project.folder);
    let mut files = Background::start("http.server", &mut files);
    files.wait_for_log("Serving HTTP");
    (files, format!("http://127.0.0.1:{port}"))
}

pub(super) fn zip(project: &Project, archive: &str, entry: &str) {
    Command::new(&project.python)
        .args(["-m", "zipfile", "-c", archive, entry])
        .current_dir(&project.folder)
        .run();
}

#[test]
fn a_command_gets_its_port_model_and_secrets() {
    let Some(project) = Project::new() else {
        return;
    };
    project.write("my model/weights", "42");
    let mut container = project.container("v1");
    container["args"] = json!([
        "--port=$(PORT)",
        "--weights=/mnt/models/weights",
        "$(MY_TOKEN) $$(PORT); `id` $HOME"
    ]);
    container["env"] = json!([
        {"name": "STORAGE_URI", "value": "my model"},
        {"name": "MY_TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}},
    ]);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"token": "hush"}});
    let mut server = Server::ready(
        &mut project.command(&[custom("sums", container), secret]),
        &["sums"],
    );

    let seen = server.get("/self");
    let folder = seen["env"]["STORAGE_URI"].as_str().unwrap();
    let args = [
        format!("--port={}", seen["address"][1]),
        format!("--weights={folder}/weights"),
    ];
    assert_eq!(
        seen["args"],
        json!([args[0], args[1], "hush $(PORT); `id` $HOME"])
    );
    assert_eq!(seen["address"][0], "127.0.0.1");
    assert_eq!(
        seen["cwd"],
        json!(project.folder.path().canonicalize().unwrap())
    );
    assert_eq!(model_file(&server, "weights"), "42");

    assert!(server.process.stop(Signal::INT).success());
    let log = server.process.log();
    assert!(
        log.contains("[sums-predictor] starting as v1") && !log.contains("hush"),
        "{log}"
    );
    assert!(!fs::exists(folder).unwrap());
    assert_eq!(
        fs::read_to_string(project.path("my model/weights")).unwrap(),
        "42"
    );
}

#[test]
fn unmodified_kserve_predictors_run_side_by_side() {
    let Some(project) = Project::new() else {
        return;
    };
    let program = "
import kserve, sys
class Sums(kserve.Model):
    def predict(self, payload, headers=None):
        return {'predictions': [sum(row) for row in payload['instances']]}
model = Sums(sys.argv[1])
model.ready = True
kserve.ModelServer().start([model])";
    // Each asks for ports 8080 and 8081, and knows nothing of $PORT.
    let services = ["one", "two"].map(|name| {
        let mut container = project.container("v1");
        container["command"] = json!([project.python, "-c", program, name]);
        custom(name, container)
    });
    let server = Server::ready(&mut project.command(&services), &["one", "two"]);
    assert_eq!(server.predict("one", json!([[1, 2]])), json!([3]));
    assert_eq!(server.predict("two", json!([[3, 4]])), json!([7]));
}

#[test]
fn an_empty_volume_does_not_hide_a_command() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut container = project.container("v1");
    container["command"][1] = json!(project.path("server.py"));
    container["args"] = json!([project.path("output")]);
    container["volumeMounts"] = json!([{"name": "scratch", "mountPath": project.folder.path()}]);
    let pod = json!({"containers": [container], "volumes": [{"name": "scratch", "emptyDir": {}}]});

    let server = Server::ready(
        &mut project.command(&[service("sums", json!({"predictor": pod}))]),
        &["sums"],
    );
    assert!(
        server.get("/self")["args"][0]
            .as_str()
            .unwrap()
            .contains("/salver-serve-")
    );
}

#[test]
fn patterns_are_not_applied_again_to_a_download() {
    let Some(project) = Project::new() else {
        return;
    };
    project.write("onnx/weights", "42");
    zip(&project, "model.zip", "onnx");
    let (_files, origin) = serve_files(&project);
    let sums = custom(
        "sums",
        with_storage(project.container("v1"), &format!("{origin}/model.zip")),
    );

    let server = Server::ready(
        project
            .command(&[sums])
            .env("STORAGE_ALLOW_PATTERNS", "onnx/"),
        &["sums"],
    );
    assert_eq!(model_file(&server, "onnx/weights"), "42");
}

#[test]
fn a_local_archive_is_unpacked_despite_hidden_files_beside_it() {
    let Some(project) = Project::new() else {
        return;
    };
    project.write("weights", "42");
    project.write("model/.DS_Store", "");
    zip(&project, "model/model.zip", "weights");

    let server = project.serve_container(with_storage(project.container("v1"), "./model"));
    assert_eq!(model_file(&server, "weights"), "42");
}

#[test]
fn what_cannot_run_here_says_why() {
    let Some(project) = Project::new() else {
        return;
    };
    project.write("empty/notes.md", "");
    let image = json!({"name": "kserve-container", "image": "example.test/sums:1"});
    let mut absent = image.clone();
    absent["command"] = json!(["/opt/in-the-image"]);
    let mut lost = with_storage(project.container("v1"), "./empty");
    lost["workingDir"] = json!("/mnt/models/nowhere");
    let sums = custom("sums", project.container("v1"));
    let (mut elsewhere, mut stopped) = (sums.clone(), sums.clone());
    elsewhere["metadata"]["namespace"] = json!("other");
    stopped["metadata"]["annotations"] = json!({"serving.kserve.io/stop": "true"});
    let transformed =
        json!({"predictor": sums["spec"]["predictor"], "transformer": {"containers": [image]}});

    for (objects, cause) in [
        (
            vec![custom("a", image.clone())],
            "a-predictor cannot run without its image, example.test/sums:1",
        ),
        (
            vec![service("a", transformed)],
            "a-transformer cannot run without its image",
        ),
        (
            vec![custom("a", absent)],
            r#"this machine has no program "/opt/in-the-image""#,
        ),
        (
            vec![custom("a", lost)],
            "/nowhere: No such file or directory",
        ),
        (
            vec![model("a", "paddle", "./empty")],
            "cannot run without its image",
        ),
        (
            vec![model("a", "sklearn", "pvc://models/a")],
            "needs the PersistentVolumeClaim models",
        ),
        (vec![model("a", "sklearn", "./absent")], "does not exist"),
        (
            vec![model("a", "sklearn", "./empty")],
            "no file ends in .joblib",
        ),
        (
            vec![sums, elsewhere],
            "two InferenceServices are named sums",
        ),
        (vec![stopped], "there is no service to serve"),
    ] {
        let message = project.failure(&objects);
        assert!(
            message.contains(cause) && !message.contains("starting as"),
            "{cause}: {message}"
        );
    }
}
