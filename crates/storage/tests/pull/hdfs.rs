//! WebHDFS, against servers of our own.

use std::fs;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use salver_storage::Env;
use serde_json::{Value, json};

use crate::support::{
    MIB, env, failure, noise, pulled,
    server::{Request, Server, status},
    tls::Certificate,
};

fn exception(status: StatusCode, name: &str) -> Response {
    (
        status,
        Json(json!({"RemoteException": {"exception": name, "message": "SECRET"}})),
    )
        .into_response()
}

/// A file's name is its length, and the file `7` is rewritten after it is listed.
fn name_node(request: &Request, data_node: &str) -> Response {
    let entry = |name: &str, length: Option<usize>, time: u64| {
        let kind = if length.is_some() {
            "FILE"
        } else {
            "DIRECTORY"
        };
        json!({"pathSuffix": name, "type": kind, "length": length.unwrap_or(0), "modificationTime": time})
    };
    let list = |entries: Vec<Value>| {
        Json(json!({"FileStatuses": {"FileStatus": entries}})).into_response()
    };
    let folder = |names: &[&str]| {
        list(
            names
                .iter()
                .map(|name| entry(name, name.parse().ok(), 1))
                .collect(),
        )
    };
    let path = request.uri.path().strip_prefix("/webhdfs/v1").unwrap();
    let length = path.rsplit('/').next().unwrap().parse().ok();
    match (request.query("op").unwrap().as_str(), path) {
        ("GETHOMEDIRECTORY", _) => Json(json!({"Path": "/user/me"})).into_response(),
        ("LISTSTATUS", "/user/me/m") => folder(&["0", "9000000", "sub"]),
        ("LISTSTATUS", "/user/me/m/sub") => folder(&["5"]),
        ("LISTSTATUS", "/private") => exception(StatusCode::FORBIDDEN, "AccessControlException"),
        _ if length.is_none() => exception(StatusCode::NOT_FOUND, "FileNotFoundException"),
        ("LISTSTATUS", _) => list(vec![entry("", length, 1)]),
        ("GETFILESTATUS", _) => {
            Json(json!({"FileStatus": entry("", length, if length == Some(7) { 2 } else { 1 })}))
                .into_response()
        }
        _ => status(307, [("location", &format!("{data_node}{}", request.uri))]),
    }
}

async fn data_node() -> Server {
    Server::start(|request| {
        let content = noise(
            request
                .uri
                .path()
                .rsplit('/')
                .next()
                .unwrap()
                .parse()
                .unwrap(),
        );
        let number = |name| {
            request
                .query(name)
                .map(|number| number.parse::<usize>().unwrap())
        };
        content[number("offset").unwrap_or(0)..][..number("length").unwrap_or(content.len())]
            .to_vec()
            .into_response()
    })
    .await
}

fn config(mut entry: Value) -> Env {
    entry["type"] = "webhdfs".into();
    env([
        ("STORAGE_CONFIG", &entry.to_string()),
        ("SALVER_PULL_ATTEMPTS", "1"),
    ])
}

#[tokio::test]
async fn a_folder_comes_from_the_active_name_node() {
    let data = data_node().await;
    let data_url = data.url.clone();
    let active = Server::start(move |request| name_node(request, &data_url)).await;
    let standby = Server::start(|_| exception(StatusCode::FORBIDDEN, "StandbyException")).await;
    let secret = tempfile::tempdir().unwrap();
    let nodes = format!("{};{}\n", standby.url, active.url);
    for (key, value) in [
        ("HDFS_NAMENODE", &*nodes),
        ("USER_PROXY", "me"),
        ("HEADERS", r#"{"x-key": "SECRET"}"#),
    ] {
        fs::write(secret.path().join(key), value).unwrap();
    }
    let mounted = env([("HDFS_SECRET_DIR", secret.path().to_str().unwrap())]);

    let model = pulled("hdfs://user/me/m", &mounted).await;
    assert_eq!(model.names(), ["0", "9000000", "sub/5"]);
    assert!(model.read("9000000") == noise(9_000_000));
    assert!(
        data.requests()
            .iter()
            .any(|request| request.query("offset") == Some((8 * MIB).to_string()))
    );
    assert!(
        data.requests()
            .iter()
            .all(|request| request.header("x-key").is_none())
    );
    for request in active.requests() {
        assert_eq!(
            (request.header("x-key"), request.query("doas").as_deref()),
            (Some("SECRET"), Some("me"))
        );
    }

    for root in ["/user/me/m", "m"] {
        let env = config(json!({"HDFS_NAMENODE": active.url, "HDFS_ROOTPATH": root}));
        assert_eq!(pulled("webhdfs://sub", &env).await.names(), ["5"]);
    }
    assert_eq!(
        pulled("hdfs://user/me/m/sub/5", &mounted).await.read("5"),
        noise(5)
    );
    assert_eq!(
        failure("hdfs://7", &mounted).await,
        r#""7" changed during the download"#
    );
    assert!(
        failure("hdfs://private", &mounted)
            .await
            .ends_with("(AccessControlException)")
    );
    assert!(
        failure("hdfs://nowhere", &mounted)
            .await
            .ends_with("/nowhere does not exist")
    );
    assert!(
        failure("hdfs://m", &config(json!({})))
            .await
            .starts_with("HDFS_NAMENODE is not valid")
    );
    let kerberos = config(json!({"HDFS_NAMENODE": active.url, "KERBEROS_PRINCIPAL": "me"}));
    assert_eq!(
        failure("hdfs://m", &kerberos).await,
        "HDFS with Kerberos is not supported"
    );
}

#[tokio::test]
async fn both_sides_show_a_certificate() {
    let (data, theirs, ours) = (data_node().await, Certificate::new(), Certificate::new());
    let data_url = data.url.clone();
    let node = Server::start_tls(&theirs, Some(&ours), move |request| {
        name_node(request, &data_url)
    })
    .await;
    let [ca, cert, key] = [&theirs.pem, &ours.pem, &ours.key].map(|pem| STANDARD.encode(pem));

    for (name, value) in [("TLS_CA", ca.as_str()), ("TLS_SKIP_VERIFY", "true")] {
        let env = config(
            json!({"HDFS_NAMENODE": node.url, "TLS_CERT": cert, "TLS_KEY": key, name: value}),
        );
        assert_eq!(pulled("hdfs://5", &env).await.names(), ["5"]);
    }
    assert!(
        failure("hdfs://5", &config(json!({"HDFS_NAMENODE": node.url})))
            .await
            .starts_with("cannot trust")
    );
    let stranger = failure(
        "hdfs://5",
        &config(json!({"HDFS_NAMENODE": node.url, "TLS_CA": ca})),
    )
    .await;
    assert!(stranger.contains("connect"), "{stranger}");
}
