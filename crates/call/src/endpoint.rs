//! The way to a model's server.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use reqwest::{Client, Url, redirect};
use salver_api::gateway::NO_FALLBACK_HEADER;
use salver_http::{JSON, root_cause, tls};

use crate::access::{Access, Chunks};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_RESPONSE: usize = 64 << 20;

pub enum Endpoint {
    Url { client: Client, base: Url },
    Cluster(Box<Access>),
}

impl Endpoint {
    pub fn at(base: Url, key: Option<&str>) -> Result<Self, String> {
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
        Ok(Self::Url { client, base })
    }

    /// A POST of JSON, or with no body a GET. `path` follows the service's own address. An error
    /// says why no response came.
    pub async fn send(&self, path: &str, body: Option<Bytes>) -> Result<Response<Chunks>, String> {
        let method = body.as_ref().map_or(Method::GET, |_| Method::POST);
        let body = body.unwrap_or_default();
        match self {
            Self::Url { client, base } => {
                let mut url = base.clone();
                if !path.is_empty() {
                    url.set_path(&[base.path().trim_end_matches('/'), path].concat());
                }
                let cause = |error: reqwest::Error| root_cause(&error.without_url());
                let response = client
                    .request(method, url)
                    .header(NO_FALLBACK_HEADER, "true")
                    .body(body)
                    .send()
                    .await;
                let response = response.map_err(cause)?;
                let (mut head, ()) = Response::new(()).into_parts();
                (head.status, head.headers) = (response.status(), response.headers().clone());
                let chunks = response.bytes_stream().map_err(cause).boxed();
                Ok(Response::from_parts(head, chunks))
            }
            Self::Cluster(access) => {
                let request = Request::builder()
                    .method(method)
                    .uri(if path.is_empty() { "/" } else { path })
                    .header(CONTENT_TYPE, JSON)
                    .header(NO_FALLBACK_HEADER, "true")
                    .body(body);
                let response = access.send(request.map_err(|it| it.to_string())?).await;
                response.map_err(|error| error.message)
            }
        }
    }

    /// Like [`Endpoint::send`], with the whole body.
    pub async fn fetch(&self, path: &str, body: Option<Bytes>) -> Result<Response<Bytes>, String> {
        whole(self.send(path, body).await?).await
    }
}

pub(crate) async fn whole(response: Response<Chunks>) -> Result<Response<Bytes>, String> {
    let ((head, mut chunks), mut whole) = (response.into_parts(), BytesMut::new());
    while let Some(piece) = chunks.try_next().await? {
        whole.extend_from_slice(&piece);
        if whole.len() > LARGEST_RESPONSE {
            return Err(format!(
                "the response is over {} MiB",
                LARGEST_RESPONSE >> 20
            ));
        }
    }
    Ok(Response::from_parts(head, whole.freeze()))
}
