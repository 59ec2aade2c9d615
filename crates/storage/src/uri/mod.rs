//! What a storage URI points at, and how to print one safely.

pub(crate) mod image;

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use salver_api::storage_uri::Scheme;
use url::Url;

use self::image::Reference;
use crate::{Error, Result};

/// How the hosts of each Azure cloud end, and where its identities sign in.
pub(crate) const AZURE_CLOUDS: [(&str, &str); 4] = [
    (".core.windows.net", "https://login.microsoftonline.com"),
    (".storage.azure.net", "https://login.microsoftonline.com"),
    (
        ".core.usgovcloudapi.net",
        "https://login.microsoftonline.us",
    ),
    (".core.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
];

/// A parsed storage URI. It can hold secrets, so it cannot be printed.
pub(crate) enum Location {
    Local(PathBuf),
    Http(Url),
    S3(Prefix),
    Gcs(Prefix),
    /// The URL is the account's. It keeps the URI's query, which is a shared access signature.
    AzureBlob(Url, Prefix),
    AzureFiles(Url, Prefix),
    Hub(Repo),
    ModelScope(Repo),
    Hdfs(String),
    Oci(Reference),
    Git(Url),
}

/// A model on a hub.
pub(crate) struct Repo {
    pub name: String,
    pub revision: String,
    /// A file or a folder in it; empty for all of it.
    pub path: String,
}

/// An object, or a folder of objects, in a bucket.
#[derive(Clone)]
pub(crate) struct Prefix {
    pub bucket: String,
    pub key: String,
}

impl Location {
    pub fn parse(uri: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(uri) else {
            return local(uri);
        };
        match Scheme::named(&scheme.to_ascii_lowercase()) {
            Some(Scheme::File) => local(rest),
            Some(Scheme::Http | Scheme::Https) => web(uri),
            Some(Scheme::S3) => prefix(rest).map(Self::S3),
            Some(Scheme::Gcs) => prefix(rest).map(Self::Gcs),
            Some(Scheme::HuggingFace) => repo(rest, "main").map(Self::Hub),
            Some(Scheme::ModelScope) => repo(rest, "master").map(Self::ModelScope),
            Some(Scheme::Hdfs | Scheme::WebHdfs) => {
                without_dots(rest.trim_end_matches('/')).map(|path| Self::Hdfs(path.to_owned()))
            }
            Some(Scheme::Oci | Scheme::OciFetch | Scheme::OciNative) => {
                Reference::parse(rest).map(Self::Oci)
            }
            Some(Scheme::Pvc) => Err(Error::InvalidUri(
                "a pvc:// volume is mounted into a pod, and cannot be downloaded",
            )),
            Some(Scheme::OciModelcar) | None => Err(Error::InvalidUri("its scheme is unknown")),
        }
    }

    /// What makes two pulls ones of the same source, given the `uri` that this was parsed from.
    /// Credentials do not.
    pub fn identity(&self, uri: &str) -> String {
        let public = redact(uri).trim_end_matches('/').to_owned();
        match self {
            Self::Local(path) => format!(
                "{:?}",
                std::path::absolute(path)
                    .ok()
                    .map(|path| PathBuf::from_iter(&path))
            ),
            // The query can choose the file, as in `download?id=7`.
            Self::Http(url) => {
                format!(
                    "{public} {:?}",
                    Vec::from_iter(url.query_pairs().filter(|(name, _)| !signs(name)))
                )
            }
            _ => public,
        }
    }
}

/// Whether a query parameter is one by which the stores and CDNs sign a URL.
fn signs(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["x-amz-", "x-goog-"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
        || ["signature", "expires", "policy", "key-pair-id", "token"].contains(&name.as_str())
}

/// The URI without the parts that can hold a secret: user, password, query and fragment.
pub fn redact(uri: &str) -> String {
    let public = |text: &str| {
        text.split(['?', '#'])
            .next()
            .unwrap_or_default()
            .replace(char::is_control, "")
    };
    let Some((scheme, rest)) = uri.split_once("://") else {
        return public(uri);
    };
    let (scheme, visible) = (public(scheme), public(rest));
    let (authority, path) = visible.split_at(visible.find('/').unwrap_or(visible.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let port = host
        .rsplit_once(':')
        .map(|(_, port)| port)
        .filter(|port| !port.ends_with(']'));
    if port.is_some_and(|port| port.parse::<u16>().is_err()) && rest.contains('@') {
        // That is no port but the start of a password with a raw `/`, `?` or `#`, and its end is
        // anyone's guess.
        return format!("{scheme}://...");
    }
    format!("{scheme}://{host}{path}")
}

fn split_scheme(uri: &str) -> Option<(&str, &str)> {
    uri.split_once("://")
        .filter(|(scheme, _)| !scheme.contains('/'))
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
        Some(service @ ("blob" | "file")) => {
            let location = if service == "blob" {
                Location::AzureBlob
            } else {
                Location::AzureFiles
            };
            let path = percent_decode_str(url.path().trim_matches('/'))
                .decode_utf8()
                .map_err(|_| Error::InvalidUri("its path is not UTF-8"))?;
            let prefix = prefix(without_dots(&path)?)?;
            url.set_path("");
            Ok(location(url, prefix))
        }
        _ if url.path().trim_end_matches('/').ends_with(".git") => Ok(Location::Git(url)),
        _ if url.path().ends_with('/') => {
            Err(Error::InvalidUri("an http(s) URL must end in a file name"))
        }
        _ => Ok(Location::Http(url)),
    }
}

/// The `blob` of `ACCOUNT.blob.core.windows.net` or `ACCOUNT.z12.blob.storage.azure.net`.
fn azure_service(url: &Url) -> Option<&str> {
    let host = url.domain()?;
    let start = AZURE_CLOUDS
        .iter()
        .find_map(|(suffix, _)| host.strip_suffix(suffix))?;
    start.rsplit_once('.').map(|(_, service)| service)
}

pub(crate) fn prefix(path: &str) -> Result<Prefix> {
    let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
    if !is_name(bucket.strip_prefix('$').unwrap_or(bucket)) {
        return Err(Error::InvalidUri(
            "a bucket or container name has only letters, digits, '.', '-' and '_'",
        ));
    }
    let key = key.trim_start_matches('/');
    if matches!(key, "." | "..") {
        return Err(Error::InvalidUri("a key cannot be '.' or '..'"));
    }
    Ok(Prefix {
        bucket: bucket.to_owned(),
        key: key.to_owned(),
    })
}

/// A URL cannot carry these segments: the request would silently go to another path.
pub(crate) fn without_dots(path: &str) -> Result<&str> {
    if path.split('/').any(|part| part == "." || part == "..") {
        return Err(Error::InvalidUri("its path has a '.' or '..' segment"));
    }
    Ok(path)
}

fn repo(rest: &str, default_revision: &str) -> Result<Repo> {
    let (name, revision) = rest.split_once(':').unwrap_or((rest, ""));
    let revision = if revision.is_empty() {
        default_revision
    } else {
        revision
    };
    let mut parts = name.splitn(3, '/');
    let [owner, model, path] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    if !is_name(owner)
        || !is_name(model)
        || revision.starts_with('.')
        || revision.contains(['?', '#', '@'])
    {
        return Err(Error::InvalidUri(
            "a model on a hub is written OWNER/MODEL[/PATH][:REVISION]",
        ));
    }
    Ok(Repo {
        name: format!("{owner}/{model}"),
        revision: revision.to_owned(),
        path: path.trim_matches('/').to_owned(),
    })
}

pub(crate) fn is_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && name
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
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
            let under_root = |path: &str| crate::net::extend(&Url::parse("http://store").unwrap(), path.split('/'), &[]);
            let (url, path) = match Location::parse(&uri) {
                Ok(Location::S3(prefix) | Location::Gcs(prefix) | Location::AzureBlob(_, prefix)) => {
                    let url = crate::net::object_url(&under_root(&prefix.bucket), &prefix.key);
                    (url, format!("{}/{}", prefix.bucket, prefix.key))
                }
                Ok(Location::Hub(repo)) => (under_root(&repo.name), repo.name),
                _ => return Ok(()),
            };
            prop_assert_eq!(percent_decode_str(url.path()).decode_utf8_lossy(), format!("/{path}"));
        }

        #[test]
        fn a_key_is_taken_as_written(bucket in "[a-z0-9][a-z0-9.-]{2,9}", key in "([a-zé %+=:]{1,5}/?){0,4}") {
            let parsed = Location::parse(&format!("s3://{bucket}/{key}"));
            prop_assert!(matches!(parsed, Ok(Location::S3(prefix)) if prefix.bucket == bucket && prefix.key == key));
        }
    }
}
