use std::fs;

use crate::support::{env, failure, pulled};

#[tokio::test]
async fn a_folder_is_linked_entry_by_entry() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("1")).unwrap();
    for name in ["1/model.onnx", "config.pbtxt", ".hidden"] {
        fs::write(source.path().join(name), name).unwrap();
    }
    let path = source.path().display().to_string();

    let model = pulled(&format!("file://{path}"), &env([])).await;
    assert_eq!(model.names(), ["1/model.onnx", "config.pbtxt"]);
    assert_eq!(
        model.path.join("1").read_link().unwrap(),
        source.path().join("1")
    );
    // Neither a repeat nor a pull of the folder into itself may turn a link on itself.
    for uri in [&path, &model.path.display().to_string()] {
        model.pull(uri, &env([])).await.unwrap();
        assert_eq!(model.read("config.pbtxt"), b"config.pbtxt");
    }

    assert_eq!(
        pulled(&format!("{path}/1/model.onnx"), &env([]))
            .await
            .names(),
        ["model.onnx"]
    );
    assert_eq!(
        pulled(&path, &env([("STORAGE_IGNORE_PATTERNS", "1")]))
            .await
            .names(),
        ["config.pbtxt"]
    );
    assert_eq!(
        failure(&format!("{path}/typo"), &env([])).await,
        format!("{path}/typo does not exist")
    );
}

#[tokio::test]
async fn a_malformed_uri_is_refused_before_any_request() {
    let env = env([("awsAnonymousCredential", "true")]);
    for uri in [
        "",
        "ftp://h/m",
        "s3://",
        "s3://k:SECRET@b/m",
        "gs://b/..",
        "hf://gpt2",
        "hf://a/../c",
        "modelscope://m",
        "oci://",
        "hdfs://a/../b",
        "http://127.0.0.1/",
    ] {
        assert!(
            failure(uri, &env)
                .await
                .starts_with("the storage URI is not valid"),
            "{uri}"
        );
    }
}
