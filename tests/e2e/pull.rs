//! `salver pull` as a pod's storage initializer. The sources have their own tests, in crates/storage.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Background, Run, SALVER, free_port, leave_out, provided, repo};

/// Serves a folder on loopback, and returns its URL.
fn serve(folder: &Path) -> Option<(Background, String)> {
    let port = free_port().to_string();
    let mut python = Command::new(provided("SALVER_TEST_KSERVE_PYTHON")?);
    python.args(["-u", "-m", "http.server", "--bind", "127.0.0.1", &port]).current_dir(folder);
    let mut server = Background::start("http.server", &mut python);
    server.wait_for_log("Serving HTTP");
    Some((server, format!("http://127.0.0.1:{port}")))
}

#[test]
fn the_example_storage_container_is_called_as_kserve_calls_it() {
    let Some((_server, url)) = serve(&repo("examples/iris")) else { return };
    let service =
        fs::read_to_string(repo("examples/iris.yaml")).unwrap().replace("./iris", &format!("{url}/model.joblib"));
    // The example's image is also Salver's default, which would hide that the example had no effect.
    let container = fs::read_to_string(repo("examples/kserve/storage-container.yaml")).unwrap();
    let manifests = format!("{service}---\n{}", container.replace("localhost/", "example.com/"));
    let rendered = Command::new(SALVER).args(["render", "--pods", "-o", "json", "-"]).input(manifests).run();
    let rendered: Value = serde_json::from_str(&rendered).unwrap();
    let pod = rendered["items"].as_array().unwrap().iter().find(|object| object["kind"] == "Pod").unwrap();
    let initializer = &pod["spec"]["initContainers"][0];
    assert_eq!(initializer["image"], concat!("example.com/salver:", env!("CARGO_PKG_VERSION")));
    assert!(initializer["command"].is_null());

    let volume = tempfile::tempdir().unwrap();
    let arguments = initializer["args"].as_array().unwrap().iter();
    let arguments =
        arguments.map(|argument| argument.as_str().unwrap().replace("/mnt/models", volume.path().to_str().unwrap()));
    Command::new(SALVER).args(arguments).env_clear().run();
    assert!(
        fs::read(volume.path().join("model.joblib")).unwrap() == fs::read(repo("examples/iris/model.joblib")).unwrap()
    );
}

/// Pulls into a volume of 48 MiB, in a mount namespace that has a termination log as a pod does. Returns that log,
/// and then the names in the volume.
fn pull_in_pod(uri: &str) -> Option<String> {
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]);
        command
    };
    if !unshare().arg("true").status().is_ok_and(|status| status.success()) {
        return leave_out("it needs mount namespaces");
    }
    let script = r#"mount -t tmpfs -o size=48m volume /mnt && mount -t tmpfs dev /dev && : >/dev/termination-log &&
        { "$0" "$1" /mnt/models; cat /dev/termination-log; ls /mnt/models; }"#;
    Some(unshare().args(["sh", "-c", script, SALVER, uri]).run())
}

#[test]
fn an_archive_needs_room_once_and_a_full_disk_reaches_the_termination_log() {
    let folder = tempfile::tempdir().unwrap();
    for (name, mebibytes) in [("fits.bin", 36), ("large.bin", 60)] {
        fs::File::create(folder.path().join(name)).unwrap().set_len(mebibytes << 20).unwrap();
    }
    Command::new("tar").args(["-cf", "model.tar", "fits.bin"]).current_dir(&folder).run();
    let Some((_server, url)) = serve(folder.path()) else { return };

    let Some(unpacked) = pull_in_pod(&format!("{url}/model.tar")) else { return };
    assert_eq!(unpacked, "fits.bin\n");
    let full = pull_in_pod(&format!("{url}/large.bin?token=secret")).unwrap();
    assert_eq!(full, format!("cannot pull {url}/large.bin: the disk is full at /mnt/models"));
}
