//! A real MinIO, from `PATH`.

use std::{
    fs,
    io::ErrorKind,
    net::TcpListener,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use object_store::{
    aws::{AwsAuthorizer, AwsCredential},
    client::HttpRequestBody,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use salver_storage::Env;
use tempfile::TempDir;

pub const USER: &str = "salver";
pub const PASSWORD: &str = "right-SECRET";
/// Not the default, so that every pull that names no region has to find it.
pub const REGION: &str = "eu-north-1";

pub struct Minio {
    pub url: String,
    pub folder: TempDir,
    client: reqwest::Client,
    process: Child,
}

impl Minio {
    /// Starts it with the bucket `models`. With `tls`, its certificate is `public.crt` in `folder`.
    pub async fn start(tls: bool) -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        if tls {
            let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
            fs::write(folder.path().join("public.crt"), certified.cert.pem()).unwrap();
            fs::write(folder.path().join("private.key"), certified.signing_key.serialize_pem()).unwrap();
        }
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let spawned = Command::new("minio")
            .args(["server", "data", "--certs-dir", ".", "--address", &address])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off"), ("MINIO_SITE_REGION", REGION)])
            .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)])
            .env("HOME", folder.path())
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        if spawned.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            super::leave_out("S3 against MinIO: `minio` is not on PATH");
            return None;
        }
        let url = format!("{}://{address}", if tls { "https" } else { "http" });
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
        let minio = Self { url, folder, client, process: spawned.unwrap() };

        let deadline = Instant::now() + Duration::from_secs(60);
        while let Err(error) = minio.try_put("models", Vec::new()).await {
            assert!(Instant::now() < deadline, "MinIO did not start: {error}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Some(minio)
    }

    pub fn env(&self) -> Env {
        super::env([("AWS_ENDPOINT_URL", &self.url), ("AWS_ACCESS_KEY_ID", USER), ("AWS_SECRET_ACCESS_KEY", PASSWORD)])
    }

    pub async fn put(&self, key: &str, content: impl Into<Vec<u8>>) {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
        self.try_put(&format!("models/{}", utf8_percent_encode(key, ESCAPED)), content.into()).await.unwrap();
    }

    pub async fn make_public(&self) {
        let policy = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
            "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": ["arn:aws:s3:::models", "arn:aws:s3:::models/*"]}]}"#;
        self.try_put("models?policy=", policy.into()).await.unwrap();
    }

    async fn try_put(&self, path: &str, body: Vec<u8>) -> reqwest::Result<()> {
        let url = format!("{}/{path}", self.url);
        let credential = AwsCredential { key_id: USER.into(), secret_key: PASSWORD.into(), token: None };
        let mut request = http::Request::put(&url).body(HttpRequestBody::empty()).unwrap();
        AwsAuthorizer::new(&credential, "s3", REGION)
            .with_sign_payload(false)
            .try_authorize(&mut request, None)
            .unwrap();
        self.client.put(url).headers(request.headers().clone()).body(body).send().await?.error_for_status().map(drop)
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
