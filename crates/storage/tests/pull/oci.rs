//! Images from a real registry. The token service, which that registry does not include, is our
//! own.

use std::{fs, process::Command};

use axum::{Json, response::IntoResponse};
use base64::{Engine, engine::general_purpose::STANDARD};
use salver_storage::Env;
use serde_json::{Value, json};
use tar::EntryType::{Char, Directory, Link, Regular, Symlink};
use tempfile::TempDir;

use crate::support::{
    MIB, PullFolder, env, failure, gzip, http_client, noise,
    process::{Daemon, free_address},
    pulled, raw_tar,
    server::{Server, file, status},
    sha256, tar,
    tls::Certificate,
};

const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";
const IMAGE: &str = "application/vnd.oci.image.manifest.v1+json";
/// `me`, with the password `SECRET`.
const HTPASSWD: &str = "me:$2b$04$abcdefghijklmnopqrstuueY1XTq4QMV2UuUajrFhLoINb0.z5uF.";

fn descriptor(media_type: &str, content: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": format!("sha256:{}", sha256(content)), "size": content.len()})
}

/// Writes a Docker configuration, and returns the variables that name it.
fn logged_in(folder: &TempDir, registry: &str, login: &str) -> Env {
    let path = folder
        .path()
        .join(format!("{}.json", sha256(login.as_bytes())));
    fs::write(
        &path,
        json!({"auths": {registry: {"auth": STANDARD.encode(login)}}}).to_string(),
    )
    .unwrap();
    env([("KSERVE_OCI_DOCKER_CONFIG", path.to_str().unwrap())])
}

struct Registry {
    address: String,
    certificate: Certificate,
    folder: TempDir,
    _process: Daemon,
}

impl Registry {
    async fn start() -> Option<Self> {
        let (address, certificate, folder) = (
            free_address().to_string(),
            Certificate::new(),
            TempDir::new().unwrap(),
        );
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": "data"}},
            "auth": {"htpasswd": {"realm": "test", "path": "htpasswd"}},
            "http": {"addr": address, "tls": {"certificate": certificate.path(), "key": "key"}},
        });
        for (name, content) in [
            ("config", &*config.to_string()),
            ("htpasswd", HTPASSWD),
            ("key", &certificate.key),
        ] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let mut command = Command::new("docker-registry");
        command.args(["serve", "config"]).current_dir(&folder);
        let _process = Daemon::start(&mut command, &format!("https://{address}/v2/")).await?;
        Some(Self {
            address,
            certificate,
            folder,
            _process,
        })
    }

    fn uri(&self, version: &str) -> String {
        format!("oci://{}/team/model{version}", self.address)
    }

    fn env(&self, login: &str) -> Env {
        logged_in(&self.folder, &self.address, login).with("SSL_CERT_FILE", self.certificate.path())
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> reqwest::Response {
        request
            .basic_auth("me", Some("SECRET"))
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
    }

    async fn push_blob(&self, media_type: &str, content: Vec<u8>) -> Value {
        let (client, descriptor) = (http_client(), descriptor(media_type, &content));
        let upload = self
            .send(client.post(format!(
                "https://{}/v2/team/model/blobs/uploads/",
                self.address
            )))
            .await;
        let location = upload.headers()["location"].to_str().unwrap();
        self.send(
            client
                .put(format!("{location}&digest=sha256:{}", sha256(&content)))
                .body(content),
        )
        .await;
        descriptor
    }

    async fn push_manifest(&self, tag: &str, manifest: Value) -> Value {
        let (kind, body) = (
            manifest["mediaType"].as_str().unwrap(),
            manifest.to_string(),
        );
        let url = format!("https://{}/v2/team/model/manifests/{tag}", self.address);
        self.send(
            http_client()
                .put(url)
                .header("content-type", kind)
                .body(body.clone()),
        )
        .await;
        descriptor(kind, body.as_bytes())
    }

    async fn push(&self, tag: &str, layers: Vec<(&str, Vec<u8>)>) -> Value {
        let config = self
            .push_blob("application/vnd.oci.image.config.v1+json", "{}".into())
            .await;
        let mut pushed = Vec::new();
        for (compression, content) in layers {
            pushed.push(
                self.push_blob(&format!("{LAYER}{compression}"), content)
                    .await,
            );
        }
        self.push_manifest(
            tag,
            json!({"schemaVersion": 2, "mediaType": IMAGE, "config": config, "layers": pushed}),
        )
        .await
    }
}

