//! What a request's headers say of its connection.

use http::header::{CONNECTION, CONTENT_TYPE, EXPECT, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, Request, Version};

pub fn is_grpc<B>(request: &Request<B>) -> bool {
    request.version() == Version::HTTP_2
        && (request.headers().get(CONTENT_TYPE))
            .and_then(|label| label.as_bytes().strip_prefix(b"application/grpc"))
            .is_some_and(|rest| !rest.starts_with(b"-web"))
}

/// No other upgrade is passed on: after `h2c`, a client could send the backend what no proxy has seen.
pub(super) fn is_websocket(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

fn is_hop(name: &HeaderName) -> bool {
    matches!(*name, CONNECTION | EXPECT | TE | TRANSFER_ENCODING | UPGRADE)
        || matches!(name.as_str(), "keep-alive" | "proxy-connection")
}

/// Removes the headers that describe one connection (RFC 9110, section 7.6.1), and `Expect`, which hyper has met.
pub(super) fn drop_hop_headers(headers: &mut HeaderMap) {
    let Some(first) = headers.keys().find(|name| is_hop(name)).cloned() else { return };
    let listed = (headers.get_all(CONNECTION).iter())
        .flat_map(|value| value.to_str().unwrap_or_default().split(','))
        .map(str::trim)
        .filter(|name| !name.eq_ignore_ascii_case("keep-alive"))
        .filter_map(|name| name.parse::<HeaderName>().ok());
    let others = headers.keys().filter(|name| **name != first && is_hop(name)).cloned();
    for name in Vec::from_iter(listed.chain(others)).into_iter().chain([first]) {
        headers.remove(name);
    }
}
