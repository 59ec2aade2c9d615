//! Files that jwcrypto encrypted, as KServe's users do, with a key from a stand-in for the
//! Confidential Data Hub.

use std::{fs, path::Path};

use axum::response::IntoResponse;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use salver_storage::Env;

use crate::support::{
    PullFolder, env, failure, noise,
    peer::Peer,
    pulled,
    server::{Server, status},
};

const KEY: [u8; 32] = [0xfb; 32];

async fn hub() -> Server {
    Server::start(|request| {
        match request
            .uri
            .path()
            .strip_prefix("/cdh/resource/default/key/")
            .unwrap()
        {
            "raw" => KEY.into_response(),
            "text" => (URL_SAFE_NO_PAD.encode(KEY) + "\n").into_response(),
            "jwk" => format!(
                r#"{{"kty": "oct", "k": "{}"}}"#,
                URL_SAFE_NO_PAD.encode(KEY)
            )
            .into_response(),
            "other" => [0xfa; 32].into_response(),
            _ => status(401, []),
        }
    })
    .await
}

fn with_key(hub: &Server, tag: &str) -> Env {
    let resource = format!("kbs:///default/key/{tag}");
    env([
        ("CONFIDENTIAL_ENABLED", "true"),
        ("CDH_ADDR", &hub.url),
        ("CONFIDENTIAL_RESOURCE_ID", &resource),
    ])
}

/// Each name says how that file is encrypted.
async fn encrypt(folder: &Path, files: &[(&str, usize)]) -> Option<String> {
    files
        .iter()
        .for_each(|(name, length)| fs::write(folder.join(name), noise(*length)).unwrap());
    let folder = folder.to_str().unwrap();
    Peer::find()?
        .run(&["encrypt", &URL_SAFE_NO_PAD.encode(KEY), folder], &[])
        .await;
    Some(folder.to_owned())
}

#[tokio::test]
async fn every_form_of_file_and_of_key() {
    let files = [
        ("A256KW.A256GCM.compact.jwe", 600_001),
        ("A256KW.A192GCM.json.JWE", 262_144),
        ("A256KW.A128GCM.compact", 1),
        ("dir.A256GCM.compact", 49_000),
        ("dir.A128CBC-HS256.compact", 16),
        ("A256KW.A192CBC-HS384.json.jwe", 5),
        ("A256KW.A256CBC-HS512.compact.jwe", 300_000),
    ];
    let (hub, source) = (hub().await, tempfile::tempdir().unwrap());
    let Some(uri) = encrypt(source.path(), &files).await else {
        return;
    };
    fs::write(source.path().join("config.json"), "{}").unwrap();
    let plain =
        files.map(|(name, length)| (name.replace(".jwe", "").replace(".JWE", ""), noise(length)));
    let expected = plain
        .into_iter()
        .chain([("config.json".into(), "{}".into())])
        .collect();

    for tag in ["raw", "text", "jwk"] {
        assert!(
            pulled(&uri, &with_key(&hub, tag)).await.tree() == expected,
            "{tag}"
        );
    }
    assert!(
        fs::read(source.path().join("dir.A256GCM.compact"))
            .unwrap()
            .starts_with(b"eyJ"),
        "the source changed"
    );
}

#[tokio::test]
async fn what_is_not_genuine_never_gets_a_name() {
    let (hub, source) = (hub().await, tempfile::tempdir().unwrap());
    let names = [
        "dir.A256GCM.compact.jwe",
        "A256KW.A256CBC-HS512.compact.jwe",
    ];
    let Some(folder) = encrypt(source.path(), &names.map(|name| (name, 300_000))).await else {
        return;
    };
    for name in names {
        let path = format!("{folder}/{name}");
        assert!(
            failure(&path, &with_key(&hub, "other"))
                .await
                .contains("the key is not the right one")
        );
        assert!(
            failure(&path, &with_key(&hub, "forbidden"))
                .await
                .starts_with("access denied")
        );

        let mut altered = fs::read(&path).unwrap();
        altered[1000] = if altered[1000] == b'A' { b'B' } else { b'A' };
        fs::write(&path, &altered).unwrap();
        let model = PullFolder::new();
        assert!(
            model
                .pull(&path, &with_key(&hub, "raw"))
                .await
                .unwrap_err()
                .to_string()
                .contains("was altered")
        );
        assert_eq!(model.names(), [name]);
        assert!(!model.path.join(".salver-partial").exists());

        for length in [0, 10, 200, 100_000] {
            fs::write(&path, &altered[..length]).unwrap();
            assert!(
                failure(&path, &with_key(&hub, "raw"))
                    .await
                    .contains("it is not a JWE")
            );
        }
    }
    assert!(
        failure(&folder, &with_key(&hub, "../x"))
            .await
            .starts_with("CONFIDENTIAL_RESOURCE_ID is not valid")
    );
}
