//! Whether the model server is ready, by the Kubernetes probes that the sidecar was given.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, Version, header};
use hyper::body::Body as _;
use salver_http::{Body, Upstream};
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::timeout;

use salver_http::tls;

const LOOPBACK: &str = "127.0.0.1";
/// A gRPC message that holds a HealthCheckResponse of SERVING.
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 1];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    http_get: Option<ServerProbe>,
    tcp_socket: Option<ServerProbe>,
    grpc: Option<ServerProbe>,
    timeout_seconds: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServerProbe {
    host: String,
    port: Value,
    scheme: String,
    path: String,
    http_headers: Vec<Header>,
    service: Option<String>,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    value: String,
}

enum Check {
    Connect(String, u16),
    Get(Upstream, Uri, HeaderMap),
    Grpc(Upstream, String),
}

pub(crate) struct Readiness(Vec<(Check, Duration)>);

impl Readiness {
    /// Knative gives a list when several containers have probes.
    pub fn new(json: Option<&str>, component_port: u16) -> Result<Self, String> {
        let json = json.unwrap_or("{}").trim();
        let probes = match json.starts_with('[') {
            true => serde_json::from_str(json),
            false => serde_json::from_str(json).map(|probe| vec![probe]),
        };
        // The parser's message could quote a header.
        let probes: Vec<Probe> =
            probes.map_err(|_| "SERVING_READINESS_PROBE is not a Kubernetes probe in JSON")?;
        let checks = probes.into_iter().map(|probe| {
            let patience = Duration::from_secs(probe.timeout_seconds.max(1).into());
            Ok((
                Check::of(probe, component_port)
                    .map_err(|cause| format!("SERVING_READINESS_PROBE: {cause}"))?,
                patience,
            ))
        });
        checks.collect::<Result<_, _>>().map(Self)
    }

    /// Whether a request is one of these probes, as Knative's queue-proxy sends them through the
    /// sidecar. A caller can forge that, but then carries no input and reaches no model.
    pub fn is_probe(&self, request: &Request<Body>) -> bool {
        let agent = request.headers().get(header::USER_AGENT);
        let is_probed = |(check, _): &(Check, _)| matches!(check, Check::Get(_, path, _) if path.path_and_query() == request.uri().path_and_query());
        agent.is_some_and(|agent| agent.as_bytes().starts_with(b"kube-probe/"))
            && request.method() == Method::GET
            && request.body().is_end_stream()
            && self.0.iter().any(is_probed)
    }

    pub async fn check(&self) -> Result<(), String> {
        for (check, patience) in &self.0 {
            timeout(*patience, check.run())
                .await
                .map_err(|_| format!("no response within {patience:?}"))??;
        }
        Ok(())
    }
}

impl Check {
    fn of(probe: Probe, component_port: u16) -> Result<Self, String> {
        let target = probe
            .http_get
            .as_ref()
            .or(probe.tcp_socket.as_ref())
            .or(probe.grpc.as_ref());
        let port = target.and_then(|target| u16::try_from(target.port.as_u64()?).ok());
        // Only the kubelet knows a port's name or can run a command, and it probes the server's
        // container too.
        let (Some(target), Some(port)) = (target, port) else {
            return Ok(Self::Connect(LOOPBACK.to_owned(), component_port));
        };
        let host = if target.host.is_empty() {
            LOOPBACK
        } else {
            &target.host
        };
        if probe.http_get.is_none() {
            return Ok(match probe.tcp_socket {
                Some(_) => Self::Connect(host.to_owned(), port),
                None => Self::Grpc(
                    Upstream::new(host, port),
                    target.service.clone().unwrap_or_default(),
                ),
            });
        }
        let mut server = Upstream::new(host, port);
        if target.scheme.eq_ignore_ascii_case("https") {
            // Nor does the kubelet check a probe's certificate.
            server = server.with_tls(tls::trusting_anyone());
        }
        let path = format!("/{}", target.path.trim_start_matches('/')).replace(' ', "%20");
        let mut headers = HeaderMap::new();
        for Header { name, value } in &target.http_headers {
            let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
            else {
                return Err(format!("the header {name:?} cannot be sent"));
            };
            headers.append(name, value);
        }
        headers
            .entry(header::USER_AGENT)
            .or_insert(HeaderValue::from_static("kube-probe/salver"));
        Ok(Self::Get(
            server,
            path.parse().map_err(|_| "its path is not valid in a URL")?,
            headers,
        ))
    }

    async fn run(&self) -> Result<(), String> {
        match self {
            Self::Connect(host, port) => {
                let connection = TcpStream::connect((host.as_str(), *port)).await;
                connection
                    .map(drop)
                    .map_err(|error| format!("port {port}: {error}"))
            }
            Self::Get(server, path, headers) => {
                let mut request = Request::new(Body::empty());
                (*request.uri_mut(), *request.headers_mut()) = (path.clone(), headers.clone());
                let status = server
                    .send(request)
                    .await
                    .map_err(|failure| failure.to_string())?
                    .status();
                if (200..400).contains(&status.as_u16()) {
                    Ok(())
                } else {
                    Err(format!("its probe got {status}"))
                }
            }
            Self::Grpc(server, service) => {
                let request =
                    Request::post("/grpc.health.v1.Health/Check").version(Version::HTTP_2);
                let request = request
                    .header(header::CONTENT_TYPE, "application/grpc")
                    .header(header::TE, "trailers");
                let request = request
                    .body(Body::whole(health_request(service)))
                    .map_err(|error| error.to_string())?;
                let response = server
                    .send(request)
                    .await
                    .map_err(|failure| failure.to_string())?;
                let message = response
                    .into_body()
                    .read(1024)
                    .await
                    .map_err(|error| error.to_string())?;
                if message == SERVING {
                    Ok(())
                } else {
                    Err("its gRPC health check does not say SERVING".to_owned())
                }
            }
        }
    }
}

/// A gRPC message that holds a HealthCheckRequest, whose one field is the service's name.
fn health_request(service: &str) -> Vec<u8> {
    let (mut field, mut length) = (vec![0x0a], service.len());
    while length >= 0x80 {
        field.push(length as u8 | 0x80);
        length >>= 7;
    }
    field.push(length as u8);
    field.extend(service.as_bytes());
    [&[0][..], &(field.len() as u32).to_be_bytes(), &field].concat()
}
