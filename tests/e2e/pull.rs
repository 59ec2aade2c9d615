//! `salver pull` as a pod's storage initializer. The sources have their own tests, in
//! crates/storage.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{
    Background, Run, SALVER, free_port, leave_out, previous_release, provided, repo,
};

/// Serves a folder on loopback, and returns its URL.
fn serve(folder: &Path) -> Option<(Background, String)> {
    let port = free_port().to_string();
    let mut python = Command::new(provided("SALVER_TEST_KSERVE_PYTHON")?);
    python
        .args(["-u", "-m", "http.server", "--bind", "127.0.0.1", &port])
        .current_dir(folder);
    let mut server = Background::start("http.server", &mut python);
    server.wait_for_log("Serving HTTP");
    Some((server, format!("http://127.0.0.1:{port}")))
}

#[test]
fn the_example_storage_container_is_called_as_kserve_calls_it() {
    let Some((_server, url)) = serve(&repo("examples/iris")) else {
        return;
    };
    let service = fs::read_to_string(repo("examples/iris.yaml"))
        .unwrap()
        .replace("./iris", &format!("{url}/model.joblib"));
    // The example's image is also Salver's default, which would hide that the example had no
    // effect.
    let container = fs::read_to_string(repo("examples/kserve/storage-container.yaml")).unwrap();
    let manifests = format!(
        "{service}---\n{}",
        container.replace("localhost/", "example.com/")
    );
    let rendered = Command::new(SALVER)
        .args(["render", "--pods", "-o", "json", "-"])
        .input(manifests)
        .run();
    let rendered: Value = serde_json::from_str(&rendered).unwrap();
    let pod = rendered["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|object| object["kind"] == "Pod")
        .unwrap();
    let initializer = &pod["spec"]["initContainers"][0];
    assert_eq!(
        initializer["image"],
        concat!("example.com/salver:", env!("CARGO_PKG_VERSION"))
    );
    assert!(initializer["command"].is_null());

    let volume = tempfile::tempdir().unwrap();
    let arguments = initializer["args"].as_array().unwrap().iter();
    let arguments = arguments.map(|argument| {
        argument
            .as_str()
            .unwrap()
            .replace("/mnt/models", volume.path().to_str().unwrap())
    });
    Command::new(SALVER).args(arguments).env_clear().run();
    assert!(
        fs::read(volume.path().join("model.joblib")).unwrap()
            == fs::read(repo("examples/iris/model.joblib")).unwrap()
    );
}

/// Runs a script with an empty volume of 48 MiB at /mnt, in a mount namespace that has a
/// termination log as a pod does. `$0` is Salver.
fn in_pod(script: &str, arguments: &[&str]) -> Option<String> {
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]);
        command
    };
    if !unshare()
        .arg("true")
        .status()
        .is_ok_and(|status| status.success())
    {
        return leave_out("it needs mount namespaces");
    }
    let mounts = "mount -t tmpfs -o size=48m volume /mnt && mount -t tmpfs dev /dev && : \
                  >/dev/termination-log";
    Some(
        unshare()
            .args(["sh", "-c", &format!("{mounts} && {{ {script}; }}"), SALVER])
            .args(arguments)
            .run(),
    )
}

/// Returns the termination log, and then the names in the volume.
fn pull_in_pod(uri: &str) -> Option<String> {
    in_pod(
        r#""$0" "$1" /mnt/models; cat /dev/termination-log; ls /mnt/models"#,
        &[uri],
    )
}

/// A folder with `model.tar`, of three files of 12 MiB, and a small `adapter.bin`.
fn sources() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a", "b", "c"] {
        fs::File::create(folder.path().join(name))
            .unwrap()
            .set_len(12 << 20)
            .unwrap();
    }
    Command::new("tar")
        .args(["-cf", "model.tar", "a", "b", "c"])
        .current_dir(&folder)
        .run();
    fs::write(folder.path().join("adapter.bin"), "adapter").unwrap();
    folder
}

/// Builds a library that, when preloaded, runs `body` before each call of the C function `name`.
fn before_each_call(
    folder: &Path,
    name: &str,
    parameters: &str,
    arguments: &str,
    body: &str,
) -> Option<String> {
    if !cfg!(all(target_os = "linux", target_env = "gnu")) {
        return leave_out("it needs glibc, to watch calls");
    }
    let includes = ["dlfcn", "signal", "stdio", "string", "unistd"]
        .map(|header| format!("#include <{header}.h>\n"))
        .concat();
    let source = format!(
        r#"{includes}int {name}({parameters}) {{ {body}; return ((int (*)({parameters}))dlsym(RTLD_NEXT, "{name}"))({arguments}); }}"#
    );
    let library = folder.join(format!("{name}.so")).display().to_string();
    Command::new("cc")
        .args([
            "-D_GNU_SOURCE",
            "-shared",
            "-fPIC",
            "-o",
            &library,
            "-xc",
            "-",
            "-ldl",
        ])
        .input(source)
        .run();
    Some(library)
}

