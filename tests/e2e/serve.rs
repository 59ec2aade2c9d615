//! `salver serve`, with real processes and no cluster.

mod cache;
mod commands;
mod console;
mod edits;
mod formats;
mod graphs;
mod lifetime;
mod llm;
mod mlserver;
mod models;
mod requests;
mod traffic;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Background, Request, SALVER, provided, repo};

/// A folder with manifests, the test's own cache, and `server.py`.
struct Project {
    folder: TempDir,
    python: PathBuf,
}

impl Project {
    fn new() -> Option<Self> {
        let project = Self {
            folder: TempDir::with_prefix("a project ").unwrap(),
            python: provided("SALVER_TEST_KSERVE_PYTHON")?,
        };
        fs::copy(repo("tests/e2e/serve/server.py"), project.path("server.py")).unwrap();
        Some(project)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// A container that runs `server.py` in this role.
    fn container(&self, role: &str) -> Value {
        json!({"name": "kserve-container", "image": "example.test/sums:1", "command": [self.python, "server.py", role]})
    }

    /// `salver serve` for these objects.
    fn command(&self, objects: &[Value]) -> Command {
        self.write(
            "manifest.json",
            json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
        );
        serve_command(&self.path("manifest.json"), &self.path("cache"))
    }

    /// Serves one custom predictor, `sums`.
    fn serve_container(&self, container: Value) -> Server {
        Server::ready(&mut self.command(&[custom("sums", container)]), &["sums"])
    }

    /// The message with which `salver serve` fails for these objects, on one line.
    fn failure(&self, objects: &[Value]) -> String {
        failure(&mut self.command(objects))
    }
}

/// Runs in another folder than the manifest's, on a free port.
fn serve_command(manifest: &Path, cache: &Path) -> Command {
    let mut command = Command::new(SALVER);
    command.arg("serve").arg(manifest).current_dir("/");
    command
        .env("SALVER_LISTEN", "127.0.0.1:0")
        .env("SALVER_CACHE_DIR", cache);
    command
}

#[track_caller]
fn failure(command: &mut Command) -> String {
    let mut process = Background::start("salver serve", command);
    assert_eq!(process.wait().code(), Some(1));
    process
        .log()
        .split_whitespace()
        .filter(|word| *word != "│")
        .collect::<Vec<_>>()
        .join(" ")
}

fn service(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": {"name": name}, "spec": spec})
}

fn custom(name: &str, container: Value) -> Value {
    service(name, json!({"predictor": {"containers": [container]}}))
}

fn model(name: &str, format: &str, uri: &str) -> Value {
    service(
        name,
        json!({"predictor": {"model": {"modelFormat": {"name": format}, "storageUri": uri}}}),
    )
}

struct Server {
    process: Background,
    origin: String,
}

impl Server {
    fn start(command: &mut Command) -> Self {
        let mut process = Background::start("salver serve", command);
        let origin = process
            .wait_for_log("Listening on")
            .rsplit(' ')
            .next()
            .unwrap()
            .to_owned();
        Self { process, origin }
    }

    fn ready(command: &mut Command, names: &[&str]) -> Self {
        let mut server = Self::start(command);
        for name in names {
            server.process.wait_for_log(&format!(
                "{name} is ready at {}/v1/models/{name}",
                server.origin
            ));
        }
        server
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// The status and the JSON of a response.
    #[track_caller]
    fn ask(&self, request: Request) -> (u16, Value) {
        let response = request.send().unwrap();
        (
            response.status,
            serde_json::from_str(&response.body).expect(&response.body),
        )
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        Request::get(self.url(path)).send().unwrap().json().unwrap()
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        Request::post(self.url(path), body)
            .send()
            .unwrap()
            .json()
            .unwrap()
    }

    /// The predictions for these rows, which must be the same over both protocols.
    #[track_caller]
    fn predict(&self, name: &str, rows: Value) -> Value {
        let shape = [&rows, &rows[0]].map(|list| list.as_array().unwrap().len());
        let data: Vec<_> = rows
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|row| row.as_array().unwrap())
            .collect();
        let tensor = json!({"name": "x", "datatype": "FP64", "shape": shape, "data": data});
        let v2 = self.post(
            &format!("/v2/models/{name}/infer"),
            json!({"inputs": [tensor]}),
        );
        let mut v1 = self.post(
            &format!("/v1/models/{name}:predict"),
            json!({"instances": rows}),
        );
        assert_eq!(v1["predictions"], v2["outputs"][0]["data"]);
        v1["predictions"].take()
    }
}
