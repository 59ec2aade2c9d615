//! A step's call of its `serviceUrl`.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, LOCATION};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use salver_http::{Body, basic_authorization};
use salver_inference::Protocol;
use tokio::time::timeout;
use url::{Position, Url};

use crate::headers::JSON;
use crate::origin::{Origin, Origins};

const MAX_REDIRECTS: usize = 10;

pub(crate) struct StepResponse {
    pub status: StatusCode,
    pub content_type: Option<HeaderValue>,
    pub body: Bytes,
}

impl StepResponse {
    pub fn json(status: StatusCode, body: Bytes) -> StepResponse {
        StepResponse {
            status,
            content_type: Some(JSON),
            body,
        }
    }
}

pub(crate) struct Service {
    /// It may hold a password or a token, so errors show only its origin.
    url: Url,
    path: Uri,
    host: HeaderValue,
    /// From the user and password in the URL.
    authorization: Option<HeaderValue>,
    origin: Arc<Origin>,
    timeout: Option<Duration>,
}

impl Service {
    pub fn new(
        url: &str,
        timeout: Option<Duration>,
        origins: &mut Origins,
    ) -> Result<Service, String> {
        if url.is_empty() {
            return Err("it has no serviceUrl".to_owned());
        }
        let invalid =
            |cause: &dyn ToString| format!("its serviceUrl is invalid: {}", cause.to_string());
        let url =
            salver_api::sidecar::http_url(url).map_err(|cause| invalid(&format!("it {cause}")))?;
        let origin = origins.of(&url)?;
        let path = path_of(&url).map_err(|cause| invalid(&cause))?;
        let host = url[Position::BeforeHost..Position::AfterPort].parse::<HeaderValue>();
        let host = host.map_err(|cause| invalid(&cause))?;
        Ok(Service {
            authorization: basic_authorization(url.username(), url.password()),
            url,
            path,
            host,
            origin,
            timeout,
        })
    }

    /// The protocol whose prediction path the URL has, with the model's name.
    pub fn protocol(&self) -> Option<(Protocol, &str)> {
        let path = self.url.path();
        let model = |prefix, suffix| {
            path.strip_suffix(suffix)?
                .rsplit_once(prefix)?
                .1
                .split('/')
                .next()
        };
        let v1 = model("/v1/models/", ":predict").map(|model| (Protocol::V1, model));
        v1.or_else(|| Some((Protocol::V2, model("/v2/models/", "/infer")?)))
    }

    /// Any status is a response. It fails only if there is none.
    pub async fn call(&self, headers: &HeaderMap, body: Bytes) -> Result<StepResponse, String> {
        self.within_timeout(self.exchange(None, headers, Some(body)))
            .await
    }

    /// The metadata of a V2 model.
    pub async fn metadata(&self, headers: &HeaderMap) -> Result<StepResponse, String> {
        let mut url = self.url.clone();
        url.set_path(self.url.path().strip_suffix("/infer").unwrap_or_default());
        self.within_timeout(self.exchange(Some(url), headers, None))
            .await
    }

    async fn within_timeout(
        &self,
        exchange: impl Future<Output = Result<StepResponse, String>>,
    ) -> Result<StepResponse, String> {
        let outcome = match self.timeout {
            Some(limit) => timeout(limit, exchange).await.unwrap_or_else(|_| {
                Err(format!(
                    "no response within {} seconds, which is routerTimeouts.serviceClient",
                    limit.as_secs()
                ))
            }),
            None => exchange.await,
        };
        outcome.map_err(|cause| {
            format!(
                "the call of {} failed: {cause}",
                self.url.origin().ascii_serialization()
            )
        })
    }

    /// `moved_to` stands in for the step's own URL.
    async fn exchange(
        &self,
        mut moved_to: Option<Url>,
        headers: &HeaderMap,
        mut body: Option<Bytes>,
    ) -> Result<StepResponse, String> {
        for _ in 0..=MAX_REDIRECTS {
            let path = moved_to
                .as_ref()
                .map_or(Ok(self.path.clone()), path_of)
                .map_err(|cause| cause.to_string())?;
            let (mut head, rest) = self.send(path, headers, body.clone()).await?.into_parts();
            let read = crate::read(rest)
                .await
                .map_err(|cause| format!("cannot read the response: {cause}"))?;
            let is_redirect = matches!(head.status.as_u16(), 301..=303 | 307 | 308);
            let Some(location) = head.headers.get(LOCATION).filter(|_| is_redirect) else {
                return Ok(StepResponse {
                    status: head.status,
                    content_type: head.headers.remove(CONTENT_TYPE),
                    body: read,
                });
            };
            // Another server is not to get the caller's headers and data on this one's word.
            let next = location
                .to_str()
                .ok()
                .and_then(|to| moved_to.as_ref().unwrap_or(&self.url).join(to).ok());
            let next = next.filter(|next| next.origin() == self.url.origin());
            moved_to =
                Some(next.ok_or("it redirects to another server; put that one in serviceUrl")?);
            body.take_if(|_| head.status.as_u16() <= 303);
        }
        Err(format!("it redirected more than {MAX_REDIRECTS} times"))
    }

    /// A POST, or with no body a GET.
    async fn send(
        &self,
        path: Uri,
        headers: &HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response<Body>, String> {
        let mut request = Request::new(Body::empty());
        (*request.uri_mut(), *request.headers_mut()) = (path, headers.clone());
        request.headers_mut().insert(HOST, self.host.clone());
        if let Some(own) = &self.authorization {
            request
                .headers_mut()
                .entry(AUTHORIZATION)
                .or_insert_with(|| own.clone());
        }
        if let Some(body) = body {
            if body.is_empty() {
                request
                    .headers_mut()
                    .insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
            }
            (*request.method_mut(), *request.body_mut()) = (Method::POST, Body::whole(body));
        } else {
            request.headers_mut().remove(CONTENT_TYPE);
        }
        self.origin
            .upstream()
            .await
            .send(request)
            .await
            .map_err(|failure| failure.to_string())
    }
}

fn path_of(url: &Url) -> Result<Uri, http::uri::InvalidUri> {
    url[Position::BeforePath..Position::AfterQuery].parse()
}