#[test]
fn a_retry_finishes_in_a_volume_that_holds_the_model_only_once() {
    let folder = sources();
    let Some((_server, url)) = serve(folder.path()) else {
        return;
    };
    let second_fails_once = r#"
        ! "$0" "$1/model.tar" /mnt/base "$1/absent.bin" /mnt/adapter &&
        "$0" "$1/model.tar" /mnt/base "$1/adapter.bin" /mnt/adapter && ls /mnt/base"#;
    let Some(listed) = in_pod(second_fails_once, &[&url]) else {
        return;
    };
    assert_eq!(listed, "a\nb\nc\n");

    let kill = r#"if (strcmp(to, "/mnt/models/c") == 0) raise(SIGKILL)"#;
    let Some(library) = before_each_call(
        folder.path(),
        "rename",
        "const char *from, const char *to",
        "from, to",
        kill,
    ) else {
        return;
    };
    let killed_while_unpacking = r#"
        ! LD_PRELOAD=$2 "$0" "$1/model.tar" /mnt/models && ls /mnt/models &&
        "$0" "$1/model.tar" /mnt/models && ls /mnt/models"#;
    assert_eq!(
        in_pod(killed_while_unpacking, &[&url, &library]).unwrap(),
        "a\nb\na\nb\nc\n"
    );
}

#[test]
fn files_are_flushed_except_in_an_empty_dir_which_a_reboot_then_refills() {
    let folder = sources();
    let Some((_server, url)) = serve(folder.path()) else {
        return;
    };
    let print = r#"char link[64], path[4096] = ""; sprintf(link, "/proc/self/fd/%d", fd);
        if (readlink(link, path, sizeof path - 1) > 0) dprintf(1, "%s\n", path)"#;
    let Some(library) = before_each_call(folder.path(), "fsync", "int fd", "fd", print) else {
        return;
    };
    let script = r#"
        mkdir -p "/mnt/$3/volume" /mnt/models && mount --bind "/mnt/$3/volume" /mnt/models &&
        LD_PRELOAD=$2 "$0" "$1/model.tar" /mnt/models/new &&
        echo another >/mnt/boot && mount --bind /mnt/boot /proc/sys/kernel/random/boot_id &&
        "$0" "$1/model.tar" /mnt/models/new 2>&1"#;

    let Some(host_path) = in_pod(script, &[&url, &library, "cache"]) else {
        return;
    };
    for path in [
        "/mnt/models",
        "/mnt/models/new",
        "/mnt/models/new/a",
        "/mnt/models/new/b",
        "/mnt/models/new/c",
    ] {
        assert!(
            host_path.lines().any(|line| line == path),
            "{path} is not in {host_path}"
        );
    }
    assert!(host_path.contains("has not changed"), "{host_path}");
    let empty_dir = in_pod(script, &[&url, &library, "kubernetes.io~empty-dir"]).unwrap();
    assert!(empty_dir.starts_with("Pulling "), "{empty_dir}");
}

#[test]
fn an_archive_needs_room_once_and_a_full_disk_reaches_the_termination_log() {
    let folder = tempfile::tempdir().unwrap();
    for (name, mebibytes) in [("fits.bin", 36), ("large.bin", 60)] {
        fs::File::create(folder.path().join(name))
            .unwrap()
            .set_len(mebibytes << 20)
            .unwrap();
    }
    Command::new("tar")
        .args(["-cf", "model.tar", "fits.bin"])
        .current_dir(&folder)
        .run();
    let Some((_server, url)) = serve(folder.path()) else {
        return;
    };

    let Some(unpacked) = pull_in_pod(&format!("{url}/model.tar")) else {
        return;
    };
    assert_eq!(unpacked, "fits.bin\n");
    let full = pull_in_pod(&format!("{url}/large.bin?token=secret")).unwrap();
    assert_eq!(
        full,
        format!("cannot pull {url}/large.bin: the disk is full at /mnt/models")
    );
}

#[test]
fn a_folder_that_the_last_release_filled_loses_nothing() {
    let (folder, volume) = (sources(), tempfile::tempdir().unwrap());
    let (Some(release), Some((_server, url))) = (previous_release(), serve(folder.path())) else {
        return;
    };
    let (archive, adapter) = (format!("{url}/model.tar"), format!("{url}/adapter.bin"));
    Command::new(release)
        .args(["pull", &archive, ".", &adapter, "."])
        .current_dir(&volume)
        .run();
    Command::new(SALVER)
        .args(["pull", &archive, "."])
        .current_dir(&volume)
        .run();
    for name in ["a", "b", "c", "adapter.bin"] {
        assert!(
            fs::read(volume.path().join(name)).unwrap()
                == fs::read(folder.path().join(name)).unwrap(),
            "{name}"
        );
    }
}

#[test]
fn a_writable_model_can_be_changed_by_the_servers_user() {
    use std::os::unix::fs::PermissionsExt;

    let store = TempDir::new().unwrap();
    let mut tar = Command::new("tar");
    tar.arg("-czf").arg(store.path().join("model.tar.gz"));
    tar.arg("-C").arg(repo("examples")).arg("iris").run();
    let Some((_server, url)) = serve(store.path()) else {
        return;
    };
    let uri = format!("{url}/model.tar.gz");
    for (is_writable, expected) in [("true", [0o777, 0o666]), ("", [0o755, 0o644])] {
        let folder = TempDir::new().unwrap();
        let mut pull = Command::new("sh");
        pull.args(["-c", r#"umask 022 && exec "$@""#, "-", SALVER, "pull", &uri]);
        pull.arg(folder.path())
            .env("SALVER_PULL_WRITABLE", is_writable)
            .run();
        let mode = |name| {
            fs::metadata(folder.path().join(name))
                .unwrap()
                .permissions()
                .mode()
                & 0o777
        };
        assert_eq!(["iris", "iris/model.joblib"].map(mode), expected);
    }
}
