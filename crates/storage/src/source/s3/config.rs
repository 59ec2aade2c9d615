//! S3 settings, under the names that KServe and the AWS SDKs give them.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredentialProvider};
use reqwest::Client;
use url::{Host, Url};

use crate::{
    Env, Error, Result,
    net::{
        self,
        client::Trust,
        identity::{self, Connector},
    },
    settings::{Settings, seconds},
};

pub(super) const HELP: &str = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the pod's IAM role, and that they \
    may list and read the bucket; for a public bucket set awsAnonymousCredential=true";

/// The keys of a `storage-config` entry, and the variables that they set.
const STORAGE_CONFIG: [(&str, &str); 7] = [
    ("endpoint_url", "AWS_ENDPOINT_URL"),
    ("access_key_id", "AWS_ACCESS_KEY_ID"),
    ("secret_access_key", "AWS_SECRET_ACCESS_KEY"),
    ("region", "AWS_DEFAULT_REGION"),
    ("ca_bundle", "AWS_CA_BUNDLE"),
    ("verify_ssl", "S3_VERIFY_SSL"),
    ("anonymous", "awsAnonymousCredential"),
];

const CREDENTIALS: [(&str, Key); 9] = [
    ("AWS_ACCESS_KEY_ID", Key::AccessKeyId),
    ("AWS_SECRET_ACCESS_KEY", Key::SecretAccessKey),
    ("AWS_SESSION_TOKEN", Key::Token),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", Key::WebIdentityTokenFile),
    ("AWS_ROLE_ARN", Key::RoleArn),
    ("AWS_ROLE_SESSION_NAME", Key::RoleSessionName),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", Key::ContainerCredentialsRelativeUri),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", Key::ContainerCredentialsFullUri),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", Key::ContainerAuthorizationTokenFile),
];

pub(super) struct Config(Env);

impl Config {
    pub fn new(env: &Env) -> Result<Self> {
        let mut env = env.clone();
        if let Some(mut entry) = env.storage_config(&["s3"])? {
            env.extend(STORAGE_CONFIG.iter().filter_map(|(key, variable)| Some((*variable, entry.remove(*key)?))));
        }
        Ok(Self(env))
    }

    pub fn settings(&self, base: Settings) -> Result<Settings> {
        let env = &self.0;
        Ok(Settings {
            files: env.positive("S3_MAX_FILE_CONCURRENCY")?.unwrap_or(base.files).min(base.connections),
            attempts: env.positive("S3_MAX_ATTEMPTS")?.unwrap_or(base.attempts),
            connect_timeout: seconds(env, "S3_CONNECT_TIMEOUT")?.unwrap_or(base.connect_timeout),
            stall_timeout: seconds(env, "S3_READ_TIMEOUT")?.unwrap_or(base.stall_timeout),
            ..base
        })
    }

    pub fn client(&self, settings: &Settings) -> Result<Client> {
        let trust = if self.0.is_false("S3_VERIFY_SSL") { Trust::Anyone } else { Trust::Also("AWS_CA_BUNDLE") };
        net::client::build(&self.0, settings, trust)
    }

    pub fn region(&self) -> Result<&str> {
        let region = self.0.first(&["AWS_DEFAULT_REGION", "AWS_REGION"]).unwrap_or("us-east-1");
        if is_region(region) { Ok(region) } else { Err(Error::setting("the S3 region", "it is not a region's name")) }
    }

    /// The URL under which the bucket's keys lie.
    pub fn bucket_url(&self, bucket: &str, region: &str) -> Result<Url> {
        let env = &self.0;
        // A certificate for `*.s3.amazonaws.com` covers one label, and a host name has no case.
        let is_label = bucket.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let (mut url, is_virtual) = match self.endpoint()? {
            // Amazon's global endpoint serves only one region, and is in many older Secrets.
            Some(url) if url.domain() != Some("s3.amazonaws.com") => {
                let is_virtual = env.is_true("S3_USER_VIRTUAL_BUCKET") && matches!(url.host(), Some(Host::Domain(_)));
                (url, is_virtual)
            }
            _ if env.is_true("S3_USE_ACCELERATE") => (amazon("s3-accelerate", region)?, true),
            _ => (amazon(&format!("s3.{region}"), region)?, is_label),
        };
        if !is_virtual {
            return Ok(net::extend(&url, [bucket], &[]));
        }
        let host = format!("{bucket}.{}", url.host_str().unwrap_or_default());
        url.set_host(Some(&host)).map_err(|_| Error::InvalidUri("the bucket's name cannot be part of a host name"))?;
        Ok(url)
    }

