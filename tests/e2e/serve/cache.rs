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
    other.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    other
}

#[test]
fn a_model_is_downloaded_again_only_when_it_has_changed() {
    let Some(project) = Project::new() else { return };
    let (files, origin) = serve_files(&project);
    let mut command = sums(&project, &format!("{origin}/weights?key=hunter2"));
    let message = failure(&mut command);
    assert!(message.contains("cannot pull") && message.contains("does not exist"), "{message}");

    for (written, served, is_pulled) in
        [(Some("first"), "first", true), (None, "first", false), (Some("second"), "second", true)]
    {
        written.iter().for_each(|text| project.write("weights", text));
        let (text, log) = weights(&mut command);
        assert_eq!((text.as_str(), log.contains("Pulling")), (served, is_pulled), "{log}");
    }
    let versions = fs::read_dir(project.path("cache/models")).unwrap().flatten();
    assert_eq!(versions.filter(|entry| entry.path().is_dir()).count(), 1);

    drop(files);
    let (text, log) = weights(&mut command);
    assert_eq!(text, "second");
    assert!(log.contains("serving the cached copy of") && !log.contains("hunter2"), "{log}");
    assert!(failure(command.arg("--refresh")).contains("cannot pull"));
}

#[test]
fn a_running_model_keeps_its_files_and_cannot_change_the_cache() {
    let Some(project) = Project::new() else { return };
    let (_files, origin) = serve_files(&project);
    let publish = |names: &[&str], text: &str| {
        let _ = fs::remove_dir_all(project.path("model"));
        names.iter().for_each(|name| project.write(&format!("model/{name}"), text));
        zip(&project, "model.zip", "model");
    };
    let start = |args: &[&str]| Server::ready(sums(&project, &format!("{origin}/model.zip")).args(args), &["sums"]);
    let folder = |server: &Server| PathBuf::from(server.get("/self")["env"]["STORAGE_URI"].as_str().unwrap());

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
    assert_eq!([model_file(&first, "model/weights"), model_file(&second, "model/weights")], ["first", "second"]);
    assert!(folder(&first).join("model/only-first").exists() && !folder(&second).join("model/only-first").exists());
}

#[test]
fn a_read_only_cache_serves() {
    let Some(project) = Project::new() else { return };
    let (files, origin) = serve_files(&project);
    project.write("weights", "first");
    let mut command = sums(&project, &format!("{origin}/weights"));
    Server::ready(&mut command, &["sums"]).process.stop(Signal::TERM);
    let chmod = |mode| Command::new("chmod").args(["-R", mode]).arg(project.path("cache")).run();
    chmod("a-w");
    if geteuid().is_root() {
        // Or else permissions would not bind it.
        command = run_by(&["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", SALVER], &command);
    }

    let (text, log) = weights(&mut command);
    assert!(text == "first" && !log.contains("Pulling"), "{log}");
    project.write("weights", "second");
    let (text, log) = weights(&mut command);
    assert!(text == "second" && log.contains("The cache is read-only"), "{log}");
    drop(files);
    assert_eq!(weights(&mut command).0, "first");
    chmod("u+w");
}

#[test]
fn the_previous_releases_cache_serves_with_no_network() {
    let (Some(project), Some(previous)) = (Project::new(), previous_release()) else { return };
    let (files, origin) = serve_files(&project);
    let example = ["model.joblib", "requirements.txt"].map(|name| repo("examples/iris").join(name));
    Command::new(&project.python).args(["-m", "zipfile", "-c"]).arg(project.path("iris.zip")).args(example).run();
    project.write("weights", "first");
    let objects = [
        model("iris", "sklearn", &format!("{origin}/iris.zip")),
        custom("sums", with_storage(project.container("v1"), &format!("{origin}/weights"))),
    ];
    let mut old = run_by(&[previous.to_str().unwrap()], &project.command(&objects));
    Server::ready(&mut old, &["iris", "sums"]).process.stop(Signal::TERM);

    project.write("weights", "second");
    assert_eq!(weights(&mut project.command(&objects[1..])).0, "second");

    drop(files);
    let server = Server::ready(project.command(&objects).env("PATH", "/nowhere"), &["iris", "sums"]);
    assert_eq!(server.predict("iris", json!([[6.8, 2.8, 4.8, 1.4]])), json!([1]));
    assert!(!server.process.log().contains("Installing"));
}
