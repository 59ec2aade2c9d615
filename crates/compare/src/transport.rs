//! The way to a model's server.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::future::BoxFuture;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::{Client, Url, redirect};
use salver_http::{JSON, root_cause, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_RESPONSE: usize = 64 << 20;

pub trait Transport: Send + Sync {
    /// A POST of JSON, or with no body a GET. `path` follows the service's own address. An error
    /// says why no response came.
    fn send<'a>(
        &'a self,
        path: &'a str,
        body: Option<Bytes>,
    ) -> BoxFuture<'a, Result<(StatusCode, Bytes), String>>;
}

pub struct Http {
    client: Client,
    base: Url,
}

impl Http {
    pub fn new(base: Url, key: Option<&str>) -> Result<Self, String> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON)]);
        if let Some(key) = key {
            let bearer = HeaderValue::try_from(format!("Bearer {}", key.trim()));
            headers.insert(AUTHORIZATION, bearer.map_err(|_| "the key fits no header")?);
        }
        let mut client = Client::builder()
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .tls_backend_preconfigured((*tls::trusting(None)?).clone());
        if matches!(base.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            client = client.no_proxy();
        }
        let client = client.build().map_err(|error| root_cause(&error))?;
        Ok(Self { client, base })
    }

    async fn call(&self, path: &str, body: Option<Bytes>) -> Result<(StatusCode, Bytes), String> {
        let mut url = self.base.clone();
        if !path.is_empty() {
            url.set_path(&[self.base.path().trim_end_matches('/'), path].concat());
        }
        let method = body.as_ref().map_or(Method::GET, |_| Method::POST);
        let request = self
            .client
            .request(method, url)
            .body(body.unwrap_or_default());
        let cause = |error: reqwest::Error| root_cause(&error.without_url());
        let (mut response, mut whole) = (request.send().await.map_err(cause)?, BytesMut::new());
        while let Some(piece) = response.chunk().await.map_err(cause)? {
            whole.extend_from_slice(&piece);
            if whole.len() > LARGEST_RESPONSE {
                return Err(format!(
                    "the response is over {} MiB",
                    LARGEST_RESPONSE >> 20
                ));
            }
        }
        Ok((response.status(), whole.freeze()))
    }
}

impl Transport for Http {
    fn send<'a>(
        &'a self,
        path: &'a str,
        body: Option<Bytes>,
    ) -> BoxFuture<'a, Result<(StatusCode, Bytes), String>> {
        Box::pin(self.call(path, body))
    }
}
