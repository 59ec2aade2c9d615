//! Headers that every proxy reads or writes.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{CONNECTION, CONTENT_TYPE, EXPECT, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Version};
use percent_encoding::percent_decode_str;

/// From the user and password of a URL, if it has either.
pub fn basic_authorization(user: &str, password: Option<&str>) -> Option<HeaderValue> {
    let pair = format!("{user}:{}", password.unwrap_or_default());
    let encoded =
        (pair != ":").then(|| BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair))))?;
    format!("Basic {encoded}").parse().ok()
}

/// `X-Request-Id` for `x-request-id`. This is Go's spelling, and so that of KServe's logs and of
/// its users' patterns.
pub fn capitalized(name: &HeaderName) -> String {
    let mut spelling = String::with_capacity(name.as_str().len());
    for letter in name.as_str().chars() {
        spelling.push(if spelling.is_empty() || spelling.ends_with('-') {
            letter.to_ascii_uppercase()
        } else {
            letter
        });
    }
    spelling
}

pub fn is_grpc<B>(request: &Request<B>) -> bool {
    request.version() == Version::HTTP_2
        && (request.headers().get(CONTENT_TYPE))
            .and_then(|label| label.as_bytes().strip_prefix(b"application/grpc"))
            .is_some_and(|rest| !rest.starts_with(b"-web"))
}

/// No other upgrade is passed on: after `h2c`, a client could send the backend what no proxy has
/// seen.
pub(super) fn is_websocket(headers: &HeaderMap) -> bool {
    headers
        .get(UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

fn is_hop(name: &HeaderName) -> bool {
    matches!(
        *name,
        CONNECTION | EXPECT | TE | TRANSFER_ENCODING | UPGRADE
    ) || matches!(name.as_str(), "keep-alive" | "proxy-connection")
}

/// Removes the headers that describe one connection (RFC 9110, section 7.6.1), and `Expect`, which
/// hyper has met.
pub(super) fn drop_hop_headers(headers: &mut HeaderMap) {
    let Some(first) = headers.keys().find(|name| is_hop(name)).cloned() else {
        return;
    };
    let listed = (headers.get_all(CONNECTION).iter())
        .flat_map(|value| value.to_str().unwrap_or_default().split(','))
        .map(str::trim)
        .filter(|name| !name.eq_ignore_ascii_case("keep-alive"))
        .filter_map(|name| name.parse::<HeaderName>().ok());
    let others = headers
        .keys()
        .filter(|name| **name != first && is_hop(name))
        .cloned();
    for name in Vec::from_iter(listed.chain(others))
        .into_iter()
        .chain([first])
    {
        headers.remove(name);
    }
}
