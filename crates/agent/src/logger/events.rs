//! The sink that posts each record as a CloudEvent, in the binary mode of the HTTP binding.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, header};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::Url;
use salver_proxy::wire::{Body, Upstream, basic_authorization, tls};
use tokio::time::{sleep, timeout};

use super::record::{self, Record};

use crate::options::LoggerOptions;

const CA_FOLDER: &str = "/etc/tls/logger";
const TIMEOUT: Duration = Duration::from_secs(30);
/// Before the second try, and the third.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];

pub(super) struct Events {
    origin: Origin,
    /// With the certificate authority that it was made for.
    sink: Mutex<(Arc<Upstream>, Option<Vec<u8>>)>,
    path: Uri,
    /// Those that every event has.
    headers: HeaderMap,
}

struct Origin {
    host: String,
    port: u16,
    is_https: bool,
    ca_file: PathBuf,
    skip_verify: bool,
}

struct Fault {
    cause: String,
    may_pass: bool,
}

impl Events {
    pub fn new(options: &LoggerOptions) -> Result<Self, String> {
        let url = Url::parse(&options.url).map_err(|error| format!("--log-url is not a URL: {error}"))?;
        let origin = Origin {
            host: url.host_str().unwrap_or_default().to_owned(),
            port: url.port_or_known_default().unwrap_or(80),
            is_https: url.scheme() == "https",
            ca_file: Path::new(CA_FOLDER).join(&options.ca_file),
            skip_verify: options.skip_verify,
        };
        let path = url.query().map_or(url.path().to_owned(), |query| format!("{}?{query}", url.path()));
        let host = url.port().map_or(origin.host.clone(), |port| format!("{}:{port}", origin.host));

        let mut headers = HeaderMap::with_capacity(20);
        for (name, value) in [
            ("host", &*host),
            ("user-agent", concat!("salver/", env!("CARGO_PKG_VERSION"))),
            ("ce-specversion", "1.0"),
            ("ce-source", &options.source),
            ("ce-inferenceservicename", &options.service),
            ("ce-namespace", &options.namespace),
            ("ce-component", &options.component),
            ("ce-endpoint", &options.endpoint),
        ] {
            let value = value.try_into().map_err(|_| format!("{value:?} cannot be sent in the header {name}"))?;
            headers.insert(name, value);
        }
        if !options.annotations.is_empty() {
            headers.insert("ce-annotations", record::ascii_json(&options.annotations));
        }
        headers.extend(basic_authorization(url.username(), url.password()).map(|own| (header::AUTHORIZATION, own)));
        let authority = origin.authority();
        Ok(Self {
            sink: Mutex::new((origin.upstream(authority.as_deref())?, authority)),
            path: path.parse().map_err(|_| "--log-url has a path that cannot be sent")?,
            origin,
            headers,
        })
    }

    pub async fn send(&self, record: &Record) -> Result<(), String> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let fault = match timeout(TIMEOUT, self.attempt(record)).await {
                Ok(Ok(())) => return Ok(()),
                Ok(Err(fault)) => fault,
                Err(_) => Fault { cause: format!("no answer within {TIMEOUT:?}"), may_pass: false },
            };
            match pauses.next().filter(|_| fault.may_pass) {
                Some(pause) => sleep(pause).await,
                None => return Err(format!("{}:{}: {}", self.origin.host, self.origin.port, fault.cause)),
            }
        }
    }

    async fn attempt(&self, record: &Record) -> Result<(), Fault> {
        let sink = self.sink.lock().0.clone();
        let response = sink.send(self.request(record)).await.map_err(|failure| {
            self.follow_authority();
            Fault { cause: failure.to_string(), may_pass: true }
        })?;
        let status = response.status();
        // Only a connection that has been read to the end is used again.
        let _ = response.into_body().read(64 << 10).await;
        match status.as_u16() {
            200..300 => Ok(()),
            code => Err(Fault { cause: format!("it answered {status}"), may_pass: matches!(code, 429 | 502..=504) }),
        }
    }

    fn request(&self, Record { kind, call, time, body, .. }: &Record) -> Request<Body> {
        let stamp = |time: &Timestamp| record::header(&time.to_string());
        let mut headers = self.headers.clone();
        headers.insert(const { HeaderName::from_static("ce-id") }, call.id.clone());
        headers.insert(const { HeaderName::from_static("ce-type") }, HeaderValue::from_static(kind.event_type()));
        headers.insert(const { HeaderName::from_static("ce-time") }, stamp(time));
        headers.insert(const { HeaderName::from_static("ce-recordedtime") }, stamp(&Timestamp::now()));
        headers.insert(const { HeaderName::from_static("ce-metadata") }, call.metadata.clone());
        headers.insert(header::CONTENT_LENGTH, body.len().into());
        if let Some(content_type) = &call.content_type {
            headers.insert(header::CONTENT_TYPE, content_type.clone());
        }
        let mut request = Request::new(Body::whole(body.clone()));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (Method::POST, self.path.clone(), headers);
        request
    }

    /// The file is a ConfigMap's, which may be created or renewed while the pod runs.
    fn follow_authority(&self) {
        let (authority, mut sink) = (self.origin.authority(), self.sink.lock());
        if authority != sink.1
            && let Ok(upstream) = self.origin.upstream(authority.as_deref())
        {
            *sink = (upstream, authority);
        }
    }
}

impl Origin {
    fn authority(&self) -> Option<Vec<u8>> {
        self.is_https.then(|| std::fs::read(&self.ca_file).ok())?
    }

    fn upstream(&self, authority: Option<&[u8]>) -> Result<Arc<Upstream>, String> {
        let plain = Upstream::new(&self.host, self.port);
        Ok(Arc::new(match (self.is_https, self.skip_verify) {
            (false, _) => plain,
            (true, true) => plain.with_tls(tls::trusting_anyone()?),
            (true, false) => plain
                .with_tls(tls::trusting(authority).map_err(|cause| format!("{}: {cause}", self.ca_file.display()))?),
        }))
    }
}
