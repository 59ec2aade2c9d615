//! The settings of the logger and the batcher. Admission and the sidecar parse them with these same
//! functions, so what is admitted also starts. No message quotes a URL, which may hold a password.

use std::time::Duration;

use url::Url;

/// Where a logger sends its records.
pub enum LogSink {
    Events(Url),
    /// `folder` is `BUCKET/PATH`.
    Files {
        store: LogStore,
        folder: String,
    },
}

pub enum LogStore {
    S3,
    Gcs,
    /// With no host, the sidecar's variables name the account.
    Azure {
        host: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogFormat {
    Json,
    Csv,
    Parquet,
}

impl LogFormat {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Parquet => "parquet",
        }
    }
}

pub fn log_url(text: &str) -> Result<LogSink, String> {
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (store, bucket) = match (
        scheme.to_ascii_lowercase().as_str(),
        authority.split_once('@'),
    ) {
        ("http" | "https", _) => return http_url(text).map(LogSink::Events),
        ("s3", _) => (LogStore::S3, authority),
        ("gs", _) => (LogStore::Gcs, authority),
        ("abfs" | "abfss", None) => (LogStore::Azure { host: None }, authority),
        ("abfs" | "abfss", Some((container, host))) if is_name(host) => (
            LogStore::Azure {
                host: Some(host.to_owned()),
            },
            container,
        ),
        ("abfs" | "abfss", Some(_)) => return Err("must have a host name after its `@`".to_owned()),
        _ => return Err("must start with http://, https://, s3://, gs:// or abfs://".to_owned()),
    };
    if !is_name(bucket.strip_prefix('$').unwrap_or(bucket)) {
        return Err(
            "must name a bucket or container, in letters, digits, `.`, `-` and `_`".to_owned(),
        );
    }
    if path.contains(['?', '#']) {
        return Err("names a folder, and so can have no query or fragment".to_owned());
    }
    Ok(LogSink::Files {
        store,
        folder: format!("{bucket}/{}", store_path(path)?),
    })
}

/// A URL that a sidecar or a router is to call.
pub fn http_url(text: &str) -> Result<Url, String> {
    let scheme = text
        .trim_start()
        .split_once("://")
        .map(|(scheme, _)| scheme.to_ascii_lowercase());
    if !matches!(scheme.as_deref(), Some("http" | "https")) {
        return Err("starts with neither http:// nor https://".to_owned());
    }
    let url = Url::parse(text).map_err(|error| format!("is not a valid URL: {error}"))?;
    // The two standards differ: a URL can hold characters, and reach a length, that a request
    // cannot.
    let request = &url[url::Position::BeforeHost..url::Position::AfterQuery];
    format!("http://{request}")
        .parse::<http::Uri>()
        .map_err(|error| format!("cannot be requested: {error}"))?;
    Ok(url)
}

/// Folders in a bucket.
pub fn store_path(text: &str) -> Result<String, String> {
    match text.split('/').any(|segment| matches!(segment, "." | "..")) {
        true => Err("can have no `.` or `..` segment".to_owned()),
        false => Ok(text.to_owned()),
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|_| "must be a duration with its unit, such as 500ms, 30s or 1m30s".to_owned())
}

/// A size or a latency.
pub fn count(text: &str) -> Result<u32, String> {
    let number = text.parse().ok().filter(|number| *number > 0);
    number.ok_or_else(|| format!("must be a whole number from 1 to {}", u32::MAX))
}

/// The records in a file, where KServe takes any number below 1 for 1.
pub fn log_batch_size(text: &str) -> Result<u32, String> {
    if text.parse::<i64>().is_ok_and(|number| number < 1) {
        Ok(1)
    } else {
        count(text)
    }
}

/// Each of a list with commas.
pub fn header_names(text: &str) -> impl Iterator<Item = Result<http::HeaderName, String>> {
    let names = text
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty());
    names.map(|name| {
        name.try_into()
            .map_err(|_| format!("has {name:?}, which is not a header's name"))
    })
}

pub fn log_format(text: &str) -> Result<LogFormat, String> {
    let mut formats = [LogFormat::Json, LogFormat::Csv, LogFormat::Parquet].into_iter();
    formats
        .find(|format| format.extension() == text)
        .ok_or_else(|| "must be json, csv or parquet".to_owned())
}

fn is_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && name
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_log_url_is_usable_or_refused_without_being_quoted(
            text in r"(http|HTTPS|s3|gs|abfs|kafka)://(me:SECRET@)?(a|b|/|\.|:|@|\?|\{|`| |é){0,8}",
        ) {
            match log_url(&text) {
                Ok(LogSink::Events(url)) => prop_assert!(url.has_host() && url.path().parse::<http::Uri>().is_ok()),
                Ok(LogSink::Files { folder, .. }) => {
                    prop_assert!(!folder.starts_with('/') && !folder.contains("SECRET") && store_path(&folder).is_ok());
                }
                Err(message) => prop_assert!(!message.contains("SECRET")),
            }
        }
    }
}
