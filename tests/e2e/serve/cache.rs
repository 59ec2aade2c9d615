//! The cache of downloaded models.

use rustix::process::{Signal, geteuid};

use super::commands::{model_file, serve_files, with_storage, zip};
use super::*;
use crate::support::{Run, previous_release};

fn sums(project: &Project, uri: &str) -> Command {
    project.command(&[custom("sums", with_storage(project.container("v1"), uri))])
}

fn weights(command: &mut Command) -> (String, String) {
    let server = Server::ready(command, &["sums"]);
    (model_file(&server, "weights"), server.process.log())
}

/// `command` with other words in place of its program.
fn run_by(words: &[&str], command: &Command) -> Command {
    let mut other = Command::new(words[0]);
    other.args(&words[1..]).args(command.get_args());
    other.envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    other
}

#[test]
fn a_model_is_downloaded_again_only_when_it_has_changed() {
    let Some(project) = Project::new() else {
        return;
    };
    let (files, origin) = serve_files(&project);
    let mut command = sums(&project, &format!("{origin}/weights?key=hunter2"));
    let message = failure(&mut command);
    assert!(
        message.contains("cannot pull") && message.contains("does not exist"),
        "{message}"
    );

    for (written, served, is_pulled) in [
        (Some("first"), "first", true),
        (None, "first", false),
        (Some("second"), "second", true),
    ] {
        written
            .iter()
            .for_each(|text| project.write("weights", text));
        let (text, log) = weights(&mut command);
        assert_eq!(
            (text.as_str(), log.contains("Pulling")),
            (served, is_pulled),
            "{log}"
        );
    }
    let versions = fs::read_dir(project.path("cache/models"))
        .unwrap()
        .flatten();
    assert_eq!(versions.filter(|entry| entry.path().is_dir()).count(), 1);

    drop(files);
    let (text, log) = weights(&mut command);
    assert_eq!(text, "second");
    assert!(
        log.contains("serving the cached copy of") && !log.contains("hunter2"),
        "{log}"
    );
    assert!(failure(command.arg("--refresh")).contains("cannot pull"));
}

#[test]
fn a_running_model_keeps_its_files_and_cannot_change_the_cache() {
    let Some(project) = Project::new() else {
        return;
    };
    let (_files, origin) = serve_files(&project);
    let publish = |names: &[&str], text: &str| {
        let _ = fs::remove_dir_all(project.path("model"));
        names
            .iter()
            .for_each(|name| project.write(&format!("model/{name}"), text));
        zip(&project, "model.zip", "model");
    };
    let start = |args: &[&str]| {
        Server::ready(
            sums(&project, &format!("{origin}/model.zip")).args(args),
            &["sums"],
        )
    };
    let folder = |server: &Server| {
        PathBuf::from(server.get("/self")["env"]["STORAGE_URI"].as_str().unwrap())
    };

    publish(&["weights", "only-first"], "first");
    let (first, mut writer) = (start(&[]), start(&[]));
    let copy = folder(&writer).canonicalize().unwrap();
    for name in ["model/weights", "litter"] {
        fs::write(copy.join(name), "scribbled").unwrap();
    }
    for reader in [&first, &start(&[])] {
        assert_eq!(model_file(reader, "model/weights"), "first");
        assert!(!folder(reader).join("litter").exists());
    }
    assert!(writer.process.stop(Signal::TERM).success() && !copy.exists());

    publish(&["weights"], "second");
    let second = start(&["--refresh"]);
    assert_eq!(
        [
            model_file(&first, "model/weights"),
            model_file(&second, "model/weights")
        ],
        ["first", "second"]
    );
    assert!(
        folder(&first).join("model/only-first").exists()
            && !folder(&second).join("model/only-first").exists()
    );
}

