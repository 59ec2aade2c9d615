use axum::response::{Html, IntoResponse};

use crate::support::{
    env, failure, gzip,
    peer::Peer,
    pulled,
    server::{Server, file, status},
    tar,
    tls::Certificate,
};

#[tokio::test]
async fn an_archive_is_known_by_its_path_or_its_query() {
    let archive = gzip(&tar(&[("model.joblib", b"model")]));
    let server = Server::start(move |request| file(request, &archive, "1")).await;
    for (path, expected) in [
        ("m.tgz?a=b", "model.joblib"),
        ("get?file=m.tar.gz", "model.joblib"),
        ("v1/m.pt", "m.pt"),
    ] {
        assert_eq!(pulled(&server.at(path), &env([])).await.names(), [expected]);
    }
}

#[tokio::test]
async fn the_tree_is_kserves() {
    let Some(peer) = Peer::find() else { return };
    let archive = gzip(&tar(&[
        ("1/model.onnx", b"onnx"),
        ("config.pbtxt", b"name"),
    ]));
    let server = Server::start(move |request| match request.uri.path() {
        "/m.tar.gz" => (
            [("content-type", "application/gzip")],
            file(request, &archive, "1"),
        )
            .into_response(),
        "/empty.bin" if request.range().is_some() => status(416, []),
        "/empty.bin" => Vec::new().into_response(),
        _ => (
            [("content-type", "application/octet-stream")],
            file(request, b"model", "1"),
        )
            .into_response(),
    })
    .await;
    peer.assert_same_trees(
        &[
            &server.at("m.tar.gz"),
            &server.at("v1/model.joblib?a=b"),
            &server.at("empty.bin"),
        ],
        &[],
    )
    .await;
}

#[tokio::test]
async fn an_archive_served_as_an_octet_stream_is_unpacked() {
    let archive = gzip(&tar(&[("model.joblib", b"model")]));
    let server = Server::start(move |_| {
        (
            [("content-type", "application/octet-stream")],
            archive.clone(),
        )
            .into_response()
    });
    let server = server.await;
    assert_eq!(
        pulled(&server.at("m.tar.gz"), &env([]))
            .await
            .read("model.joblib"),
        b"model"
    );
}

#[tokio::test]
async fn credentials_follow_a_redirect_only_within_the_origin() {
    let other = Server::start(|request| file(request, b"model", "1")).await;
    let away = other.at("blob");
    let home = Server::start(move |request| match request.uri.path() {
        "/model.bin" => status(301, [("location", "/moved")]),
        _ => status(307, [("location", &away)]),
    })
    .await;
    let uri = home.at("model.bin").replace("://", "://user:SECRET@");
    let model = pulled(
        &uri,
        &env([("127.0.0.1-headers", r#"{"X-Api-Key": "SECRET"}"#)]),
    )
    .await;

    assert_eq!(model.read("model.bin"), b"model");
    assert_eq!(model.log(), home.at("model.bin"));
    for request in home.requests() {
        assert_eq!(request.header("x-api-key"), Some("SECRET"));
        assert_eq!(
            request.header("authorization"),
            Some("Basic dXNlcjpTRUNSRVQ=")
        );
    }
    for request in other.requests() {
        assert_eq!(
            ["x-api-key", "authorization", "referer"].map(|name| request.header(name)),
            [None; 3]
        );
    }
}

#[tokio::test]
async fn a_proxy_comes_from_the_given_variables() {
    let store = Server::start(|request| file(request, b"direct", "1")).await;
    let proxy = Server::start(|request| file(request, b"proxied", "1")).await;
    let env = env([("HTTP_PROXY", &proxy.url)]);
    assert_eq!(pulled(&store.at("m"), &env).await.read("m"), b"proxied");
    assert_eq!(
        pulled(&store.at("m"), &env.with("NO_PROXY", "127.0.0.1"))
            .await
            .read("m"),
        b"direct"
    );
}

#[tokio::test]
async fn failures_name_the_cause_and_no_secret() {
    let server = Server::start(|request| match request.uri.path() {
        "/login" => Html("<form>").into_response(),
        "/loop" => status(302, [("location", "/loop?token=SECRET")]),
        path => (
            http::StatusCode::from_bytes(&path.as_bytes()[1..]).unwrap(),
            request.uri.to_string(),
        )
            .into_response(),
    })
    .await;
    let env = env([("SALVER_PULL_ATTEMPTS", "2")]);
    for (path, cause) in [
        ("login", "a web page"),
        ("loop", "redirects more than 10 times"),
        ("403", "access denied"),
        ("404", "/404 does not exist"),
        ("503", "503 Service Unavailable (attempt 2 of 2)"),
    ] {
        let message = failure(
            &server
                .at(&format!("{path}?sig=SECRET"))
                .replace("://", "://u:SECRET@"),
            &env,
        )
        .await;
        assert!(message.contains(cause), "{message}");
    }
    let bad_headers = env.with("127.0.0.1-headers", "Authorization: SECRET");
    assert_eq!(
        failure(&server.at("m"), &bad_headers).await,
        "127.0.0.1-headers is not valid: it is not a JSON object"
    );
}

#[tokio::test]
async fn a_certificate_from_plain_openssl_is_trusted_when_it_is_the_named_one() {
    let start = async |options| {
        let certificate = Certificate::from_openssl(options);
        (
            Server::start_tls(&certificate, None, |request| file(request, b"model", "1")).await,
            certificate,
        )
    };
    let with_names = start("-subj /CN=store -addext subjectAltName=IP:127.0.0.1").await;
    let (bare, misnamed) = (
        start("-subj /CN=127.0.0.1").await,
        start("-subj /CN=store").await,
    );
    for (server, certificate) in [&with_names, &bare] {
        assert_eq!(
            pulled(
                &server.at("a"),
                &env([("SSL_CERT_FILE", certificate.path())])
            )
            .await
            .read("a"),
            b"model"
        );
    }
    for (server, certificate) in [(&misnamed.0, &misnamed.1), (&with_names.0, &bare.1)] {
        let message = failure(
            &server.at("a"),
            &env([("SSL_CERT_FILE", certificate.path())]),
        )
        .await;
        assert!(message.starts_with("cannot trust"), "{message}");
    }
}
