//! Makes sure that a response holds the bytes that were asked for, of the content that was listed.

use std::ops::Range;

use http::{HeaderMap, StatusCode, header};
use reqwest::Response;

use super::{Object, Version};
use crate::{
    Error, Result,
    net::{header_text, host},
};

/// `in_url` is the range that the URL named, for a store that takes it there and responds as if
/// that were the file.
pub(super) fn check(
    object: &Object,
    response: &Response,
    start: u64,
    in_url: Option<&Range<u64>>,
) -> Result<()> {
    let differs =
        |expected: Option<u64>, size: Option<u64>| expected.zip(size).is_some_and(|(a, b)| a != b);
    let (first, has_other_size) = match (response.status(), in_url) {
        (StatusCode::OK, None) => (Some(0), differs(object.size, response.content_length())),
        (StatusCode::OK, Some(range)) => (
            Some(range.start),
            differs(Some(range.end - range.start), response.content_length()),
        ),
        (StatusCode::PARTIAL_CONTENT, _) => {
            let (first, size) = content_range(response.headers());
            (first, differs(object.size, size))
        }
        _ => (None, false),
    };
    if has_other_size || !is_same_version(object, response.headers()) {
        return Err(changed(object));
    }
    if first != Some(start) {
        let (host, status, path) = (
            host(response.url()),
            response.status(),
            object.path.as_str(),
        );
        return Err(Error::Protocol(format!(
            "{host} answered {status} without the wanted bytes of {path:?}"
        )));
    }
    Ok(())
}

pub(super) fn is_same_version(object: &Object, headers: &HeaderMap) -> bool {
    let header = |name| header_text(headers, name);
    match &object.version {
        Some(Version::ETag(listed)) => {
            header(header::ETAG).is_none_or(|etag| bare(etag) == bare(listed))
        }
        Some(Version::LastModified(listed)) => {
            header(header::LAST_MODIFIED).is_none_or(|date| date == listed)
        }
        Some(Version::Pinned | Version::Stamp(_) | Version::Unsplittable(_)) | None => true,
    }
}

/// The first byte and the total size in `Content-Range: bytes FIRST-LAST/SIZE`.
pub(crate) fn content_range(headers: &HeaderMap) -> (Option<u64>, Option<u64>) {
    let value = header_text(headers, header::CONTENT_RANGE).unwrap_or_default();
    let first = value
        .strip_prefix("bytes ")
        .and_then(|range| range.split_once('-')?.0.parse().ok());
    (
        first,
        value
            .rsplit_once('/')
            .and_then(|(_, size)| size.parse().ok()),
    )
}

/// Listings and headers differ on quotes, and proxies weaken tags.
fn bare(etag: &str) -> &str {
    etag.trim_start_matches("W/").trim_matches('"')
}

pub(super) fn changed(object: &Object) -> Error {
    Error::Changed(object.path.as_str().to_owned())
}
