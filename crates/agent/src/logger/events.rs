//! The sink that posts each record as a CloudEvent, in the binary mode of the HTTP binding.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::Url;
use salver_http::{Body, Upstream, basic_authorization, tls};
use tokio::time::timeout;

use super::record::{self, Call, Kind, Record};
use super::retry::{ErrorKind, SinkError};
use crate::options::LoggerOptions;

const CA_FOLDER: &str = "/etc/tls/logger";
const TIMEOUT: Duration = Duration::from_secs(30);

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

impl Events {
    pub fn new(url: &Url, options: &LoggerOptions) -> Result<Self, String> {
        let origin = Origin {
            host: url.host_str().unwrap_or_default().to_owned(),
            port: url.port_or_known_default().unwrap_or(80),
            is_https: url.scheme() == "https",
            ca_file: Path::new(CA_FOLDER).join(&options.ca_file),
            skip_verify: options.skip_verify,
        };
        let path = url.query().map_or(url.path().to_owned(), |query| {
            format!("{}?{query}", url.path())
        });
        let host = url.port().map_or(origin.host.clone(), |port| {
            format!("{}:{port}", origin.host)
        });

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
            let value = value
                .try_into()
                .map_err(|_| format!("{value:?} cannot be sent in the header {name}"))?;
            headers.insert(name, value);
        }
        if !options.annotations.is_empty() {
            headers.insert("ce-annotations", record::ascii_json(&options.annotations));
        }
        headers.extend(
            basic_authorization(url.username(), url.password())
                .map(|own| (header::AUTHORIZATION, own)),
        );
        let authority = origin.authority();
        Ok(Self {
            sink: Mutex::new((origin.upstream(authority.as_deref())?, authority)),
            path: path
                .parse()
                .map_err(|_| "--log-url has a path that cannot be sent")?,
            origin,
            headers,
        })
    }

    /// One try.
    pub async fn send(&self, record: &Record) -> Result<(), SinkError> {
        let outcome = timeout(TIMEOUT, self.exchange(record)).await;
        let (cause, kind) =
            match outcome.unwrap_or_else(|_| Err(format!("no response within {TIMEOUT:?}"))) {
                Ok(status) if status.is_success() => return Ok(()),
                Ok(status) => (
                    format!("it responded with {status}"),
                    ErrorKind::of_status(status),
                ),
                Err(cause) => (cause, ErrorKind::Unavailable),
            };
        Err(SinkError {
            cause: format!("{}:{}: {cause}", self.origin.host, self.origin.port),
            kind,
        })
    }

    async fn exchange(&self, record: &Record) -> Result<StatusCode, String> {
        let sink = self.sink.lock().0.clone();
        let response = sink.send(self.request(record)).await.map_err(|failure| {
            self.follow_authority();
            failure.to_string()
        })?;
        let status = response.status();
        // Only a connection that has been read to the end is used again.
        let _ = response.into_body().read(64 << 10).await;
        Ok(status)
    }

    /// Consumers drop an event whose source and ID they have seen. A response keeps its request's
    /// ID, by which they pair the two, and callers may repeat an ID. So it is the source that
    /// differs, by a fragment.
    fn source(&self, kind: Kind, call: &Call) -> Option<HeaderValue> {
        let suffix = call.suffix.map(|suffix| format!("-{suffix:012x}"));
        if matches!((kind, &suffix), (Kind::Request, None)) {
            return None;
        }
        let source = record::text(&self.headers["ce-source"]);
        let mark = if source.contains('#') { '-' } else { '#' };
        Some(record::header(&format!(
            "{source}{mark}{}{}",
            kind.name(),
            suffix.unwrap_or_default()
        )))
    }

    fn request(
        &self,
        Record {
            kind,
            call,
            time,
            body,
            ..
        }: &Record,
    ) -> Request<Body> {
        let stamp = |time: &Timestamp| record::header(&time.to_string());
        let mut headers = self.headers.clone();
        headers.insert(const { HeaderName::from_static("ce-id") }, call.id.clone());
        headers.insert(
            const { HeaderName::from_static("ce-type") },
            HeaderValue::from_static(kind.event_type()),
        );
        headers.insert(const { HeaderName::from_static("ce-time") }, stamp(time));
        headers.insert(
            const { HeaderName::from_static("ce-recordedtime") },
            stamp(&Timestamp::now()),
        );
        headers.insert(
            const { HeaderName::from_static("ce-metadata") },
            call.metadata.clone(),
        );
        if let Some(source) = self.source(*kind, call) {
            headers.insert(const { HeaderName::from_static("ce-source") }, source);
        }
        headers.insert(header::CONTENT_LENGTH, body.len().into());
        if let Some(content_type) = &call.content_type {
            headers.insert(header::CONTENT_TYPE, content_type.clone());
        }
        let mut request = Request::new(Body::whole(body.clone()));
        (
            *request.method_mut(),
            *request.uri_mut(),
            *request.headers_mut(),
        ) = (Method::POST, self.path.clone(), headers);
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
            (true, true) => plain.with_tls(tls::trusting_anyone()),
            (true, false) => plain.with_tls(
                tls::trusting(authority)
                    .map_err(|cause| format!("{}: {cause}", self.ca_file.display()))?,
            ),
        }))
    }
}
