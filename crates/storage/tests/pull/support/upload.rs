//! What each store must do with an upload.

use std::{cell::Cell, fs};

use salver_storage::{Env, Error, Folder, LocalFile, Store};

use super::{MIB, noise, pulled};

/// `bucket` is the URI of the bucket `models`.
pub async fn assert_uploads(store: Store, bucket: &str, env: &Env) {
    let local = tempfile::NamedTempFile::new().unwrap();
    let folder = Folder::new(store, "models/uploaded", env.clone()).unwrap();
    let file = |content: &[u8]| {
        fs::write(&local, content).unwrap();
        LocalFile::read(local.path()).unwrap()
    };
    let weights = noise(32 * MIB + 1);
    let files = [
        ("a b+c&d/three parts", &weights[..]),
        ("one part", &weights[..100]),
        ("two full parts", &weights[1..]),
    ];
    for (name, content) in files {
        let sent = Cell::new(0);
        let count = |bytes| sent.set(sent.get() + bytes);
        folder.put_file(name, &file(content), &count).await.unwrap();
        assert_eq!(sent.into_inner(), content.len() as u64);
    }
    for (before, after) in [
        (&weights[..100], &weights[1..101]),
        (&weights[..100], &weights[..101]),
        (&weights[..17 * MIB], &weights[1..=17 * MIB]),
        (&weights[..], &weights[..17 * MIB]),
    ] {
        let before = file(before);
        fs::write(&local, after).unwrap();
        let outcome = folder.put_file("edited", &before, &|_| ()).await;
        assert!(matches!(outcome, Err(Error::Edited(_))), "{outcome:?}");
    }
    let stored = pulled(&format!("{bucket}/uploaded"), env).await;
    assert_eq!(stored.names(), files.map(|(name, _)| name));
    for (name, content) in files {
        assert!(stored.read(name) == content, "{name}");
    }
}