#[tokio::test]
async fn the_folder_models_is_as_a_container_would_see_it() {
    let Some(registry) = Registry::start().await else {
        return;
    };
    let (weights, shell) = (noise(9 * MIB), noise(2 * MIB));
    let base = raw_tar(&[
        (Regular, "bin/sh", &shell),
        (Char, "dev/null", b""),
        (Symlink, "lib", b"/usr/lib"),
    ]);
    let lower = [
        "config.json",
        "old.bin",
        "cache/x",
        "tokenizer/old",
        "becomes-file/x",
    ]
    .map(|name| format!("models/{name}"));
    let lower = tar(&lower.each_ref().map(|name| (name.as_str(), &b"old"[..])));
    let upper = raw_tar(&[
        (Directory, "./models/", b""),
        (Regular, "./models/config.json", b"new"),
        (Regular, "models/1/weights.bin", &weights),
        (Link, "models/same.bin", b"models/1/weights.bin"),
        (Symlink, "models/1/config.json", b"/models/config.json"),
        (Regular, "models/.wh.old.bin", b""),
        (Regular, "models/.wh.cache", b""),
        (Regular, "models/tokenizer/new", b"new"),
        (Regular, "models/tokenizer/.wh..wh..opq", b""),
        (Regular, "models/becomes-file", b"new"),
    ]);
    let layers = vec![
        ("+gzip", gzip(&base)),
        ("+zstd", zstd::encode_all(&lower[..], 1).unwrap()),
        ("", upper),
    ];
    let image = registry.push("v1", layers).await;
    let other = registry.push("bare", vec![("", base)]).await;
    let mut manifests = [other, image.clone(), image.clone()];
    for (manifest, architecture) in manifests.iter_mut().zip(["mips", "amd64", "arm64"]) {
        manifest["platform"] = json!({"os": "linux", "architecture": architecture});
    }
    let kind = "application/vnd.oci.image.index.v1+json";
    registry
        .push_manifest(
            "latest",
            json!({"schemaVersion": 2, "mediaType": kind, "manifests": manifests}),
        )
        .await;
    let env = registry.env("me:SECRET");

    let by_digest = registry.uri(&format!("@{}", image["digest"].as_str().unwrap()));
    for uri in [
        registry.uri(":v1"),
        registry.uri("").replace("oci:", "oci+fetch:"),
        by_digest,
    ] {
        let model = pulled(&uri, &env).await;
        let names = [
            "1/config.json",
            "1/weights.bin",
            "becomes-file",
            "config.json",
            "same.bin",
            "tokenizer/new",
        ];
        assert_eq!(model.names(), names);
        assert!(model.read("1/config.json") == b"new" && model.read("same.bin") == weights);
        assert!(!model.path.join("cache").exists());
    }

    assert_eq!(
        failure(&registry.uri(":bare"), &env).await,
        "the image has no files under /models"
    );
    assert!(
        failure(&registry.uri(":v9"), &env)
            .await
            .ends_with("manifests/v9 does not exist")
    );
    assert!(
        failure(&registry.uri(":v1"), &registry.env("me:wrong-SECRET"))
            .await
            .starts_with("access denied")
    );
    let untrusted = env.clone().with("SSL_CERT_FILE", "");
    assert!(
        failure(&registry.uri(":v1"), &untrusted)
            .await
            .starts_with("cannot trust")
    );
    assert_eq!(
        pulled(
            &registry.uri(":v1"),
            &untrusted.with("KSERVE_OCI_INSECURE_REGISTRY", "true")
        )
        .await
        .names()
        .len(),
        6
    );

    for (kind, name, target) in [
        (Regular, "models/../x", ""),
        (Symlink, "models/x", "/etc"),
        (Link, "models/x", "bin/sh"),
    ] {
        registry
            .push(
                "odd",
                vec![("", raw_tar(&[(kind, name, target.as_bytes())]))],
            )
            .await;
        assert!(
            failure(&registry.uri(":odd"), &env)
                .await
                .starts_with("refusing to write"),
            "{name} {target}"
        );
    }
}

