use std::{
    fs,
    io::{Cursor, Write},
    os::unix::fs::PermissionsExt,
};

use salver_storage::{Env, Error};
use tar::EntryType::{Directory, Fifo, GNULongName, Link, Regular, Symlink};

use crate::support::{MIB, PullFolder, env, gzip, raw_tar, tar};

pub async fn unpack(name: &str, archive: &[u8], env: &Env) -> (PullFolder, Result<(), Error>) {
    let source = tempfile::tempdir().unwrap();
    let path = source.path().join(name);
    fs::write(&path, archive).unwrap();
    let model = PullFolder::new();
    let result = model.pull(path.to_str().unwrap(), env).await.map(drop);
    assert!(path.exists() && model.nothing_escaped());
    (model, result)
}

fn zip(name: &str, content: &[u8]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    writer
        .start_file(name, zip::write::SimpleFileOptions::default())
        .unwrap();
    writer.write_all(content).unwrap();
    writer.finish().unwrap().into_inner()
}

#[tokio::test]
async fn every_format_gives_the_same_tree() {
    let plain = tar(&[("./1/model.onnx", b"model")]);
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(&plain).unwrap();
    let mut xz =
        lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    xz.write_all(&plain).unwrap();
    for (name, archive) in [
        ("m.TAR.GZ", gzip(&plain)),
        ("m.tar.bz2", bzip2.finish().unwrap()),
        ("m.txz", xz.finish().unwrap()),
        ("m.zip", zip("1/model.onnx", b"model")),
        ("m.tar", plain),
    ] {
        let (model, result) = unpack(name, &archive, &env([])).await;
        result.unwrap();
        assert_eq!(
            model.tree(),
            [("1/model.onnx".to_owned(), b"model".to_vec())].into(),
            "{name}"
        );
        assert_ne!(
            model
                .path
                .join("1/model.onnx")
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o044,
            0
        );
    }
}

#[tokio::test]
async fn links_that_stay_inside_are_kept() {
    let archive = raw_tar(&[
        (Directory, "./", b""),
        (Regular, "blobs/a", b"model"),
        (Symlink, "snapshot/soft", b"../blobs/a"),
        (Link, "hard", b"blobs/a"),
    ]);
    let (model, result) = unpack("m.tar", &archive, &env([])).await;
    result.unwrap();
    assert_eq!(
        [model.read("snapshot/soft"), model.read("hard")],
        [b"model"; 2]
    );
}

#[tokio::test]
async fn entries_that_could_escape_are_refused() {
    for (name, archive) in [
        ("m.zip", zip("../out", b"x")),
        ("m.tar", tar(&[("a/../../out", b"x")])),
        ("m.tar", tar(&[(".salver-partial/x", b"x")])),
        ("m.tar", raw_tar(&[(Symlink, "a", b"..")])),
        ("m.tar", raw_tar(&[(Symlink, "a", b"/nowhere")])),
        (
            "m.tar",
            raw_tar(&[(Symlink, "a", b"."), (Symlink, "b", b"a/..")]),
        ),
        (
            "m.tar",
            raw_tar(&[(Symlink, "a", b"."), (Symlink, "a/b", b"..")]),
        ),
        (
            "m.tar",
            raw_tar(&[(Symlink, "d/a", b".."), (Link, "b", b"d/a")]),
        ),
        ("m.tar", raw_tar(&[(Link, "a", b"../out")])),
        ("m.tar", raw_tar(&[(Fifo, "a", b"")])),
    ] {
        let (_, result) = unpack(name, &archive, &env([])).await;
        assert!(
            matches!(result, Err(Error::UnsafePath { .. })),
            "{result:?}"
        );
    }
}

#[tokio::test]
async fn unpacking_stops_at_the_limit() {
    let zeros = vec![0; 2 * MIB];
    let limit = env([("SALVER_PULL_UNPACK_LIMIT", "1000000")]);
    for (name, archive) in [
        ("m.tgz", gzip(&tar(&[("a", &zeros)]))),
        ("m.zip", zip("a", &zeros)),
    ] {
        let (model, result) = unpack(name, &archive, &limit).await;
        assert!(
            matches!(result, Err(Error::UnpackLimit(1_000_000))),
            "{result:?}"
        );
        assert!(model.names().is_empty());
    }
    let (_, result) = unpack(
        "m.tar",
        &raw_tar(&[(GNULongName, "name", &zeros)]),
        &env([]),
    )
    .await;
    assert!(result.unwrap_err().to_string().contains("overlong header"));
}

#[tokio::test]
async fn a_damaged_archive_leaves_no_partial_file() {
    let whole = tar(&[("a", &[7; 4000])]);
    for (name, archive) in [
        ("m.tar", &whole[..2000]),
        ("m.tgz", &gzip(&whole)[..40]),
        ("m.zip", &whole),
        ("m.tar", b""),
    ] {
        let (model, result) = unpack(name, archive, &env([])).await;
        assert!(matches!(result, Err(Error::Archive(_))), "{result:?}");
        assert!(model.names().is_empty());
    }
}

#[tokio::test]
async fn a_tar_that_is_cut_anywhere_before_its_end_marker_is_an_error() {
    let whole = tar(&[("a", &[7; 512]), ("b", b"more")]);
    for length in (256..=2048).step_by(256) {
        for (name, archive) in [
            ("m.tar", whole[..length].to_vec()),
            ("m.tgz", gzip(&whole[..length])),
        ] {
            let (_, result) = unpack(name, &archive, &env([])).await;
            assert!(
                matches!(result, Err(Error::Archive(_))),
                "{name} of {length} bytes: {result:?}"
            );
        }
    }
    // Some tools write only one of the marker's two blocks.
    assert_eq!(
        unpack("m.tar", &whole[..2560], &env([])).await.0.names(),
        ["a", "b"]
    );
}

#[tokio::test]
async fn implied_folders_count_against_the_limit() {
    let (deep, limit) = (
        "d/".repeat(40) + "a",
        env([("SALVER_PULL_UNPACK_LIMIT", "100000")]),
    );
    for (name, archive) in [
        ("m.tar", tar(&[(&deep, b"x")])),
        ("m.zip", zip(&deep, b"x")),
    ] {
        let (model, result) = unpack(name, &archive, &limit).await;
        assert!(
            matches!(result, Err(Error::UnpackLimit(_))) && !model.path.join("d").exists(),
            "{result:?}"
        );
    }
    let side_by_side = ["a", "b", "c"].map(|name| "d/".repeat(15) + name);
    unpack(
        "m.tar",
        &tar(&side_by_side
            .each_ref()
            .map(|name| (name.as_str(), &b"x"[..]))),
        &limit,
    )
    .await
    .1
    .unwrap();
}
