//! Content that is damaged on its way is noticed by whichever checksum its store has.

use axum::{Json, response::IntoResponse};
use base64::{Engine, engine::general_purpose::STANDARD};
use crc_fast::CrcAlgorithm;
use serde_json::json;

use crate::support::{
    MIB, env, failure,
    minio::Minio,
    noise,
    proxy::{Fault, Proxy},
    pulled,
    server::{Server, file},
};

const MISMATCH: &str = r#""a" does not match its published checksum"#;

#[tokio::test]
async fn minio_gives_an_md5_or_the_checksum_of_the_upload() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    let proxy = Proxy::start(&minio.address, || Fault::Flip).await;
    let damaged = minio.env().with("AWS_ENDPOINT_URL", &proxy.url);
    for length in [1000, 17 * MIB] {
        let content = noise(length);
        let crc = STANDARD
            .encode((crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, &content) as u32).to_be_bytes());
        for headers in [&[][..], &[("x-amz-checksum-crc32c", crc.as_str())]] {
            minio.put_with("a", headers, content.clone()).await;
            assert!(pulled("s3://models/a", &minio.env()).await.read("a") == content);
            assert_eq!(failure("s3://models/a", &damaged).await, MISMATCH);
        }
    }
    let unchecked = pulled(
        "s3://models/a",
        &damaged.with("SALVER_PULL_VERIFY", "false"),
    )
    .await;
    assert!(unchecked.read("a") != noise(17 * MIB));
}

#[tokio::test]
async fn an_s3_header_counts_only_if_it_covers_the_whole_object() {
    const NOT_ITS_MD5: &str = "00000000000000000000000000000000";
    let kms = ("x-amz-server-side-encryption", "aws:kms");
    let cases = [
        (vec![], false),
        (vec![("x-amz-server-side-encryption", "AES256")], false),
        (vec![kms], true),
        (
            vec![kms, ("x-amz-checksum-crc64nvme", "AAAAAAAAAAA=")],
            false,
        ),
        (vec![kms, ("x-amz-checksum-crc32", "AAAAAA==-2")], true),
        (
            vec![
                kms,
                ("x-amz-checksum-crc32", "AAAAAA=="),
                ("x-amz-checksum-type", "COMPOSITE"),
            ],
            true,
        ),
        (vec![("x-amz-checksum-crc32", "y/Q5Jg==")], true),
    ];
    for (headers, passes) in cases {
        let sent = axum::response::AppendHeaders(headers.clone());
        let store = Server::start(move |request| match request.uri.path() {
            "/models" => "<R><IsTruncated>false</IsTruncated><Contents><Key>a</Key><Size>9</\
                          Size><ETag>TAG</ETag></Contents></R>"
                .replace("TAG", NOT_ITS_MD5)
                .into_response(),
            _ => (sent.clone(), file(request, b"123456789", NOT_ITS_MD5)).into_response(),
        })
        .await;
        let env = env([
            ("AWS_ENDPOINT_URL", &store.url),
            ("awsAnonymousCredential", "true"),
        ]);
        if passes {
            assert_eq!(
                pulled("s3://models/a", &env).await.read("a"),
                b"123456789",
                "{headers:?}"
            );
        } else {
            assert_eq!(
                failure("s3://models/a", &env).await,
                MISMATCH,
                "{headers:?}"
            );
        }
        assert_eq!(
            store.requests()[1].header("x-amz-checksum-mode"),
            Some("ENABLED")
        );
    }
}

#[tokio::test]
async fn gcs_and_azure_list_theirs() {
    let store = Server::start(|request| match request.uri.path() {
        "/storage/v1/b/models/o" => Json(
            json!({"items": [{"name": "a", "size": "9", "generation": "1", "crc32c": "4waSgw=="}]}),
        )
        .into_response(),
        "/models" => "<R><Blobs><Blob><Name>a</Name><Properties><Etag>1</Etag><Content-Length>9</\
                      Content-Length><Content-MD5>JfnnlDI7RTiF9RgfG2JNCw==</Content-MD5></\
                      Properties></Blob></Blobs></R>"
            .into_response(),
        _ => file(request, b"123456780", "1"),
    })
    .await;
    let env = env([
        ("STORAGE_EMULATOR_HOST", &store.url),
        ("AZURE_SERVICE_URL", &store.url),
    ]);
    for uri in [
        "gs://models/a",
        "https://account.blob.core.windows.net/models/a",
    ] {
        assert_eq!(failure(uri, &env).await, MISMATCH);
    }
}