/// An S3 bucket whose model is replaced as soon as one of its files has been read.
const CHANGING_BUCKET: &str = r#"
import http.server
files = {"m/weights": "first", "m/only-first": "first"}
class Bucket(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        global files
        key = self.path.removeprefix("/models/")
        entry = "<Contents><Key>{}</Key><Size>{}</Size><ETag>{}</ETag></Contents>"
        listing = "".join(entry.format(name, len(text), text) for name, text in files.items())
        body = f"<ListBucketResult><Name>models</Name><IsTruncated>false</IsTruncated>{listing}</ListBucketResult>" if "list-type" in key else files.get(key, "")
        if key in files:
            files = {"m/weights": "second", "m/only-second": "second"}
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())
    do_HEAD = do_GET
server = http.server.HTTPServer(("127.0.0.1", 0), Bucket)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
"#;

#[test]
fn a_model_that_changes_during_its_download_arrives_as_one_version() {
    let Some(project) = Project::new() else {
        return;
    };
    let mut bucket = Background::start(
        "bucket",
        Command::new(&project.python).args(["-c", CHANGING_BUCKET]),
    );
    let mut command = sums(&project, "s3://models/m");
    command
        .env("AWS_ENDPOINT_URL", bucket.wait_for_log("http://"))
        .env("AWS_REGION", "us-east-1");
    let server = Server::ready(command.env("awsAnonymousCredential", "true"), &["sums"]);

    let entries = fs::read_dir(server.get("/self")["env"]["STORAGE_URI"].as_str().unwrap())
        .unwrap()
        .flatten();
    let names = entries
        .map(|entry| entry.file_name().into_string().unwrap())
        .filter(|name| !name.starts_with('.'));
    assert_eq!(
        Vec::from_iter(names.map(|name| model_file(&server, &name))),
        ["second", "second"]
    );
}

#[test]
fn a_read_only_cache_serves() {
    let Some(project) = Project::new() else {
        return;
    };
    let (files, origin) = serve_files(&project);
    project.write("weights", "first");
    let mut command = sums(&project, &format!("{origin}/weights"));
    Server::ready(&mut command, &["sums"])
        .process
        .stop(Signal::TERM);
    let chmod = |mode| {
        Command::new("chmod")
            .args(["-R", mode])
            .arg(project.path("cache"))
            .run()
    };
    chmod("a-w");
    if geteuid().is_root() {
        // Or else permissions would not bind it.
        command = run_by(
            &[
                "setpriv",
                "--bounding-set=-dac_override",
                "--inh-caps=-dac_override",
                SALVER,
            ],
            &command,
        );
    }

    let (text, log) = weights(&mut command);
    assert!(text == "first" && !log.contains("Pulling"), "{log}");
    project.write("weights", "second");
    let (text, log) = weights(&mut command);
    assert!(
        text == "second" && log.contains("The cache is read-only"),
        "{log}"
    );
    drop(files);
    assert_eq!(weights(&mut command).0, "first");
    chmod("u+w");
}

#[test]
fn the_previous_releases_cache_serves_with_no_network() {
    let (Some(project), Some(previous)) = (Project::new(), previous_release()) else {
        return;
    };
    let (files, origin) = serve_files(&project);
    let example = ["model.joblib", "requirements.txt"].map(|name| repo("examples/iris").join(name));
    Command::new(&project.python)
        .args(["-m", "zipfile", "-c"])
        .arg(project.path("iris.zip"))
        .args(example)
        .run();
    project.write("weights", "first");
    let objects = [
        model("iris", "sklearn", &format!("{origin}/iris.zip")),
        custom(
            "sums",
            with_storage(project.container("v1"), &format!("{origin}/weights")),
        ),
    ];
    let mut old = run_by(&[previous.to_str().unwrap()], &project.command(&objects));
    Server::ready(&mut old, &["iris", "sums"])
        .process
        .stop(Signal::TERM);

    project.write("weights", "second");
    assert_eq!(weights(&mut project.command(&objects[1..])).0, "second");

    drop(files);
    let server = Server::ready(
        project.command(&objects).env("PATH", "/nowhere"),
        &["iris", "sums"],
    );
    assert_eq!(
        server.predict("iris", json!([[6.8, 2.8, 4.8, 1.4]])),
        json!([1])
    );
    assert!(!server.process.log().contains("Installing"));
}
