//! ModelScope, against a server of our own.

use axum::{Json, response::IntoResponse};
use serde_json::{Value, json};

use crate::support::{
    env, failure, pulled,
    server::{Server, file, status},
    sha256,
};

/// It has more files than one listing holds. At the revision `moved`, they are no longer the listed
/// ones.
async fn hub() -> Server {
    let blob =
        |path: String| json!({"Type": "blob", "Path": path, "Size": 5, "Sha256": sha256(b"model")});
    let tree = |path| json!({"Type": "tree", "Path": path, "Size": 0, "Sha256": ""});
    let shards = move |folder: &str| {
        Vec::from_iter((0..1600).map(|number| blob(format!("{folder}/{number}.bin"))))
    };
    Server::start(move |request| {
        match (
            request.uri.path(),
            request.query("Revision").unwrap().as_str(),
        ) {
            ("/api/v1/models/o/m/repo/files", "master" | "moved") => {
                let files: Vec<Value> = match (
                    request.query("Root"),
                    request.query("Recursive").unwrap().as_str(),
                ) {
                    (Some(root), _) => shards(&root),
                    (None, "True") => [shards("a"), shards("b")].concat()[..3000].to_vec(),
                    (None, _) => vec![blob("config.json".into()), tree("a"), tree("b")],
                };
                Json(json!({"Code": 200, "Data": {"Files": files}})).into_response()
            }
            ("/api/v1/models/o/m/repo", "master") => file(request, b"model", "1"),
            ("/api/v1/models/o/m/repo", "moved") => file(request, b"newer", "1"),
            _ => status(404, []),
        }
    })
    .await
}

#[tokio::test]
async fn a_model_is_listed_in_full_and_checked() {
    let hub = hub().await;
    let env = env([
        ("MODELSCOPE_ENDPOINT", &hub.url),
        ("MODELSCOPE_API_TOKEN", "SECRET"),
        ("STORAGE_ALLOW_PATTERNS", "*.json,*/1599.bin"),
    ]);
    assert_eq!(
        pulled("modelscope://o/m", &env).await.names(),
        ["a/1599.bin", "b/1599.bin", "config.json"]
    );
    assert!(
        hub.requests()
            .iter()
            .any(|request| request.query("FilePath").as_deref() == Some("b/1599.bin"))
    );
    for request in hub.requests() {
        assert_eq!(request.header("authorization"), Some("Bearer SECRET"));
        assert_eq!(request.header("cookie"), Some("m_session_id=SECRET"));
    }
    assert!(
        failure("modelscope://o/m:moved", &env)
            .await
            .ends_with("does not match its published checksum")
    );
    assert_eq!(
        failure("modelscope://o/m:v9", &env).await,
        r#"the model o/m, or its revision "v9", does not exist"#
    );
}
