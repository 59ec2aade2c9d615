//! Git over HTTPS, from `git http-backend`. The LFS service beside it is our own.

use std::{
    fs,
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use salver_storage::Env;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    MIB, env, failure, noise,
    peer::Peer,
    pulled,
    server::{Request, Server, cut, file, status},
    sha256,
    tls::Certificate,
};

/// Of `me:SECRET`.
const LOGIN: &str = "Basic bWU6U0VDUkVU";

fn git(folder: &Path, arguments: &[&str], variables: &[(&str, &str)], input: &[u8]) -> Vec<u8> {
    let mut child = Command::new("git")
        .args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
        .args(arguments)
        .envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_SYSTEM", "/dev/null"),
        ])
        .envs(variables.iter().copied())
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

struct Repository {
    root: TempDir,
    certificate: Certificate,
}

impl Repository {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        git(
            root.path(),
            &["init", "--initial-branch=trunk", "model"],
            &[],
            b"",
        );
        Self {
            root,
            certificate: Certificate::new(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("model").join(name)
    }

    fn git(&self, arguments: &[&str], input: &str) -> String {
        String::from_utf8(git(&self.path(""), arguments, &[], input.as_bytes()))
            .unwrap()
            .trim()
            .to_owned()
    }

    fn commit(&self, files: &[(&str, &[u8])]) {
        for (name, content) in files {
            fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
            fs::write(self.path(name), content).unwrap();
        }
        self.git(&["add", "--all"], "");
        self.git(&["commit", "--message=change"], "");
    }

    /// Serves it as `/model.git`, to `me:SECRET` only, after `first` has had its chance to respond.
    async fn serve(
        &self,
        first: impl Fn(&Request) -> Option<Response> + Clone + Send + Sync + 'static,
    ) -> Server {
        let root = self.root.path().to_owned();
        let handler = move |request: &Request| match request.header("authorization") {
            Some(LOGIN) => first(request).unwrap_or_else(|| backend(&root, request)),
            _ => status(401, [("www-authenticate", "Basic realm=\"git\"")]),
        };
        Server::start_tls(&self.certificate, None, handler).await
    }

    fn variables(&self) -> [(&str, &str); 3] {
        [
            ("SSL_CERT_FILE", self.certificate.path()),
            ("GIT_USERNAME", "me"),
            ("GIT_PASSWORD", "SECRET"),
        ]
    }

    fn env(&self) -> Env {
        env(self.variables())
    }
}

fn backend(root: &Path, request: &Request) -> Response {
    let path = request.uri.path().replace("/model.git", "/model/.git");
    let variables = [
        ("GIT_PROJECT_ROOT", root.to_str().unwrap()),
        ("GIT_HTTP_EXPORT_ALL", "1"),
        (
            "GIT_PROTOCOL",
            request.header("git-protocol").unwrap_or_default(),
        ),
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", &path),
        ("QUERY_STRING", request.uri.query().unwrap_or_default()),
        (
            "CONTENT_TYPE",
            request.header("content-type").unwrap_or_default(),
        ),
    ];
    let output = git(root, &["http-backend"], &variables, &request.body);
    let (head, body) = output.split_at(
        output
            .windows(4)
            .position(|bytes| bytes == b"\r\n\r\n")
            .unwrap()
            + 4,
    );
    let headers = str::from_utf8(head)
        .unwrap()
        .lines()
        .filter_map(|line| line.split_once(": "));
    let response = headers.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(&value[..3]),
        _ => response.header(name, value),
    });
    response.body(body.to_vec().into()).unwrap()
}

