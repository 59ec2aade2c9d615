//! What a storage URI points at, and how to print one safely.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::{Error, Result};

/// A parsed storage URI. It can hold secrets, so it cannot be printed.
pub(crate) enum Location {
    Local(PathBuf),
    Http(Url),
    S3(Prefix),
    Gcs(Prefix),
    /// `account` keeps the URI's query, which is a shared access signature.
    Azure {
        account: Url,
        prefix: Prefix,
    },
    Hub {
        repo: String,
        revision: String,
    },
}

/// An object, or a folder of objects, in a bucket.
#[derive(Clone)]
pub(crate) struct Prefix {
    pub bucket: String,
    pub key: String,
}

impl Location {
    pub fn parse(uri: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(uri) else { return local(uri) };
        match scheme.to_ascii_lowercase().as_str() {
            "file" => local(rest),
            "http" | "https" => web(uri),
            "s3" => prefix(rest).map(Self::S3),
            "gs" => prefix(rest).map(Self::Gcs),
            "hf" => hub(rest),
            "hdfs" | "webhdfs" => Err(Error::Unsupported("HDFS and WebHDFS sources")),
            "modelscope" => Err(Error::Unsupported("ModelScope sources")),
            "oci" | "oci+fetch" | "oci+native" => Err(Error::Unsupported("downloads from OCI registries")),
            "pvc" => Err(Error::InvalidUri("a pvc:// volume is mounted into a pod, and cannot be downloaded")),
            _ => Err(Error::InvalidUri("its scheme is unknown")),
        }
    }
}

/// The URI without the parts that can hold a secret: user, password, query and fragment.
pub fn redact(uri: &str) -> String {
    let public = |text: &str| text.split(['?', '#']).next().unwrap_or_default().replace(char::is_control, "");
    let Some((scheme, rest)) = uri.split_once("://") else { return public(uri) };
    let (scheme, visible) = (public(scheme), public(rest));
    let (authority, path) = visible.split_at(visible.find('/').unwrap_or(visible.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let port = host.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.ends_with(']'));
    if port.is_some_and(|port| port.parse::<u16>().is_err()) && rest.contains('@') {
        // That is no port but the start of a password with a raw `/`, `?` or `#`, and its end is anyone's guess.
        return format!("{scheme}://...");
    }
    format!("{scheme}://{host}{path}")
}

fn split_scheme(uri: &str) -> Option<(&str, &str)> {
    uri.split_once("://").filter(|(scheme, _)| !scheme.contains('/'))
}

fn local(path: &str) -> Result<Location> {
    if path.is_empty() {
        return Err(Error::InvalidUri("the path is empty"));
    }
    Ok(Location::Local(path.into()))
}

fn web(uri: &str) -> Result<Location> {
    let mut url = Url::parse(uri).map_err(|_| Error::InvalidUri("it is not a well-formed URL"))?;
    match azure_service(&url) {
        Some("blob") => {
            let path = percent_decode_str(url.path().trim_matches('/'))
                .decode_utf8()
                .map_err(|_| Error::InvalidUri("its path is not UTF-8"))?;
            let prefix = prefix(&path)?;
            url.set_path("");
            Ok(Location::Azure { account: url, prefix })
        }
        Some("file") => Err(Error::Unsupported("Azure Files shares")),
        _ if url.path().split('/').any(|part| part.ends_with(".git")) => Err(Error::Unsupported("git repositories")),
        _ if url.path().ends_with('/') => Err(Error::InvalidUri("an http(s) URL must end in a file name")),
        _ => Ok(Location::Http(url)),
    }
}

/// The `blob` of `ACCOUNT.blob.core.windows.net` or `ACCOUNT.z12.blob.storage.azure.net`.
fn azure_service(url: &Url) -> Option<&str> {
    let host = url.domain()?;
    let start = host.strip_suffix(".core.windows.net").or_else(|| host.strip_suffix(".storage.azure.net"))?;
    start.rsplit_once('.').map(|(_, service)| service)
}

fn prefix(path: &str) -> Result<Prefix> {
    let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
    if !is_name(bucket.strip_prefix('$').unwrap_or(bucket)) {
        return Err(Error::InvalidUri("a bucket or container name has only letters, digits, '.', '-' and '_'"));
    }
    // A URL cannot carry these segments: the request would silently go to another key.
    if key.split('/').any(|part| part == "." || part == "..") {
        return Err(Error::InvalidUri("its path has a '.' or '..' segment"));
    }
    Ok(Prefix { bucket: bucket.to_owned(), key: key.trim_start_matches('/').to_owned() })
}

fn hub(rest: &str) -> Result<Location> {
    let (repo, revision) = rest.split_once(':').unwrap_or((rest, ""));
    let revision = if revision.is_empty() { "main" } else { revision };
    let is_repo = repo.split_once('/').is_some_and(|(owner, model)| is_name(owner) && is_name(model));
    if !is_repo || revision.starts_with('.') || revision.contains(['?', '#', '@']) {
        return Err(Error::InvalidUri("a Hub model is written hf://OWNER/MODEL or hf://OWNER/MODEL:REVISION"));
    }
    Ok(Location::Hub { repo: repo.to_owned(), revision: revision.to_owned() })
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn whatever_parses_is_safe_to_put_in_a_url(
            uri in r"(s3://|gs://|hf://|https://a\.blob\.core\.windows\.net/)?(a|b|/|\.|:|@|\?|%2e|%2F|\PC){0,10}",
        ) {
            let path = match Location::parse(&uri) {
                Ok(Location::S3(prefix) | Location::Gcs(prefix) | Location::Azure { prefix, .. }) => {
                    format!("{}/{}", prefix.bucket, prefix.key)
                }
                Ok(Location::Hub { repo, .. }) => repo,
                _ => return Ok(()),
            };
            let url = crate::net::extend(&Url::parse("http://store").unwrap(), path.split('/'), &[]);
            prop_assert_eq!(percent_decode_str(url.path()).decode_utf8_lossy(), format!("/{path}"));
        }

        #[test]
        fn a_key_is_taken_as_written(bucket in "[a-z0-9][a-z0-9.-]{2,9}", key in "([a-zé %+=:]{1,5}/?){0,4}") {
            let parsed = Location::parse(&format!("s3://{bucket}/{key}"));
            prop_assert!(matches!(parsed, Ok(Location::S3(prefix)) if prefix.bucket == bucket && prefix.key == key));
        }
    }
}
