//! A URI that names one file, with the right to read it but not to list. S3 is MinIO; Azure Blob is
//! in `emulators`.

use axum::{Json, response::IntoResponse};
use serde_json::json;

use crate::support::{
    MIB, env, failure,
    minio::Minio,
    noise,
    process::free_address,
    pulled,
    server::{Server, file, status},
};

#[tokio::test]
async fn s3() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    minio.put("m/weights.bin", noise(9 * MIB)).await;
    minio.allow_anyone(&["s3:GetObject"]).await;
    let env = env([
        ("AWS_ENDPOINT_URL", &minio.url),
        ("awsAnonymousCredential", "true"),
    ]);
    assert!(
        pulled("s3://models/m/weights.bin", &env).await.tree()
            == [("weights.bin".into(), noise(9 * MIB))].into()
    );
    assert!(
        failure("s3://models/m", &env)
            .await
            .starts_with("access denied")
    );
}

#[tokio::test]
async fn gcs() {
    let server = Server::start(|request| match request.uri.path() {
        "/storage/v1/b/models/o/m%2Fa" => {
            Json(json!({"name": "m/a", "size": "5", "generation": "7"})).into_response()
        }
        "/download/storage/v1/b/models/o/m%2Fa" => file(request, b"model", "any"),
        _ => status(403, []),
    })
    .await;
    let env = env([("STORAGE_EMULATOR_HOST", &server.url)]);
    assert_eq!(pulled("gs://models/m/a", &env).await.read("a"), b"model");
    assert!(
        failure("gs://models/m", &env)
            .await
            .starts_with("access denied")
    );
}

#[tokio::test]
async fn azure_files_in_any_cloud() {
    let server = Server::start(
        |request| match (request.uri.path(), request.query("comp")) {
            ("/share/m/a", None) => file(request, b"model", "0x1"),
            _ => status(404, [("x-ms-error-code", "ResourceNotFound")]),
        },
    )
    .await;
    // Nothing listens at that proxy, so a URI that is taken for plain HTTPS stays on this machine.
    let env = env([
        ("AZURE_SERVICE_URL", &server.url),
        ("HTTPS_PROXY", &format!("http://{}", free_address())),
    ]);
    for cloud in ["windows.net", "usgovcloudapi.net", "chinacloudapi.cn"] {
        let uri = format!("https://account.file.core.{cloud}/share/m/a?sig=SECRET");
        assert_eq!(
            pulled(&uri, &env).await.tree(),
            [("a".to_owned(), b"model".to_vec())].into()
        );
    }
}
