//! A pull into a folder that an earlier one filled.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use axum::response::IntoResponse;
use futures::{StreamExt, stream};

use crate::support::{
    PullFolder, env,
    minio::Minio,
    proxy::{Fault, Proxy},
    pulled,
    server::{Server, file},
    sha256, tar,
};

#[tokio::test]
async fn one_version_remains_beside_what_no_pull_of_it_wrote() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    for key in [
        "m/config",
        "m/1/weights",
        "m/edited",
        "m/swapped",
        "other/tokenizer",
    ] {
        minio.put(key, "old").await;
    }
    minio.put("m/unchanged", vec![7; 100_000]).await;
    let proxy = Proxy::start(&minio.address, || Fault::None).await;
    let env = minio.env().with("AWS_ENDPOINT_URL", &proxy.url);
    let model = pulled("s3://models/m", &env).await;
    model.pull("s3://models/other", &env).await.unwrap();
    for name in ["mine", "edited"] {
        fs::write(model.path.join(name), "the user's").unwrap();
    }

    for key in ["m/1/weights", "m/edited", "m/swapped"] {
        minio.delete(key).await;
    }
    for key in ["m/config", "m/2/weights", "m/swapped/inside"] {
        minio.put(key, "new").await;
    }
    let before = *proxy.passed.borrow();
    model.pull("s3://models/m/", &env).await.unwrap();
    assert_eq!(
        model.names(),
        [
            "2/weights",
            "config",
            "edited",
            "mine",
            "swapped/inside",
            "tokenizer",
            "unchanged"
        ]
    );
    assert_eq!(
        (model.read("config"), model.read("edited")),
        (b"new".into(), b"the user's".into())
    );
    assert!(!model.path.join("1").exists());
    assert!(
        *proxy.passed.borrow() - before < 100_000,
        "the unchanged file came again"
    );
}

#[tokio::test]
async fn a_record_too_large_for_an_attribute_is_a_file_that_no_pull_passes_on() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    let keys =
        Vec::from_iter((0..300).map(|number| format!("m/{}", sha256(&u32::to_be_bytes(number)))));
    stream::iter(&keys)
        .for_each_concurrent(8, |key| minio.put(key, key.as_str()))
        .await;
    minio
        .put("m/.salver-pulled", "uploaded with a pulled folder")
        .await;
    let model = pulled("s3://models/m", &minio.env()).await;
    minio.delete(&keys[0]).await;
    model.pull("s3://models/m", &minio.env()).await.unwrap();
    assert_eq!(model.names().len(), 299);
}

#[tokio::test]
async fn an_archive_is_replaced_when_it_changes_and_left_when_it_does_not() {
    let archive = Arc::new(Mutex::new(tar(&[("1/a", b"old"), ("b", b"old")])));
    let served = archive.clone();
    let server = Server::start(move |request| {
        let archive = served.lock().unwrap();
        if request.uri.path() == "/untagged.tar" {
            archive.clone().into_response()
        } else {
            file(request, &archive, &sha256(&archive))
        }
    })
    .await;
    let (tagged, untagged) = (server.at("m.tar"), server.at("untagged.tar"));
    let models = [
        pulled(&tagged, &env([])).await,
        pulled(&untagged, &env([])).await,
    ];

    let before = server.requests().len();
    models[0]
        .pull(&format!("{tagged}?X-Amz-Signature=2"), &env([]))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(
            server.requests()[before..]
                .iter()
                .map(|request| request.range())
        ),
        [Some((0, 0))]
    );
    fs::remove_file(models[0].path.join("b")).unwrap();
    models[0].pull(&tagged, &env([])).await.unwrap();
    assert_eq!(models[0].names(), ["1/a", "b"]);

    *archive.lock().unwrap() = tar(&[("2/a", b"new")]);
    for (model, uri) in models.iter().zip([tagged, untagged]) {
        model.pull(&uri, &env([])).await.unwrap();
        assert_eq!(model.tree(), [("2/a".to_owned(), b"new".to_vec())].into());
    }
}

#[tokio::test]
async fn nothing_is_removed_through_a_link() {
    let (source, model) = (tempfile::tempdir().unwrap(), PullFolder::new());
    let archive = source.path().join("m.tar");
    fs::write(&archive, tar(&[("sub/a", b"old")])).unwrap();
    model
        .pull(archive.to_str().unwrap(), &env([]))
        .await
        .unwrap();
    let moved = model.outside.path().join("moved");
    fs::rename(model.path.join("sub"), &moved).unwrap();
    std::os::unix::fs::symlink(&moved, model.path.join("sub")).unwrap();

    fs::write(&archive, tar(&[("b", &[7; 600])])).unwrap();
    model
        .pull(archive.to_str().unwrap(), &env([]))
        .await
        .unwrap();
    assert!(moved.join("a").exists() && model.path.join("b").exists());
}