#[tokio::test]
async fn the_tip_of_the_default_branch_is_kserves_tree() {
    let repository = Repository::new();
    // Git sends one of two such files as a delta.
    let (weights, tuned) = (noise(200_000), [noise(200_000), b"more".into()].concat());
    repository.commit(&[
        ("old", b"old"),
        ("run.sh", b"#!"),
        ("1/wé ights.bin", &weights),
        ("2/weights.bin", &tuned),
    ]);
    fs::remove_file(repository.path("old")).unwrap();
    fs::set_permissions(repository.path("run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("2/weights.bin", repository.path("latest")).unwrap();
    repository.commit(&[("empty", b"")]);
    let root = repository.root.path().to_owned();
    let server = repository.serve(move |request| match request.uri.path() {
        _ if request.number == 1 => Some(cut(backend(&root, request), 1000, Duration::ZERO)),
        "/renamed.git/info/refs" => Some(status(
            301,
            [("location", "/model.git/info/refs?service=git-upload-pack")],
        )),
        _ => None,
    });
    let server = server.await;

    let model = pulled(&server.at("model.git"), &repository.env()).await;
    assert_eq!(
        model.names(),
        [
            "1/wé ights.bin",
            "2/weights.bin",
            "empty",
            "latest",
            "run.sh"
        ]
    );
    assert!(model.read("1/wé ights.bin") == weights && model.read("latest") == tuned);
    assert!(model.path.join("latest").is_symlink() && model.log().contains("Retrying"));
    assert_ne!(
        model
            .path
            .join("run.sh")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o100,
        0
    );
    let named = server.at("renamed.git").replace("://", "://me@");
    let env = repository
        .env()
        .with("GIT_USERNAME", "other")
        .with("STORAGE_ALLOW_PATTERNS", "2/");
    assert_eq!(pulled(&named, &env).await.names(), ["2/weights.bin"]);

    let Some(peer) = Peer::find() else { return };
    let mut theirs = peer
        .pull(&[&server.at("model.git")], &repository.variables())
        .await[0]
        .tree();
    theirs.retain(|name, _| !name.starts_with(".git/"));
    assert!(model.tree() == theirs);
}

#[tokio::test]
async fn large_files_come_from_lfs() {
    let (repository, weights) = (Repository::new(), noise(9 * MIB));
    let pointer = |oid: &str| {
        format!(
            "version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {}\n",
            9 * MIB
        )
    };
    let (oid, served) = (sha256(&weights), weights.clone());
    repository.commit(&[
        ("config.json", b"{}"),
        ("weights.bin", pointer(&oid).as_bytes()),
    ]);
    let store = Server::start(move |request| file(request, &served, "1")).await;
    let download =
        json!({"href": store.at("blob?signature=SECRET"), "header": {"x-ticket": "SECRET"}});
    let batch = json!({"objects": [{"oid": oid, "actions": {"download": download}}]});
    let server = repository.serve(move |request| {
        (request.uri.path() == "/model.git/info/lfs/objects/batch").then(|| {
            assert_eq!(
                serde_json::from_slice::<Value>(&request.body).unwrap()["operation"],
                "download"
            );
            Json(batch.clone()).into_response()
        })
    });
    let server = server.await;

    let model = pulled(&server.at("model.git"), &repository.env()).await;
    assert!(
        model.names() == ["config.json", "weights.bin"] && model.read("weights.bin") == weights
    );
    for request in store.requests() {
        assert_eq!(
            ["x-ticket", "authorization"].map(|name| request.header(name)),
            [Some("SECRET"), None]
        );
    }
    repository.commit(&[("lost.bin", pointer(&"0".repeat(64)).as_bytes())]);
    let lost = failure(&server.at("model.git"), &repository.env()).await;
    assert_eq!(lost, r#"the LFS content of "lost.bin" does not exist"#);
}

#[tokio::test]
async fn each_failure_has_its_own_message() {
    let repository = Repository::new();
    let server = repository.serve(|request| {
        request
            .uri
            .path()
            .starts_with("/page")
            .then(|| "hello".into_response())
    });
    let server = server.await;
    let (uri, env) = (server.at("model.git"), repository.env());

    assert_eq!(
        failure(&uri, &env).await,
        "there are no files at this location"
    );
    assert!(
        failure(&uri, &env.clone().with("GIT_PASSWORD", "wrong-SECRET"))
            .await
            .starts_with("access denied")
    );
    assert!(
        failure(&server.at("nowhere.git"), &env)
            .await
            .ends_with("does not exist")
    );
    assert!(
        failure(&server.at("page.git"), &env)
            .await
            .ends_with("is not a git repository")
    );

    repository.commit(&[("weights.bin", &noise(100_000))]);
    assert!(
        failure(&uri, &env.clone().with("SALVER_PULL_UNPACK_LIMIT", "50000"))
            .await
            .contains("limit of 50000")
    );
    let blob = repository.git(&["hash-object", "-w", "--stdin"], "../outside");
    for (mode, name) in [("120000", "link"), ("100644", ".."), ("100644", ".GIT")] {
        let tree = repository.git(&["mktree"], &format!("{mode} blob {blob}\t{name}\n"));
        repository.git(
            &[
                "update-ref",
                "HEAD",
                &repository.git(&["commit-tree", &tree], "odd"),
            ],
            "",
        );
        assert!(
            failure(&uri, &env)
                .await
                .starts_with(&format!("refusing to write {name:?}"))
        );
    }
}
