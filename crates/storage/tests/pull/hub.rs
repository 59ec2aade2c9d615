use std::sync::Arc;

use axum::{Json, response::IntoResponse};
use salver_storage::{Env, Error};
use serde_json::{Value, json};

use crate::support::{
    MIB, PullFolder, env, failure, leave_out, noise,
    peer::Peer,
    pulled,
    server::{Server, file, status},
};

/// Of `hello\n`, as `sha256sum` and `git hash-object` give them.
const SHA256: &str = "5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03";
const GIT_BLOB: &str = "ce013625030ba8dba906f756967f9e9ca394464a";

/// A Hub, and the other host that serves `weights` as its large file.
async fn hub(weights: &'static [u8]) -> (Server, Server, Env) {
    let cdn = Server::start(move |request| file(request, weights, "cdn")).await;
    let location = cdn.at("blob?signature=SECRET");
    let hub = Server::start(
        move |request| match (request.uri.path(), request.query("cursor")) {
            ("/api/models/o/m/revision/main" | "/api/models/o/m/revision/refs%2Fpr%2F1", _) => {
                Json(json!({"sha": "c0ffee"})).into_response()
            }
            ("/api/models/o/m/tree/c0ffee", None) => {
                let next = format!(
                    "<http://{}{}&cursor=2>; rel=\"next\"",
                    request.header("host").unwrap(),
                    request.uri
                );
                let nodes = json!([
                    {"type": "directory", "path": "onnx", "size": 0},
                    {"type": "file", "path": "config.json", "size": 6, "oid": GIT_BLOB},
                ]);
                ([("link", next)], Json(nodes)).into_response()
            }
            ("/api/models/o/m/tree/c0ffee", Some(_)) => Json(
                json!([{"type": "file", "path": "onnx/w.zip", "size": 6, "lfs": {"oid": SHA256}}]),
            )
            .into_response(),
            ("/o/m/resolve/c0ffee/config.json", _) => file(request, b"hello\n", "hub"),
            ("/o/m/resolve/c0ffee/onnx/w.zip", _) => status(302, [("location", &location)]),
            (path, _) if path.contains("/o/gated/") => status(403, [("x-error-code", "GatedRepo")]),
            (path, _) if path.contains("/o/m/") => {
                status(404, [("x-error-code", "RevisionNotFound")])
            }
            _ => status(401, []),
        },
    )
    .await;
    let env = env([("HF_ENDPOINT", &hub.url), ("HF_TOKEN", "hf_SECRET\n")]);
    (hub, cdn, env)
}

#[tokio::test]
async fn the_token_reaches_the_hub_and_not_its_cdn() {
    let (hub, cdn, env) = hub(b"hello\n").await;
    assert_eq!(
        pulled("hf://o/m:refs/pr/1", &env).await.names(),
        ["config.json", "onnx/w.zip"]
    );
    assert!(
        hub.requests()
            .iter()
            .all(|request| request.header("authorization") == Some("Bearer hf_SECRET"))
    );
    assert_eq!(cdn.requests()[0].header("authorization"), None);
}

