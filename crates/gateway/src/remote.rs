//! A URL from the settings, which the gateway calls on its own account.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Uri, header};
use salver_http::{Body, JSON, Upstream, tls};
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_RESPONSE: usize = 1 << 20;

pub(crate) struct Remote {
    upstream: Upstream,
    url: Uri,
}

impl Remote {
    /// `authorities` are in PEM. With none, the system's are trusted.
    pub fn new(url: &str, authorities: Option<&str>) -> Result<Self, String> {
        let url: Uri = url.parse().map_err(|_| "it is no URL")?;
        let at = |port| {
            Upstream::new(
                url.host().unwrap_or_default(),
                url.port_u16().unwrap_or(port),
            )
        };
        let upstream = match url.scheme_str() {
            Some("http") => at(80),
            Some("https") => at(443).with_tls(tls::trusting(authorities.map(str::as_bytes))?),
            _ => return Err("it is no URL of HTTP".to_owned()),
        };
        Ok(Self { upstream, url })
    }

    /// The body of a successful response.
    pub async fn call(&self, method: Method, json: String) -> Result<Bytes, String> {
        let mut request = Request::new(Body::whole(json));
        (*request.method_mut(), *request.uri_mut()) = (method, self.url.clone());
        request.headers_mut().insert(header::CONTENT_TYPE, JSON);
        let exchange = async {
            let response = self.upstream.send(request).await;
            let (head, body) = response.map_err(|error| error.to_string())?.into_parts();
            let body = body.read(LARGEST_RESPONSE).await;
            match head.status.is_success() {
                true => body.map_err(|error| error.to_string()),
                false => Err(format!("it responded with {}", head.status)),
            }
        };
        let late = |_| Err(format!("it did not respond within {TIMEOUT:?}"));
        timeout(TIMEOUT, exchange).await.unwrap_or_else(late)
    }
}
