//! Credentials that are not plain keys in variables. Every token service and metadata address is a
//! server of the test's.

use std::fs;

use axum::{Json, response::IntoResponse};
use percent_encoding::percent_decode_str;
use salver_storage::Env;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    env, failure,
    minio::{Minio, PASSWORD, REGION, USER},
    pulled,
    server::{Server, file, status},
    tls::Certificate,
};

const URI: &str = "s3://models/m";

fn home(files: &[(&str, &str)]) -> (TempDir, Env) {
    let home = TempDir::new().unwrap();
    for (name, content) in files {
        let path = home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let env = env([
        ("HOME", home.path().to_str().unwrap()),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    (home, env)
}

fn keys() -> Value {
    json!({"Version": 1, "AccessKeyId": USER, "SecretAccessKey": PASSWORD, "Expiration": "2999-01-01T00:00:00Z"})
}

async fn minio() -> Option<Minio> {
    let minio = Minio::start(false).await?;
    minio.put("m/a", "model").await;
    Some(minio)
}

#[tokio::test]
async fn aws_profiles() {
    let Some(minio) = minio().await else { return };
    let portal =
        Server::start(|request| match (request.header("x-amz-sso_bearer_token"), request.query("role_name")) {
            (Some("signed-in"), Some(_)) => {
                let keys =
                    json!({"accessKeyId": USER, "secretAccessKey": PASSWORD, "expiration": 32_000_000_000_000u64});
                Json(json!({"roleCredentials": keys})).into_response()
            }
            _ => status(401, []),
        })
        .await;
    let config = format!(
        "[default]\nendpoint_url = {}\n[profile role]\nrole_arn = \
         arn:aws:iam::1:role/reader\nsource_profile = default\nregion = {REGION}\n[profile \
         program]\ncredential_process = echo '{}'\n[profile sso]\nsso_session = \
         abc\nsso_account_id = 1\nsso_role_name = reader\n[sso-session abc]\nsso_region = \
         eu-west-1\n[profile loop]\nrole_arn = a\nsource_profile = loop\n[profile \
         broken]\ncredential_process = sh -c 'echo SECRET >&2; exit 3'\n",
        minio.url,
        keys()
    );
    let (_home, env) = home(&[
        (".aws/config", &config),
        (
            ".aws/credentials",
            &format!("[default]\naws_access_key_id={USER}\naws_secret_access_key={PASSWORD}\n"),
        ),
        // The SHA-1 of `abc`.
        (
            ".aws/sso/cache/a9993e364706816aba3e25717850c26c9cd0d89d.json",
            r#"{"accessToken": "signed-in", "expiresAt": "2999-01-01T00:00:00Z"}"#,
        ),
    ]);
    // Should a profile's endpoint go unread, the request still stays on this machine.
    let env = env.with("HTTPS_PROXY", &portal.url);
    assert_eq!(pulled(URI, &env).await.read("a"), b"model");

    let env = env
        .with("AWS_ENDPOINT_URL", &minio.url)
        .with("AWS_ENDPOINT_URL_STS", &minio.url);
    let with_profile = |name| {
        env.clone()
            .with("AWS_ENDPOINT_URL_SSO", &portal.url)
            .with("AWS_PROFILE", name)
    };
    for profile in ["role", "program", "sso"] {
        assert_eq!(
            pulled(URI, &with_profile(profile)).await.read("a"),
            b"model"
        );
    }
    for (profile, cause) in [
        ("typo", "does not exist"),
        ("loop", "its own source_profile"),
        ("broken", "exit status: 3"),
    ] {
        let message = failure(URI, &with_profile(profile)).await;
        assert!(
            message.starts_with("no usable credentials") && message.contains(cause),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_container_endpoint_takes_its_token_from_a_variable_or_a_file() {
    let Some(minio) = minio().await else { return };
    let agent = Server::start(|request| match request.header("authorization") {
        Some("SECRET-token") => Json(keys()).into_response(),
        _ => status(403, []),
    })
    .await;
    let (_home, env) = home(&[("token", "SECRET-token\n")]);
    let env = env
        .with("AWS_ENDPOINT_URL", &minio.url)
        .with("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.at("keys"));
    for (name, value) in [("", "SECRET-token"), ("_FILE", "~/token")] {
        pulled(
            URI,
            &env.clone()
                .with(format!("AWS_CONTAINER_AUTHORIZATION_TOKEN{name}"), value),
        )
        .await;
    }
    assert_eq!(agent.requests().len(), 2);
    assert!(
        failure(URI, &env)
            .await
            .starts_with("no usable credentials")
    );
}

#[tokio::test]
async fn named_credentials_never_fall_through_to_the_instances_role() {
    let Some(minio) = minio().await else { return };
    let metadata = Server::start(|request| {
        match (
            request.uri.path(),
            request.header("x-aws-ec2-metadata-token"),
        ) {
            ("/latest/api/token", _) if request.method == "PUT" => "session".into_response(),
            ("/latest/meta-data/iam/security-credentials/", Some("session")) => {
                "node".into_response()
            }
            ("/latest/meta-data/iam/security-credentials/node", Some("session")) => {
                Json(keys()).into_response()
            }
            _ => status(401, []),
        }
    })
    .await;
    let rejecting = Server::start(|_| status(403, [])).await;
    let (_home, env) = home(&[(
        ".aws/config",
        "[default]\nregion = eu-west-1\n[profile keyless]\n",
    )]);
    let env = (env
        .with("AWS_EC2_METADATA_DISABLED", "")
        .with("AWS_EC2_METADATA_SERVICE_ENDPOINT", &metadata.url))
    .with("AWS_ENDPOINT_URL", &minio.url);
    for (name, value) in [
        ("AWS_ACCESS_KEY_ID", USER),
        ("AWS_PROFILE", "typo"),
        ("AWS_PROFILE", "keyless"),
        ("AWS_ROLE_ARN", "reader"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "~/token"),
        ("AWS_SHARED_CREDENTIALS_FILE", "~/typo"),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &rejecting.url),
    ] {
        let message = failure(URI, &env.clone().with(name, value)).await;
        assert!(
            message.starts_with("no usable credentials"),
            "{name}: {message}"
        );
    }
    let azure = [
        ("AZURE_CLIENT_ID", "app"),
        ("AZURE_CLIENT_SECRET", "SECRET"),
        ("AZURE_SERVICE_URL", &rejecting.url),
    ];
    let message = failure(
        "https://account.blob.core.windows.net/models/m",
        &azure.into_iter().collect(),
    )
    .await;
    assert!(message.contains("no AZURE_TENANT_ID"), "{message}");
    assert!(metadata.requests().is_empty());
    assert_eq!(pulled(URI, &env).await.read("a"), b"model");
}

/// GCS and Google's token services. A token spells out how it was obtained.
async fn google() -> Server {
    Server::start(|request| {
        let granted = |token: String| {
            Json(json!({"access_token": token, "expires_in": 3600})).into_response()
        };
        let exchanges = request
            .field("grant_type")
            .is_some_and(|grant| grant.ends_with(":token-exchange"));
        match (request.uri.path(), request.field("subject_token")) {
            ("/sts", Some(subject)) if exchanges && subject != "SECRET-expired" => {
                granted(format!("sts({subject})"))
            }
            ("/sts", _) => (
                http::StatusCode::BAD_REQUEST,
                r#"{"error": "invalid_grant", "of": "SECRET"}"#,
            )
                .into_response(),
            ("/oauth", _) => granted(format!("user({})", request.field("refresh_token").unwrap())),
            ("/iam", _) => {
                let token = format!(
                    "iam({})",
                    &request.header("authorization").unwrap()["Bearer ".len()..]
                );
                Json(json!({"accessToken": token, "expireTime": "2999-01-01T00:00:00Z"}))
                    .into_response()
            }
            ("/issuer", _) => Json(json!({"jwt": request.header("metadata")})).into_response(),
            ("/storage/v1/b/models/o", _) => {
                Json(json!({"items": [{"name": "m/a", "size": "5", "generation": "7"}]}))
                    .into_response()
            }
            _ => file(request, b"model", "any"),
        }
    })
    .await
}

#[tokio::test]
async fn google_external_accounts_and_impersonation() {
    let google = google().await;
    let (home, env) = home(&[("jwt", "from-file\n"), ("expired", "SECRET-expired")]);
    let env = (env
        .with("STORAGE_EMULATOR_HOST", &google.url)
        .with("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES", "1"))
    .with("AWS_ACCESS_KEY_ID", "id")
    .with("AWS_SECRET_ACCESS_KEY", "key");
    let with_file = |credentials: &Value| {
        let path = home.path().join("credentials.json");
        fs::write(&path, credentials.to_string()).unwrap();
        env.clone()
            .with("GOOGLE_APPLICATION_CREDENTIALS", path.to_str().unwrap())
    };
    let token_of = async |credentials: Value| {
        assert_eq!(
            pulled("gs://models/m", &with_file(&credentials))
                .await
                .read("a"),
            b"model"
        );
        google
            .requests()
            .pop()
            .unwrap()
            .header("authorization")
            .unwrap()["Bearer ".len()..]
            .to_owned()
    };
    let external = |source| {
        json!({"type": "external_account", "audience": "pool", "subject_token_type": "jwt",
            "token_url": google.at("sts"), "credential_source": source})
    };
    let impersonated = |source| {
        json!({"type": "impersonated_service_account", "source_credentials": source,
            "service_account_impersonation_url": google.at("iam")})
    };

    let mut from_file = external(json!({"file": home.path().join("jwt")}));
    assert_eq!(token_of(from_file.clone()).await, "sts(from-file)");
    from_file["service_account_impersonation_url"] = google.at("iam").into();
    assert_eq!(token_of(from_file).await, "iam(sts(from-file))");
    let format = json!({"type": "json", "subject_token_field_name": "jwt"});
    let from_url =
        json!({"url": google.at("issuer"), "headers": {"Metadata": "from-url"}, "format": format});
    assert_eq!(token_of(external(from_url)).await, "sts(from-url)");
    let program =
        json!({"executable": {"command": r#"echo '{"success": true, "id_token": "printed"}'"#}});
    assert_eq!(token_of(external(program)).await, "sts(printed)");
    let user = json!({"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "ann",
        "token_uri": google.at("oauth")});
    assert_eq!(token_of(impersonated(user)).await, "iam(user(ann))");
    let key = Certificate::from_openssl("-subj /CN=key").key;
    let account = json!({"type": "service_account", "client_email": "a@b", "private_key_id": "1", "private_key": key});
    assert!(token_of(account.clone()).await.starts_with("eyJ"));
    assert!(token_of(impersonated(account)).await.starts_with("iam(eyJ"));

    let verification =
        "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15";
    let token = token_of(external(
        json!({"environment_id": "aws1", "regional_cred_verification_url": verification}),
    ))
    .await;
    let signed: Value =
        serde_json::from_str(&percent_decode_str(&token[4..token.len() - 1]).decode_utf8_lossy())
            .unwrap();
    assert_eq!(signed["url"], verification.replace("{region}", "us-east-1"));
    assert!(
        signed["headers"]
            .to_string()
            .contains("SignedHeaders=host;x-amz-date;x-goog-cloud-target-resource")
    );

    let message = failure(
        "gs://models/m",
        &with_file(&external(json!({"file": home.path().join("expired")}))),
    )
    .await;
    assert!(
        message.starts_with("no usable credentials") && message.contains("invalid_grant"),
        "{message}"
    );
}
