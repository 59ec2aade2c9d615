//! The presets' launch script, run with a `vllm` that prints its arguments.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::*;

/// The arguments that vLLM is started with, in an image that has this version of its package.
fn launch(version: &str) -> String {
    let (objects, image) = (render(&chat(MODEL)), tempfile::tempdir().unwrap());
    let (program, metadata) = (
        image.path().join("vllm"),
        image.path().join(format!("vllm-{version}.dist-info")),
    );
    fs::write(&program, "#!/bin/sh\necho \"$@\"\n").unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(&metadata).unwrap();
    fs::write(
        metadata.join("METADATA"),
        format!("Name: vllm\nVersion: {version}\n"),
    )
    .unwrap();

    let words = objects
        .at(ENGINE, &format!("{CONTAINER}/command"))
        .as_array()
        .unwrap();
    let mut command = Command::new(words[0].as_str().unwrap());
    command.args(words[1..].iter().map(|word| word.as_str().unwrap()));
    command.env(
        "PATH",
        format!(
            "{}:{}",
            image.path().display(),
            std::env::var("PATH").unwrap()
        ),
    );
    command.env("PYTHONPATH", image.path()).env(
        "ENGINE_DRAIN",
        objects.var(ENGINE, "ENGINE_DRAIN").as_str().unwrap(),
    );
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn an_older_vllm_is_given_only_the_flags_that_it_has() {
    for (version, flags) in [
        ("0.9.2", [false, false]),
        ("0.10.2+cpu", [false, false]),
        ("0.16.0", [true, false]),
        ("0.18.0rc1", [true, true]),
        ("1.0.4", [true, true]),
        ("0.1.dev1+g1234", [true, true]),
    ] {
        let arguments = launch(version);
        assert!(arguments.starts_with("serve /mnt/models"), "{arguments}");
        let given = [
            "--disable-access-log-for-endpoints=",
            "--shutdown-timeout=40",
        ]
        .map(|flag| arguments.contains(flag));
        assert_eq!(given, flags, "{version}: {arguments}");
    }
}

#[test]
fn every_store_of_the_initializer_serves_a_language_model() {
    for uri in ["gs://models/chat", "https://models.test/chat.tar.gz"] {
        let objects = render(&chat(&format!("model: {{uri: '{uri}'}}")));
        assert_eq!(
            objects.at(ENGINE, "/spec/template/spec/initContainers/0/args/0"),
            uri
        );
    }
}
