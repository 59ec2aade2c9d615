//! A store, and the means to talk to it.

use std::io::Read;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use reqwest::{Client, Response};
use url::{Origin, Url, form_urlencoded};

use super::{
    AttemptError, Backoff, ErrorResponse, Service, header_text, host, is_gzip, not_a_listing,
    threads,
};
use crate::{Error, Progress, Result, settings::Settings};

const MAX_REDIRECTS: usize = 10;
const MAX_DOCUMENT: usize = 32 << 20;

#[derive(Clone)]
pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    /// Those that are marked as sensitive do not follow a redirect to another origin.
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
}

impl Request {
    pub fn get(url: Url) -> Self {
        Self {
            method: Method::GET,
            url,
            headers: HeaderMap::new(),
            body: None,
        }
    }

    pub fn post(url: Url, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self {
            method: Method::POST,
            body: Some(body.into()),
            ..Self::get(url)
        }
        .with(header::CONTENT_TYPE, content_type)
    }

    pub fn head(url: Url) -> Self {
        Self {
            method: Method::HEAD,
            ..Self::get(url)
        }
    }

    pub fn form(url: Url, fields: &[(&str, &str)]) -> Self {
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        Self::post(url, "application/x-www-form-urlencoded", body)
    }

    pub fn with(mut self, name: HeaderName, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }
}

pub(crate) struct Remote {
    client: Client,
    home: Origin,
    pub service: Box<dyn Service>,
    pub settings: Settings,
}

impl Remote {
    /// The service's credentials go only to the scheme, host and port of `home`.
    pub fn new(
        client: Client,
        home: &Url,
        service: impl Service + 'static,
        settings: Settings,
    ) -> Self {
        Self {
            client,
            home: home.origin(),
            service: Box::new(service),
            settings,
        }
    }

    /// One try at a request, through any redirects, up to the headers of a successful response.
    pub async fn send(&self, request: &Request) -> Result<Response, AttemptError> {
        let (mut url, mut has_left) = (request.url.clone(), false);
        for _ in 0..=MAX_REDIRECTS {
            // Once away, always away: another host must not choose what we ask for with our
            // credentials.
            has_left |= url.origin() != request.url.origin();
            match self.hop(request, &url, has_left).await? {
                Hop::Arrived(response) => return Ok(response),
                Hop::Redirected(next) => url = next,
            }
        }
        Err(endless(&url))
    }

    /// Where the request's redirects end, or else lead to another origin, which is not yet asked.
    pub async fn locate(&self, request: &Request) -> Result<Url, AttemptError> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            match self.hop(request, &url, false).await? {
                Hop::Arrived(_) => return Ok(url),
                Hop::Redirected(next) if next.origin() != url.origin() => return Ok(next),
                Hop::Redirected(next) => url = next,
            }
        }
        Err(endless(&url))
    }

    async fn hop(&self, request: &Request, url: &Url, has_left: bool) -> Result<Hop, AttemptError> {
        // Ranges, sizes and checksums all refer to the stored bytes.
        let mut hop = Request {
            url: url.clone(),
            ..request.clone()
        }
        .with(header::ACCEPT_ENCODING, "identity");
        if has_left {
            let secrets = request
                .headers
                .iter()
                .filter(|(_, value)| value.is_sensitive());
            secrets.for_each(|(name, _)| drop(hop.headers.remove(name)));
        } else if url.origin() == self.home {
            self.service.authorize(&mut hop).await?;
        }
        let mut outgoing = self
            .client
            .request(hop.method, hop.url)
            .headers(hop.headers);
        if let Some(body) = hop.body {
            outgoing = outgoing.body(body);
        }
        let response = threads::run(async { outgoing.send().await })
            .await?
            .map_err(|error| AttemptError::transport(url, error))?;
        // GCS has given 308 a meaning of its own: it awaits more of an upload.
        let awaits_more = response.status() == StatusCode::PERMANENT_REDIRECT
            && request.headers.contains_key(header::CONTENT_RANGE);
        if response.status().is_success() || awaits_more {
            return Ok(Hop::Arrived(response));
        }
        match header_text(response.headers(), header::LOCATION)
            .and_then(|location| url.join(location).ok())
        {
            Some(next) if response.status().is_redirection() => Ok(Hop::Redirected(next)),
            _ => Err(self.refused(ErrorResponse::read(response).await)),
        }
    }

    /// Repeats `attempt`, with backoff, for as long as it is worth it.
    pub async fn persist<T, F>(&self, progress: &dyn Progress, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, AttemptError>>,
    {
        let mut backoff = Backoff::new(&self.settings, progress);
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(failure) => backoff.wait(failure).await?,
            }
        }
    }

    /// Gets a small document, such as a page of a listing, with retries.
    pub async fn document(&self, url: &Url, progress: &dyn Progress) -> Result<Document> {
        self.exchange(&Request::get(url.clone()), progress).await
    }

    /// The same, for any request.
    pub async fn exchange(&self, request: &Request, progress: &dyn Progress) -> Result<Document> {
        self.persist(progress, || async {
            let mut response = self.send(request).await?;
            let url = response.url().clone();
            let mut body = Vec::new();
            while let Some(chunk) = response
                .chunk()
                .await
                .map_err(|error| AttemptError::transport(&url, error))?
            {
                body.extend_from_slice(&chunk);
                if body.len() > MAX_DOCUMENT {
                    return Err(not_a_listing(&url).into());
                }
            }
            // A proxy may have asked for that in our name.
            if is_gzip(response.headers()) && !body.is_empty() {
                let packed = std::mem::take(&mut body);
                let mut plain = MultiGzDecoder::new(&packed[..]).take(MAX_DOCUMENT as u64);
                plain
                    .read_to_end(&mut body)
                    .map_err(|_| not_a_listing(&url))?;
            }
            Ok(Document {
                url,
                status: response.status(),
                headers: std::mem::take(response.headers_mut()),
                body,
            })
        })
        .await
    }

    fn refused(&self, response: ErrorResponse) -> AttemptError {
        if response.is_transient() {
            return AttemptError::Transient {
                reason: response.to_string(),
                retry_after: response.retry_after(),
            };
        }
        self.service.explain(&response).into()
    }
}

enum Hop {
    Arrived(Response),
    Redirected(Url),
}

fn endless(url: &Url) -> AttemptError {
    Error::Protocol(format!(
        "{} redirects more than {MAX_REDIRECTS} times",
        host(url)
    ))
    .into()
}

pub(crate) struct Document {
    /// Where the redirects led.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

// A parser's message could quote a secret that the server echoed, so it is left out.
impl Document {
    pub fn json<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|_| not_a_listing(&self.url))
    }

    pub fn xml<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        quick_xml::de::from_reader(self.body.as_slice()).map_err(|_| not_a_listing(&self.url))
    }
}