    fn endpoint(&self) -> Result<Option<Url>> {
        let env = &self.0;
        let scheme = if env.is_false("S3_USE_HTTPS") { "http" } else { "https" };
        let names = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "S3_ENDPOINT"];
        let Some((name, value)) = names.into_iter().find_map(|name| Some((name, env.get(name)?))) else {
            return Ok(None);
        };
        let value = if value.contains("://") { value.to_owned() } else { format!("{scheme}://{value}") };
        net::endpoint(name, &value).map(Some)
    }

    /// Keys, a web identity (IRSA), a container's identity or the node's, in that order; `None` is anonymous.
    pub fn credentials(&self, settings: Settings) -> Result<Option<AwsCredentialProvider>> {
        let env = &self.0;
        if env.is_true("awsAnonymousCredential") {
            return Ok(None);
        }
        let has = |names: &[&str]| names.iter().all(|name| env.get(name).is_some());
        let is_named = env.first(&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]).is_some()
            || has(&["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"]);
        let is_container = has(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"])
            || has(&["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"]);
        if !is_named && !is_container && env.is_true("AWS_EC2_METADATA_DISABLED") {
            return Err(Error::Credentials { reason: "no keys or role are set".into(), help: HELP });
        }
        // S3_VERIFY_SSL and the endpoint are about the store. STS is always verified, and has its own variable.
        let connector = if is_named {
            Connector::new(net::client::build(env, &settings, Trust::Also("AWS_CA_BUNDLE"))?)
        } else {
            Connector::nearby(env, settings)?
        };
        let region = self.region()?;
        let sts = match env.get("AWS_ENDPOINT_URL_STS") {
            Some(url) => net::endpoint("AWS_ENDPOINT_URL_STS", url)?,
            None => amazon(&format!("sts.{region}"), region)?,
        };
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name("unused")
            .with_config(Key::StsEndpoint, sts)
            .with_http_connector(connector)
            .with_retry(identity::retries());
        for (name, key) in CREDENTIALS {
            if let Some(value) = env.get(name) {
                builder = builder.with_config(key, value);
            }
        }
        let store = builder.build().map_err(|error| identity::unusable(&error, HELP))?;
        Ok(Some(store.credentials().clone()))
    }
}

pub(super) fn is_region(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn amazon(service: &str, region: &str) -> Result<Url> {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    net::endpoint("the S3 region", &format!("https://{service}.{domain}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bucket_url_follows_the_variables() {
        let custom = ("AWS_ENDPOINT_URL", "https://store.example/base/");
        let as_host = ("S3_USER_VIRTUAL_BUCKET", "true");
        let cases = [
            (&[][..], "b", "https://b.s3.eu-west-1.amazonaws.com/"),
            (&[], "b.c", "https://s3.eu-west-1.amazonaws.com/b.c"),
            (&[("AWS_ENDPOINT_URL", "https://s3.amazonaws.com")], "b", "https://b.s3.eu-west-1.amazonaws.com/"),
            (&[("S3_USE_ACCELERATE", "true")], "b", "https://b.s3-accelerate.amazonaws.com/"),
            (&[custom], "b", "https://store.example/base/b"),
            (&[custom, as_host], "b", "https://b.store.example/base/"),
            (&[("AWS_ENDPOINT_URL", "http://127.0.0.1:9000"), as_host], "b", "http://127.0.0.1:9000/b"),
            (&[("S3_ENDPOINT", "minio:9000"), ("S3_USE_HTTPS", "0")], "b", "http://minio:9000/b"),
        ];
        for (variables, bucket, expected) in cases {
            let config = Config::new(&variables.iter().copied().collect()).unwrap();
            assert_eq!(config.bucket_url(bucket, "eu-west-1").unwrap().as_str(), expected);
        }
    }
}
