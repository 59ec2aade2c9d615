//! S3 settings, under the names that KServe and the AWS SDKs give them.

use std::sync::Arc;

use reqwest::Client;
use salver_api::env as vars;
use url::{Host, Url};

use crate::{
    Env, Error, Result,
    identity::aws::{Credentials, Profiles, amazon, is_region},
    net::{self, client::Trust},
    settings::{Settings, seconds},
};

/// The keys of a `storage-config` entry, and the variables that they set.
const STORAGE_CONFIG: [(&str, &str); 7] = [
    ("endpoint_url", vars::AWS_ENDPOINT_URL),
    ("access_key_id", vars::AWS_ACCESS_KEY_ID),
    ("secret_access_key", vars::AWS_SECRET_ACCESS_KEY),
    ("region", vars::AWS_DEFAULT_REGION),
    ("ca_bundle", vars::AWS_CA_BUNDLE),
    ("verify_ssl", vars::S3_VERIFY_SSL),
    ("anonymous", vars::AWS_ANONYMOUS),
];

/// The keys of a profile, each of which sets the first of its variables unless any of them is set.
const PROFILE: [(&str, &[&str]); 3] = [
    ("region", &REGIONS),
    ("endpoint_url", &ENDPOINTS),
    ("ca_bundle", &[vars::AWS_CA_BUNDLE]),
];
const REGIONS: [&str; 2] = [vars::AWS_DEFAULT_REGION, vars::AWS_REGION];
const ENDPOINTS: [&str; 3] = [
    vars::AWS_ENDPOINT_URL,
    vars::AWS_ENDPOINT_URL_S3,
    vars::S3_ENDPOINT,
];

pub(super) struct Config(Env, Profiles);

impl Config {
    pub fn new(env: &Env) -> Result<Self> {
        let mut env = env.clone();
        if let Some(mut entry) = env.storage_config(&["s3"])? {
            env.extend(
                STORAGE_CONFIG
                    .iter()
                    .filter_map(|(key, variable)| Some((*variable, entry.remove(*key)?))),
            );
        }
        let profiles = Profiles::read(&env);
        for (key, variables) in PROFILE {
            if env.first(variables).is_none() {
                env.extend(profiles.setting(key).map(|value| (variables[0], value)));
            }
        }
        Ok(Self(env, profiles))
    }

    pub fn settings(&self, base: Settings) -> Result<Settings> {
        let env = &self.0;
        Ok(Settings {
            files: env
                .positive(vars::S3_MAX_FILE_CONCURRENCY)?
                .unwrap_or(base.files)
                .min(base.connections),
            attempts: env
                .positive(vars::S3_MAX_ATTEMPTS)?
                .unwrap_or(base.attempts),
            connect_timeout: seconds(env, vars::S3_CONNECT_TIMEOUT)?
                .unwrap_or(base.connect_timeout),
            stall_timeout: seconds(env, vars::S3_READ_TIMEOUT)?.unwrap_or(base.stall_timeout),
            ..base
        })
    }

    pub fn client(&self, settings: &Settings) -> Result<Client> {
        let trust = if self.0.is_false(vars::S3_VERIFY_SSL) {
            Trust::Anyone
        } else {
            Trust::Also(vars::AWS_CA_BUNDLE)
        };
        net::client::build(&self.0, settings, trust)
    }

    pub fn region(&self) -> Result<&str> {
        let region = self.0.first(&REGIONS).unwrap_or("us-east-1");
        if is_region(region) {
            Ok(region)
        } else {
            Err(Error::setting("the S3 region", "it is not a region's name"))
        }
    }

    /// The URL under which the bucket's keys lie.
    pub fn bucket_url(&self, bucket: &str, region: &str) -> Result<Url> {
        let env = &self.0;
        // A certificate for `*.s3.amazonaws.com` covers one label, and a host name has no case.
        let is_label = bucket
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let (mut url, is_virtual) = match self.endpoint()? {
            // Amazon's global endpoint serves only one region, and is in many older Secrets.
            Some(url) if url.domain() != Some("s3.amazonaws.com") => {
                let is_virtual = env.is_true(vars::S3_USER_VIRTUAL_BUCKET)
                    && matches!(url.host(), Some(Host::Domain(_)));
                (url, is_virtual)
            }
            _ if env.is_true(vars::S3_USE_ACCELERATE) => (amazon("s3-accelerate", region)?, true),
            _ => (amazon(&format!("s3.{region}"), region)?, is_label),
        };
        if !is_virtual {
            return Ok(net::extend(&url, [bucket], &[]));
        }
        let host = format!("{bucket}.{}", url.host_str().unwrap_or_default());
        url.set_host(Some(&host))
            .map_err(|_| Error::InvalidUri("the bucket's name cannot be part of a host name"))?;
        Ok(url)
    }

    fn endpoint(&self) -> Result<Option<Url>> {
        let env = &self.0;
        let scheme = if env.is_false(vars::S3_USE_HTTPS) {
            "http"
        } else {
            "https"
        };
        let Some((name, value)) = ENDPOINTS
            .into_iter()
            .find_map(|name| Some((name, env.get(name)?)))
        else {
            return Ok(None);
        };
        let value = if value.contains("://") {
            value.to_owned()
        } else {
            format!("{scheme}://{value}")
        };
        net::endpoint(name, &value).map(Some)
    }

    /// `None` is anonymous.
    pub fn credentials(&self, settings: Settings) -> Result<Option<Arc<Credentials>>> {
        let Self(env, profiles) = self;
        if env.is_true(vars::AWS_ANONYMOUS) {
            return Ok(None);
        }
        Ok(Some(Arc::new(Credentials::new(
            env,
            profiles,
            self.region()?,
            settings,
        )?)))
    }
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
            (
                &[("AWS_ENDPOINT_URL", "https://s3.amazonaws.com")],
                "b",
                "https://b.s3.eu-west-1.amazonaws.com/",
            ),
            (
                &[("S3_USE_ACCELERATE", "true")],
                "b",
                "https://b.s3-accelerate.amazonaws.com/",
            ),
            (&[custom], "b", "https://store.example/base/b"),
            (&[custom, as_host], "b", "https://b.store.example/base/"),
            (
                &[("AWS_ENDPOINT_URL", "http://127.0.0.1:9000"), as_host],
                "b",
                "http://127.0.0.1:9000/b",
            ),
            (
                &[("S3_ENDPOINT", "minio:9000"), ("S3_USE_HTTPS", "0")],
                "b",
                "http://minio:9000/b",
            ),
        ];
        for (variables, bucket, expected) in cases {
            let config = Config::new(&variables.iter().copied().collect()).unwrap();
            assert_eq!(
                config.bucket_url(bucket, "eu-west-1").unwrap().as_str(),
                expected
            );
        }
    }
}