#[tokio::test]
async fn patterns_choose_files_and_nothing_is_unpacked() {
    let (_hub, _cdn, env) = hub(b"hello\n").await;
    for (allow, ignore, expected) in [
        ("onnx/", "", "onnx/w.zip"),
        ("*.zip, *.x", "", "onnx/w.zip"),
        ("", r#"["**/w.[!a]ip"]"#, "config.json"),
    ] {
        let env = env
            .clone()
            .with("STORAGE_ALLOW_PATTERNS", allow)
            .with("STORAGE_IGNORE_PATTERNS", ignore);
        assert_eq!(pulled("hf://o/m", &env).await.names(), [expected]);
    }
}

#[tokio::test]
async fn only_files_that_fail_their_checksum_are_fetched_again() {
    let (_hub, cdn, env) = hub(b"hello\n").await;
    let model = pulled("hf://o/m", &env).await;
    std::fs::write(model.path.join("config.json"), "edited").unwrap();
    model.pull("hf://o/m", &env).await.unwrap();
    assert_eq!(model.read("config.json"), b"hello\n");
    assert_eq!(cdn.requests().len(), 1);
}

#[tokio::test]
async fn each_failure_has_its_own_message() {
    let (_hub, _cdn, env) = hub(b"jello\n").await;
    assert_eq!(
        failure("hf://o/m", &env).await,
        r#""onnx/w.zip" does not match its published checksum"#
    );
    assert_eq!(
        failure("hf://o/gated", &env).await,
        "the model o/gated is gated"
    );
    assert_eq!(
        failure("hf://o/m:v9", &env).await,
        r#"the revision "v9" of o/m does not exist"#
    );
    assert_eq!(
        failure("hf://o/x", &env).await,
        "access denied: the model o/x does not exist, or is private"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn memory_does_not_grow_with_the_model() {
    const SIZE: usize = 1024 * MIB;
    let block = axum::body::Bytes::from(vec![7; MIB]);
    let hub = Server::start(move |request| match request.range() {
        Some((first, last)) => {
            let blocks = std::iter::repeat_n(block.clone(), (last + 1 - first) / MIB)
                .map(Ok::<_, std::io::Error>);
            let head = status(
                206,
                [("content-range", &format!("bytes {first}-{last}/{SIZE}"))],
            );
            head.map(|_| axum::body::Body::from_stream(futures::stream::iter(blocks)))
        }
        None if request.uri.path().contains("/tree/") => {
            Json(json!([{"type": "file", "path": "weights", "size": SIZE}])).into_response()
        }
        None => Json(json!({"sha": "c0ffee"})).into_response(),
    })
    .await;
    let model = PullFolder::new();
    let output = crate::support::child::pull("hf://o/m", &model.path)
        .env("HF_ENDPOINT", &hub.url)
        .output()
        .await;
    let log = String::from_utf8(output.unwrap().stderr).unwrap();
    assert_eq!(
        model.path.join("weights").metadata().expect(&log).len(),
        SIZE as u64
    );
    let peak = log
        .split_once("VmHWM:")
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap();
    // The benchmark holds the release build to 64 MiB. This one carries the tests' code too.
    assert!(peak.parse::<usize>().unwrap() < 96 << 10, "{peak} KiB");
}

#[tokio::test]
async fn a_real_model_gives_kserves_tree() {
    let (uri, allowed) = (
        "hf://sentence-transformers/all-MiniLM-L6-v2",
        "*.json,vocab.txt,model.safetensors",
    );
    let env = Env::from_process()
        .with("STORAGE_ALLOW_PATTERNS", allowed)
        .with("SALVER_PULL_ATTEMPTS", "3");
    let model = PullFolder::new();
    match model.pull(uri, &env).await {
        Err(Error::Network(cause)) => return leave_out(&format!("the Hugging Face Hub: {cause}")),
        result => result.unwrap(),
    };
    assert_eq!(
        serde_json::from_slice::<Value>(&model.read("config.json")).unwrap()["model_type"],
        "bert"
    );
    assert!(model.read("model.safetensors").len() > 80 * MIB);

    let Some(peer) = Peer::find() else { return };
    let mut theirs = peer
        .pull(&[uri], &[("STORAGE_ALLOW_PATTERNS", allowed)])
        .await[0]
        .tree();
    theirs.retain(|name, _| !name.starts_with(".cache/huggingface/"));
    assert_eq!(model.names(), Vec::from_iter(theirs.keys().cloned()));
    assert!(model.tree() == theirs);
}

#[tokio::test]
async fn a_path_names_a_file_or_a_folder_of_the_model() {
    let (_hub, _cdn, env) = hub(b"hello\n").await;
    for uri in ["hf://o/m/onnx/w.zip", "hf://o/m/onnx:main"] {
        assert_eq!(pulled(uri, &env).await.names(), ["w.zip"]);
    }
    assert_eq!(
        failure("hf://o/m/onn", &env).await,
        "there are no files at this location"
    );
}

#[tokio::test]
async fn the_token_of_hf_auth_login_is_used() {
    let (hub, _cdn, _) = hub(b"hello\n").await;
    let home = tempfile::tempdir().unwrap();
    let (home, folder) = (home.path(), home.path().join(".cache/huggingface"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("token"), "hf_saved\n").unwrap();
    for (variable, path) in [
        ("HOME", home),
        ("HF_HOME", &folder),
        ("HF_TOKEN_PATH", &folder.join("token")),
    ] {
        pulled(
            "hf://o/m",
            &env([
                ("HF_ENDPOINT", &hub.url),
                (variable, path.to_str().unwrap()),
            ]),
        )
        .await;
    }
    assert!(
        hub.requests()
            .iter()
            .all(|request| request.header("authorization") == Some("Bearer hf_saved"))
    );
}

/// A Hub of one large file. The signature in each redirect is the number of the request for it.
async fn hub_of(cdn: &Server, size: usize) -> Server {
    let location = cdn.at("blob?signature=");
    Server::start(move |request| match request.uri.path() {
        "/o/m/resolve/c0ffee/weights" => status(
            302,
            [("location", &format!("{location}{}", request.number))],
        ),
        "/api/models/o/m/tree/c0ffee" => {
            Json(json!([{"type": "file", "path": "weights", "size": size}])).into_response()
        }
        _ => Json(json!({"sha": "c0ffee"})).into_response(),
    })
    .await
}

#[tokio::test]
async fn a_large_file_is_resolved_once_and_again_only_when_its_signature_expires() {
    let weights = Arc::new(noise(40 * MIB));
    for (expires, expected) in [(false, 1), (true, 2)] {
        let served = weights.clone();
        let cdn = Server::start(move |request| match request.query("signature").as_deref() {
            Some("2") if expires && request.number >= 2 => status(403, []),
            _ => file(request, &served, "cdn"),
        })
        .await;
        let hub = hub_of(&cdn, weights.len()).await;
        let model = pulled(
            "hf://o/m",
            &env([("HF_ENDPOINT", &hub.url), ("HF_TOKEN", "hf_SECRET")]),
        )
        .await;
        assert!(model.read("weights") == *weights);
        assert_eq!(
            hub.requests()
                .iter()
                .filter(|request| request.uri.path().contains("/resolve/"))
                .count(),
            expected
        );
        assert!(
            cdn.requests()
                .iter()
                .all(|request| request.header("authorization").is_none())
        );
    }
}

#[tokio::test]
async fn a_rate_limit_is_waited_out() {
    for (code, expected) in [(429, 40.0..41.0), (503, 0.0..1.0)] {
        let hub = Server::start(move |_| {
            status(
                code,
                [("ratelimit", r#""pages";r=9;t=200, "api";r=0;t=40"#)],
            )
        })
        .await;
        let (model, env) = (PullFolder::new(), env([("HF_ENDPOINT", &hub.url)]));
        let announced = async {
            while model.log().is_empty() {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            result = model.pull("hf://o/m", &env) => panic!("{result:?}"),
            () = announced => {}
        }
        let seconds: f64 = model.log().split(' ').nth(2).unwrap().parse().unwrap();
        assert!(expected.contains(&seconds), "{}", model.log());
    }
}
