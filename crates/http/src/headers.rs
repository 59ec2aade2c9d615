//! Headers that every proxy reads or writes.

use std::io::Write;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{
    CONNECTION, CONTENT_TYPE, COOKIE, EXPECT, HOST, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Version};
use percent_encoding::percent_decode_str;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The host that a request is for, without its port.
pub fn host<B>(request: &Request<B>) -> Option<&str> {
    let host = match request.uri().host() {
        Some(host) => host,
        None => request.headers().get(HOST)?.to_str().ok()?,
    };
    let end = match host.find(']') {
        Some(bracket) => bracket + 1,
        None => host.find(':').unwrap_or(host.len()),
    };
    Some(host[..end].trim_end_matches('.'))
}

/// Adds `caller` to the end of `X-Forwarded-For`, which becomes one line.
pub fn add_forwarded_for(headers: &mut HeaderMap, caller: IpAddr) {
    let mut callers = Vec::with_capacity(64);
    for earlier in headers.get_all(FORWARDED_FOR) {
        callers.extend(earlier.as_bytes().iter().chain(b", "));
    }
    let _ = write!(callers, "{caller}");
    if let Ok(callers) = HeaderValue::from_bytes(&callers) {
        headers.insert(FORWARDED_FOR, callers);
    }
}

/// HTTP/2 lets a client split its cookies over many headers, and HTTP/1.1 does not (RFC 9113,
/// section 8.2.3).
pub(crate) fn join_cookies(headers: &mut HeaderMap) {
    let cookies = Vec::from_iter(headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes));
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
}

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
pub(crate) fn is_websocket(headers: &HeaderMap) -> bool {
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

/// A client must not be able to remove what proxies have said of it by naming that in `Connection`.
fn is_end_to_end(name: &HeaderName) -> bool {
    matches!(name.as_str(), "host" | "forwarded" | "x-real-ip")
        || name.as_str().starts_with("x-forwarded-")
        || name.as_str().starts_with("x-salver-")
}

/// Removes the headers that describe one connection (RFC 9110, section 7.6.1), and `Expect`, which
/// hyper has met.
pub(crate) fn drop_hop_headers(headers: &mut HeaderMap) {
    let Some(first) = headers.keys().find(|name| is_hop(name)).cloned() else {
        return;
    };
    let listed = (headers.get_all(CONNECTION).iter())
        .flat_map(|value| value.to_str().unwrap_or_default().split(','))
        .map(str::trim)
        .filter(|name| !name.eq_ignore_ascii_case("keep-alive"))
        .filter_map(|name| name.parse::<HeaderName>().ok())
        .filter(|name| !is_end_to_end(name));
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
