//! What the emulators of GCS and Azure lack, against servers of our own that speak their listing
//! formats.

use axum::{Json, response::IntoResponse};
use serde_json::json;

use crate::support::{
    env, failure, gzip, pulled,
    server::{Server, file, status},
};

async fn gcs(keys: &'static [&'static str]) -> Server {
    Server::start(move |request| match request.uri.path() {
        "/storage/v1/b/models/o" => {
            let matching: Vec<_> = keys
                .iter()
                .filter(|key| key.starts_with(&request.query("prefix").unwrap()))
                .collect();
            let page = request
                .query("pageToken")
                .map_or(0, |token| token.parse().unwrap());
            let size = |key: &str| if key.ends_with(['/', '_']) { "0" } else { "5" };
            let item = matching
                .get(page)
                .map(|key| json!({"name": key, "size": size(key), "generation": "7"}));
            let next = (page + 1 < matching.len()).then(|| (page + 1).to_string());
            Json(json!({"items": Vec::from_iter(item), "nextPageToken": next})).into_response()
        }
        "/storage/v1/b/private/o" => status(401, []),
        path if path.starts_with("/download/") && !path.ends_with("gone") => {
            file(request, b"model", "any")
        }
        _ => status(404, []),
    })
    .await
}

#[tokio::test]
async fn gcs_is_anonymous_without_credentials() {
    let server = gcs(&[
        "gone",
        "m-2/x",
        "m/",
        "m/__init__",
        "m/sub/",
        "m/sub/model.bin",
    ])
    .await;
    let env = env([("STORAGE_EMULATOR_HOST", &server.url)]);

    assert_eq!(
        pulled("gs://models/m", &env).await.names(),
        ["__init__", "sub/model.bin"]
    );
    let download = server.requests().pop().unwrap();
    assert_eq!(
        download.uri,
        "/download/storage/v1/b/models/o/m%2Fsub%2Fmodel.bin?alt=media&generation=7"
    );
    assert_eq!(download.header("authorization"), None);

    assert_eq!(
        failure("gs://nowhere/m", &env).await,
        r#"the bucket "nowhere" does not exist"#
    );
    assert_eq!(
        failure("gs://models/gone", &env).await,
        r#""gone" changed during the download"#
    );
    assert!(
        failure("gs://private/m", &env)
            .await
            .starts_with("access denied")
    );
}

#[tokio::test]
async fn keys_that_escape_or_collide_are_refused() {
    let server = gcs(&["a/../../out", "b/x//y", "b/x/y"]).await;
    let env = env([("STORAGE_EMULATOR_HOST", &server.url)]);
    assert!(
        failure("gs://models/a", &env)
            .await
            .contains("'..' segment")
    );
    assert!(failure("gs://models/b", &env).await.contains("two objects"));
}

