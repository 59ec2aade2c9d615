//! Telling versions apart without a download.

use axum::response::IntoResponse;
use salver_storage::{Env, revision};

use crate::support::{
    minio::Minio,
    process::free_address,
    server::{Server, status},
};

#[tokio::test]
async fn a_revision_changes_with_the_files_and_with_nothing_else() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    let now = async || {
        revision("s3://models/m", &minio.env())
            .await
            .unwrap()
            .unwrap()
    };
    minio.put("m/weights", "one").await;
    let first = now().await;
    minio.put("m-sibling/weights", "other").await;
    assert_eq!(now().await, first);
    minio.put("m/weights", "two").await;
    let second = now().await;
    minio.put("m/config", "{}").await;
    assert!(first != second && second != now().await);
}

#[tokio::test]
async fn an_http_revision_is_the_servers_tag_if_it_has_one() {
    let server = Server::start(|request| match request.query("tag") {
        Some(tag) => ([("etag", format!("W/\"{tag}\""))], "weights").into_response(),
        None => "weights".into_response(),
    })
    .await;
    let at = async |query| {
        revision(&server.at(&format!("model.bin?{query}")), &Env::default())
            .await
            .unwrap()
    };
    assert_eq!(
        at("tag=a&signature=1").await.unwrap(),
        at("tag=a&signature=2").await.unwrap()
    );
    assert_ne!(at("tag=a").await, at("tag=b").await);
    assert_eq!(at("").await, None);
}

#[tokio::test]
async fn a_missing_network_is_told_from_a_missing_model() {
    let is_unreachable = async |uri: String| {
        revision(&uri, &Env::default())
            .await
            .unwrap_err()
            .is_unreachable()
    };
    assert!(is_unreachable(format!("http://{}/model.bin", free_address())).await);
    let server = Server::start(|_| status(404, [])).await;
    assert!(!is_unreachable(server.at("model.bin")).await);
}
