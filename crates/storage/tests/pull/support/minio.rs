//! A real MinIO, from `PATH`.

use std::{fs, process::Command};

use http::Method;
use object_store::{
    aws::{AwsAuthorizer, AwsCredential},
    client::HttpRequestBody,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use salver_storage::Env;
use serde_json::json;
use tempfile::TempDir;

use super::{
    http_client,
    process::{Daemon, free_address},
    tls::Certificate,
};

pub const USER: &str = "salver";
pub const PASSWORD: &str = "right-SECRET";
/// Not the default, so that every pull that names no region has to find it.
pub const REGION: &str = "eu-north-1";

pub struct Minio {
    pub address: String,
    pub url: String,
    pub folder: TempDir,
    client: reqwest::Client,
    _process: Daemon,
}

impl Minio {
    /// Starts it with the bucket `models`. With `tls`, its certificate is `public.crt` in `folder`.
    pub async fn start(tls: bool) -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        if tls {
            let certificate = Certificate::new();
            fs::write(folder.path().join("public.crt"), &certificate.pem).unwrap();
            fs::write(folder.path().join("private.key"), &certificate.key).unwrap();
        }
        let address = free_address().to_string();
        let mut command = Command::new("minio");
        command
            .args(["server", "data", "--certs-dir", ".", "--address", &address])
            .envs([
                ("MINIO_UPDATE", "off"),
                ("MINIO_BROWSER", "off"),
                ("MINIO_SITE_REGION", REGION),
            ])
            .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)])
            .env("HOME", folder.path())
            .current_dir(&folder);
        let url = format!("{}://{address}", if tls { "https" } else { "http" });
        let _process = Daemon::start(&mut command, &format!("{url}/minio/health/cluster")).await?;
        let minio = Self {
            address,
            url,
            folder,
            client: http_client(),
            _process,
        };
        minio.send("models", &[], Vec::new()).await;
        Some(minio)
    }

    pub fn variables(&self) -> [(&str, &str); 4] {
        [
            ("AWS_ENDPOINT_URL", &self.url),
            ("AWS_ACCESS_KEY_ID", USER),
            ("AWS_SECRET_ACCESS_KEY", PASSWORD),
            ("AWS_DEFAULT_REGION", REGION),
        ]
    }

    /// Without the region.
    pub fn env(&self) -> Env {
        self.variables().into_iter().take(3).collect()
    }

    pub async fn put(&self, key: &str, content: impl Into<Vec<u8>>) {
        self.put_with(key, &[], content.into()).await;
    }

    pub async fn put_with(&self, key: &str, headers: &[(&str, &str)], content: Vec<u8>) {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
            .remove(b'/')
            .remove(b'.')
            .remove(b'-')
            .remove(b'_');
        self.send(
            &format!("models/{}", utf8_percent_encode(key, ESCAPED)),
            headers,
            content,
        )
        .await;
    }

    pub async fn get(&self, path: &str) -> String {
        self.request(Method::GET, path, &[], Vec::new()).await
    }

    pub async fn delete(&self, key: &str) {
        self.request(Method::DELETE, &format!("models/{key}"), &[], Vec::new())
            .await;
    }

    pub async fn make_public(&self) {
        self.allow_anyone(&["s3:GetObject", "s3:ListBucket"]).await;
    }

    pub async fn allow_anyone(&self, actions: &[&str]) {
        let resources = ["arn:aws:s3:::models", "arn:aws:s3:::models/*"];
        let statement =
            json!({"Effect": "Allow", "Principal": "*", "Action": actions, "Resource": resources});
        let policy = json!({"Version": "2012-10-17", "Statement": [statement]});
        self.send("models?policy=", &[], policy.to_string().into())
            .await;
    }

    async fn send(&self, path: &str, headers: &[(&str, &str)], body: Vec<u8>) {
        self.request(Method::PUT, path, headers, body).await;
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> String {
        let url = format!("{}/{path}", self.url);
        let credential = AwsCredential {
            key_id: USER.into(),
            secret_key: PASSWORD.into(),
            token: None,
        };
        let request = headers.iter().fold(
            http::Request::builder().method(&method).uri(&url),
            |request, (name, value)| request.header(*name, *value),
        );
        let mut request = request.body(HttpRequestBody::empty()).unwrap();
        AwsAuthorizer::new(&credential, "s3", REGION)
            .with_sign_payload(false)
            .try_authorize(&mut request, None)
            .unwrap();
        let sent = self
            .client
            .request(method, url)
            .headers(request.headers().clone())
            .body(body)
            .send()
            .await;
        sent.unwrap()
            .error_for_status()
            .unwrap()
            .text()
            .await
            .unwrap()
    }
}