#[tokio::test]
async fn azure_takes_a_signature_or_a_key() {
    let server = Server::start(|request| {
        let blob = |name, size| {
            format!(
                "<Blob><Name>{name}</Name><Properties><Etag>0x1</Etag><Content-Length>{size}</\
                 Content-Length></Properties></Blob>"
            )
        };
        let page = |blobs: String, next| {
            format!(
                "\u{feff}<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker>{next}</\
                 NextMarker></EnumerationResults>"
            )
        };
        match (request.uri.path(), request.query("marker")) {
            _ if request.query("sig").is_none() && request.header("authorization").is_none() => {
                status(409, [("x-ms-error-code", "PublicAccessNotPermitted")])
            }
            ("/models", None) => page(blob("m 1/a", 5) + &blob("m 1/sub", 0), "2").into_response(),
            ("/models", Some(_)) => page(blob("m 1/sub/b", 5), "").into_response(),
            (path, _) if path.starts_with("/models/m%201/") => file(request, b"model", "0x1"),
            _ => status(404, [("x-ms-error-code", "ContainerNotFound")]),
        }
    })
    .await;
    let env = env([("AZURE_SERVICE_URL", &server.url)]);
    let uri = "https://account.blob.core.windows.net/models/m%201";

    assert_eq!(
        pulled(&format!("{uri}?sv=1&sig=SECRET"), &env)
            .await
            .names(),
        ["a", "sub/b"]
    );
    assert!(failure(uri, &env).await.starts_with("access denied"));
    let missing = failure(
        "https://account.z7.blob.storage.azure.net/nowhere/m?sig=SECRET",
        &env,
    )
    .await;
    assert_eq!(missing, r#"the container "nowhere" does not exist"#);

    assert_eq!(
        pulled(uri, &env.with("AZURE_STORAGE_ACCESS_KEY", "a2V5"))
            .await
            .names(),
        ["a", "sub/b"]
    );
    assert!(
        server
            .requests()
            .pop()
            .unwrap()
            .header("authorization")
            .unwrap()
            .starts_with("SharedKey account:")
    );
}

#[tokio::test]
async fn a_share_is_walked_and_its_files_keep_their_whole_path() {
    let server = Server::start(|request| {
        let file_entry = |name, size| {
            format!(
                "<File><FileId>1</FileId><Name>{name}</Name><Properties><Content-Length>{size}</\
                 Content-Length><Etag>\"0x1\"</Etag></Properties></File>"
            )
        };
        let folder = |name| format!("<Directory><Name>{name}</Name><Properties /></Directory>");
        let page = |entries: String, next| {
            format!(
                "<EnumerationResults><Entries>{entries}</Entries><NextMarker>{next}</NextMarker></\
                 EnumerationResults>"
            )
            .into_response()
        };
        match (request.uri.path(), request.query("marker")) {
            ("/share/m", None) => page(
                file_entry("a", 5) + &folder("sub") + &file_entry("empty", 0),
                "2",
            ),
            ("/share/m", Some(_)) => page(folder("void"), ""),
            ("/share/m/sub", _) => page(file_entry("b c", 5), ""),
            ("/share/m/void", _) => page(String::new(), ""),
            ("/share/m/a" | "/share/m/sub/b%20c", _) => file(request, b"model", "0x1"),
            ("/share/up", _) => page(folder(".."), ""),
            ("/share/x", _) => status(404, [("x-ms-error-code", "ResourceNotFound")]),
            _ => status(404, [("x-ms-error-code", "ShareNotFound")]),
        }
    })
    .await;
    let env = env([
        ("AZURE_SERVICE_URL", &server.url),
        ("AZURE_STORAGE_ACCESS_KEY", "a2V5"),
    ]);
    let uri = |path| format!("https://account.file.core.windows.net/{path}");

    assert_eq!(
        pulled(&uri("share/m"), &env).await.names(),
        ["m/a", "m/empty", "m/sub/b c"]
    );
    assert!(server.requests().iter().all(|request| {
        request
            .header("authorization")
            .unwrap()
            .starts_with("SharedKey")
    }));
    assert_eq!(
        failure(&uri("share/x"), &env).await,
        "there are no files at this location"
    );
    assert_eq!(
        failure(&uri("other/m"), &env).await,
        r#"the share "other" does not exist"#
    );
    assert!(
        failure(&uri("share/up"), &env)
            .await
            .starts_with("refusing to write")
    );
}

#[tokio::test]
async fn a_gcs_object_stored_with_gzip_gives_its_content_whether_or_not_google_unzips_it() {
    let server = Server::start(|request| {
        let item = |name| json!({"name": name, "size": gzip(b"model").len().to_string(), "generation": "7", "contentEncoding": "gzip"});
        match request.uri.path().rsplit("%2F").next() {
            Some("no-transform") => ([("content-encoding", "gzip")], gzip(b"model")).into_response(),
            Some("transcoded") => "model".into_response(),
            _ => Json(json!({"items": [item("m/no-transform"), item("m/transcoded")]})).into_response(),
        }
    })
    .await;
    let model = pulled(
        "gs://models/m",
        &env([("STORAGE_EMULATOR_HOST", &server.url)]),
    )
    .await;
    assert_eq!(
        [model.read("no-transform"), model.read("transcoded")],
        [b"model"; 2]
    );
}