#[tokio::test]
async fn the_password_goes_to_the_token_service_and_the_token_to_the_registry() {
    let layer = tar(&[("models/a", b"model")]);
    let manifest = json!({"mediaType": IMAGE, "layers": [descriptor(LAYER, &layer)]});
    let altered = tar(&[("models/a", b"other")]);
    let cdn = Server::start(move |request| match request.uri.path().split('/').nth(2) {
        Some("altered") => file(request, &altered, "1"),
        _ => file(request, &layer, "1"),
    })
    .await;
    // Each token has expired by the time of the next request.
    let tokens = Server::start(|request| {
        Json(json!({"token": request.number.to_string(), "expires_in": 0})).into_response()
    });
    let tokens = tokens.await;
    let (cdn_url, challenge) = (
        cdn.url.clone(),
        format!(r#"Bearer realm="{}",service="a,b""#, tokens.at("token")),
    );
    let registry = Server::start(move |request| match request.header("authorization") {
        None => status(401, [("www-authenticate", &challenge)]),
        _ if request.uri.path().contains("/blobs/") => {
            status(307, [("location", &format!("{cdn_url}{}", request.uri))])
        }
        _ => Json(manifest.clone()).into_response(),
    })
    .await;
    let (folder, host) = (
        TempDir::new().unwrap(),
        registry.url.trim_start_matches("http://"),
    );
    let env = logged_in(&folder, host, "me:SECRET").with("KSERVE_OCI_INSECURE_REGISTRY", "true");

    assert_eq!(
        pulled(&format!("oci://{host}/model"), &env).await.read("a"),
        b"model"
    );
    let sent = |server: &Server| {
        Vec::from_iter(
            server
                .requests()
                .iter()
                .map(|request| request.header("authorization").unwrap_or("").to_owned()),
        )
    };
    assert_eq!(sent(&registry), ["", "Bearer 0", "Bearer 1"]);
    assert_eq!(sent(&tokens), ["Basic bWU6U0VDUkVU"; 2]);
    assert_eq!(sent(&cdn), [""]);
    assert_eq!(
        tokens.requests()[0].uri,
        "/token?scope=repository%3Amodel%3Apull&service=a%2Cb"
    );

    let unchecked = env.with("SALVER_PULL_VERIFY", "false");
    let message = failure(&format!("oci://{host}/altered"), &unchecked).await;
    assert_eq!(
        message,
        r#""layer 1" does not match its published checksum"#
    );
    let message = failure(
        &format!("oci://{host}/model@sha256:{}", "0".repeat(64)),
        &unchecked,
    )
    .await;
    assert!(
        message.ends_with("manifest\" does not match its published checksum"),
        "{message}"
    );
}

#[tokio::test]
async fn an_artifact_gives_its_files() {
    let Some(registry) = Registry::start().await else {
        return;
    };
    let (env, weights) = (registry.env("me:SECRET"), noise(9 * MIB));
    let pull = async |config: &str, layers: Vec<(&str, Value, Vec<u8>)>| {
        let (config, mut pushed) = (registry.push_blob(config, "{}".into()).await, Vec::new());
        for (media_type, annotations, content) in layers {
            pushed.push(registry.push_blob(media_type, content).await);
            pushed.last_mut().unwrap()["annotations"] = annotations;
        }
        let manifest =
            json!({"schemaVersion": 2, "mediaType": IMAGE, "config": config, "layers": pushed});
        registry.push_manifest("v1", manifest).await;
        let model = PullFolder::new();
        model.pull(&registry.uri(":v1"), &env).await.map(|_| model)
    };

    let path = |name| json!({"org.cncf.model.filepath": name});
    let modelpack = vec![
        (
            "application/vnd.cncf.model.weight.v1.raw",
            path("1/weights"),
            weights.clone(),
        ),
        (
            "application/vnd.cncf.model.weight.config.v1.tar",
            path("config.json"),
            tar(&[("config.json", b"{}")]),
        ),
        (
            "application/vnd.cncf.model.doc.v1.tar+gzip",
            path("README.md"),
            gzip(&tar(&[("README.md", b"#")])),
        ),
    ];
    let model = pull("application/vnd.cncf.model.config.v1+json", modelpack)
        .await
        .unwrap();
    assert_eq!(model.names(), ["1/weights", "README.md", "config.json"]);
    assert!(model.read("1/weights") == weights && model.read("config.json") == b"{}");

    let (oras, title) = (
        "application/vnd.oci.empty.v1+json",
        |name| json!({"org.opencontainers.image.title": name}),
    );
    let mut folder = title("tokenizer");
    folder["io.deis.oras.content.unpack"] = "true".into();
    let packed = format!("{LAYER}+gzip");
    let layers = vec![
        (LAYER, title("model.onnx"), b"onnx".into()),
        (&*packed, folder, gzip(&tar(&[("tokenizer/a", b"a")]))),
    ];
    let model = pull(oras, layers).await.unwrap();
    assert_eq!(
        (model.names(), model.read("model.onnx")),
        (
            vec!["model.onnx".into(), "tokenizer/a".into()],
            b"onnx".into()
        )
    );
    let lone_archive = vec![(LAYER, title("model.tar.gz"), gzip(&tar(&[("a", b"a")])))];
    assert_eq!(pull(oras, lone_archive).await.unwrap().names(), ["a"]);
    let escaping = pull(oras, vec![(LAYER, title("../out"), b"x".into())]).await;
    assert!(matches!(
        escaping,
        Err(salver_storage::Error::UnsafePath { .. })
    ));
}

#[tokio::test]
async fn a_credential_helper_gives_the_login() {
    let Some(registry) = Registry::start().await else {
        return;
    };
    registry
        .push("v1", vec![("", tar(&[("models/a", b"model")]))])
        .await;
    let (helper, config) = (
        registry.folder.path().join("docker-credential-own"),
        registry.folder.path().join("own.json"),
    );
    // A link, since a file that one thread has just written cannot be run while another is starting
    // a process.
    std::os::unix::fs::symlink(
        concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../tests/storage/credential-helper"
        ),
        helper,
    )
    .unwrap();
    let env = registry
        .env("")
        .with("KSERVE_OCI_DOCKER_CONFIG", config.to_str().unwrap());
    let env = env
        .with("PATH", registry.folder.path().to_str().unwrap())
        .with("REGISTRY", &registry.address);
    let address = registry.address.as_str();
    for settings in [
        json!({"credHelpers": {address: "own"}}),
        json!({"credsStore": "own", "auths": {address: {}}}),
        json!({"credsStore": "absent", "auths": {address: {"username": "me", "password": "SECRET"}}}),
    ] {
        fs::write(&config, settings.to_string()).unwrap();
        assert_eq!(pulled(&registry.uri(":v1"), &env).await.read("a"), b"model");
    }
}
