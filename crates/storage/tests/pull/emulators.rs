//! Azure Blob against Azurite, and GCS against gcp-storage-emulator, each beside KServe's
//! initializer.

use std::{fs, process::Command};

use salver_storage::Store;

use crate::support::{
    MIB, env, failure, gzip, http_client, noise,
    peer::Peer,
    process::{Daemon, free_address},
    pulled, tar,
    upload::assert_uploads,
};

fn objects() -> [(&'static str, Vec<u8>); 8] {
    [
        ("m/config.json", b"{}".into()),
        ("m/1/a b+c%20é&.txt", b"odd".into()),
        ("m/weights.bin", noise(9 * MIB)),
        (
            "packed/model.tar.gz",
            gzip(&tar(&[("1/model.onnx", b"onnx")])),
        ),
        ("one/model.joblib", b"model".into()),
        ("faults/a", b"a".into()),
        ("faults/__init__.py", b"".into()),
        ("faults-hf/b", b"b".into()),
    ]
}

#[tokio::test]
async fn azure_blob() {
    const KEY: &str = "U0VDUkVU";
    let Some(peer) = Peer::find() else { return };
    let (address, folder) = (free_address(), tempfile::tempdir().unwrap());
    let url = format!("http://{address}/account");
    let mut azurite = Command::new("azurite-blob");
    azurite
        .args([
            "--blobHost",
            "127.0.0.1",
            "--blobPort",
            &address.port().to_string(),
        ])
        .args([
            "--disableTelemetry",
            "--inMemoryPersistence",
            "--skipApiVersionCheck",
        ])
        .env("AZURITE_ACCOUNTS", format!("account:{KEY}"));
    let Some(_azurite) = Daemon::start(&mut azurite, &url).await else {
        return;
    };
    for (key, content) in objects() {
        let path = folder.path().join(key);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let signature = peer
        .run(&["azure", &url, KEY, folder.path().to_str().unwrap()], &[])
        .await;
    let uri = |path: &str| format!("https://account.blob.core.windows.net/{path}");
    let variables = [
        ("AZURE_SERVICE_URL", url.as_str()),
        ("AZURE_STORAGE_ACCESS_KEY", KEY),
    ];
    let (keyed, anonymous) = (env(variables), env([variables[0]]));

    peer.assert_same_trees(
        &[
            &uri("models/m"),
            &uri("models/packed"),
            &uri("models/one/model.joblib"),
        ],
        &variables,
    )
    .await;
    assert_eq!(
        pulled(&uri("models/faults"), &keyed).await.names(),
        ["__init__.py", "a"]
    );
    assert!(
        pulled(&uri(&format!("models/m?{signature}")), &anonymous)
            .await
            .read("weights.bin")
            == noise(9 * MIB)
    );

    let for_one = peer.run(&["sign-blob", KEY, "m/weights.bin"], &[]).await;
    let one_file = pulled(&uri(&format!("models/m/weights.bin?{for_one}")), &anonymous).await;
    assert!(one_file.tree() == [("weights.bin".to_owned(), noise(9 * MIB))].into());

    assert!(
        failure(&uri("models/m"), &anonymous)
            .await
            .starts_with("access denied")
    );
    let wrong_key = keyed.clone().with("AZURE_STORAGE_ACCESS_KEY", "a2V5");
    assert!(
        failure(&uri("models/m"), &wrong_key)
            .await
            .starts_with("access denied")
    );
    assert_eq!(
        failure(&uri("models/x"), &keyed).await,
        "there are no files at this location"
    );
    assert_eq!(
        failure(&uri("nowhere/m"), &keyed).await,
        r#"the container "nowhere" does not exist"#
    );
    let host = Some("account.blob.core.windows.net".to_owned());
    assert_uploads(Store::Azure { host }, &uri("models"), &keyed).await;
}

#[tokio::test]
async fn gcs() {
    let Some(peer) = Peer::find() else { return };
    let (address, folder) = (free_address(), tempfile::tempdir().unwrap());
    let url = format!("http://{address}");
    let mut emulator = Command::new(peer.python.with_file_name("gcp-storage-emulator"));
    emulator
        .args([
            "start",
            "--in-memory",
            "--default-bucket",
            "models",
            "--host",
            "127.0.0.1",
        ])
        .args(["--port", &address.port().to_string()])
        .current_dir(&folder);
    let Some(_emulator) = Daemon::start(&mut emulator, &url).await else {
        return;
    };
    for (key, content) in objects() {
        // The emulator takes an empty object only in this form, and a name there only in ASCII.
        // The links that it gives to Google's client leave a `%` unescaped.
        let key = key.replace("%20", "");
        let start = format!(
            "--part\r\ncontent-type: application/json\r\n\r\n{}\r\n--part\r\ncontent-type: \
             application/octet-stream\r\n\r\n",
            serde_json::json!({"name": key})
                .to_string()
                .replace('é', r"\u00e9")
        );
        let request = http_client().post(format!(
            "{url}/upload/storage/v1/b/models/o?uploadType=multipart"
        ));
        let request = request.header("content-type", "multipart/related; boundary=part");
        request
            .body([start.as_bytes(), &content, b"\r\n--part--"].concat())
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }
    let variables = [("STORAGE_EMULATOR_HOST", url.as_str())];

    let uris = [
        "gs://models/m",
        "gs://models/packed",
        "gs://models/one/model.joblib",
        "gs://models/faults",
    ];
    peer.assert_same_trees(&uris, &variables).await;
    assert_eq!(
        pulled("gs://models/faults", &env(variables)).await.names(),
        ["__init__.py", "a"]
    );
    assert_eq!(
        failure("gs://models/x", &env(variables)).await,
        "there are no files at this location"
    );
    assert_eq!(
        failure("gs://nowhere/m", &env(variables)).await,
        r#"the bucket "nowhere" does not exist"#
    );
    assert_uploads(Store::Gcs, "gs://models", &env(variables)).await;
}
