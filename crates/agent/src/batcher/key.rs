//! What requests must agree on to share a batch: everything that the model could read, but for
//! their instances.

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, header};

/// These are about one connection or one body, and the batch has its own.
const OF_THE_MESSAGE: [&str; 10] = [
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "expect",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// These say which request it is and which way it came, so they differ between any two. A `*` ends
/// a prefix.
const TRACING: [&str; 26] = [
    "b3",
    "baggage",
    "ce-id",
    "cf-ray",
    "forwarded",
    "grpc-trace-bin",
    "request-id",
    "sentry-trace",
    "traceparent",
    "tracestate",
    "uber-trace-id",
    "via",
    "x-amzn-trace-id",
    "x-b3-*",
    "x-cloud-trace-context",
    "x-correlation-id",
    "x-datadog-*",
    "x-envoy-attempt-count",
    "x-envoy-expected-rq-timeout-ms",
    "x-envoy-external-address",
    "x-envoy-peer-metadata*",
    "x-forwarded-for",
    "x-ot-span-context",
    "x-real-ip",
    "x-request-id",
    "x-request-start",
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct BatchKey {
    /// The path and the query.
    pub target: String,
    /// In order of name.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// The body's other fields, as [`Rows::of_request`](super::rows::Rows::of_request) gives them.
    pub fields: Bytes,
}

impl BatchKey {
    /// With the request's tracing headers.
    pub fn of(head: &Parts, fields: Bytes) -> (Self, HeaderMap) {
        let (mut headers, mut tracing) = (Vec::new(), HeaderMap::new());
        for (name, value) in head
            .headers
            .iter()
            .filter(|(name, _)| !OF_THE_MESSAGE.contains(&name.as_str()))
        {
            if is_tracing(name.as_str()) {
                tracing.append(name, value.clone());
            } else {
                headers.push((name.clone(), value.clone()));
            }
        }
        // HTTP/2 has the host in the URI.
        let authority = head
            .uri
            .authority()
            .filter(|_| !head.headers.contains_key(header::HOST));
        headers.extend(
            authority.and_then(|host| Some((header::HOST, host.as_str().try_into().ok()?))),
        );
        headers.sort_by(|a, b| a.0.as_str().cmp(b.0.as_str()));
        let target = head
            .uri
            .path_and_query()
            .map(ToString::to_string)
            .unwrap_or_default();
        (
            Self {
                target,
                headers,
                fields,
            },
            tracing,
        )
    }
}

fn is_tracing(name: &str) -> bool {
    TRACING.iter().any(|known| {
        known
            .strip_suffix('*')
            .map_or(name == *known, |prefix| name.starts_with(prefix))
    })
}
