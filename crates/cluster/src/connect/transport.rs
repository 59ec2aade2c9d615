//! The client of the API server. It is kube's own stack, but for the connection, which kube gives
//! no way to verify as kubectl does.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::retry::RetryPolicy;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use rustls::pki_types::{CertificateDer, ServerName};
use salver_tls::Verifier;
use tower::filter::AsyncFilterLayer;
use tower::retry::{Policy, RetryLayer};
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};

use super::oidc::Oidc;
use super::proxy;

/// An HTTP/2 connection that has been quiet for this long is pinged.
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// If the ping then gets no response for this long, the connection fails.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// Short, so that a watch does not go on waiting for a server that has come back meanwhile.
const WATCH_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How much of a response the server may send ahead of its reader.
const WATCH_WINDOW: u32 = 512 * 1024;

/// Marks a request of a watch. It gets a new connection, over HTTP/2 if the server offers it, whose
/// pings reveal silence.
///
/// Watches do not share a connection, since the server limits its streams and hyper would queue the
/// rest behind watches that last for minutes. Nor can a new connection have died unnoticed in a
/// pool. All other requests reuse HTTP/1.1 connections.
#[derive(Clone)]
pub(crate) struct OwnConnection;

/// Marks a request whose 429, 503 or 504 is a model's, and for its caller to see.
#[derive(Clone)]
pub(crate) struct SendOnce;

#[derive(Clone)]
struct Retries(RetryPolicy);

impl<B> Policy<Request<Body>, Response<B>, BoxError> for Retries {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        request: &mut Request<Body>,
        result: &mut Result<Response<B>, BoxError>,
    ) -> Option<Self::Future> {
        self.0.retry(request, result)
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        match request.extensions().get::<SendOnce>() {
            Some(_) => None,
            None => Policy::<_, Response<B>, _>::clone_request(&mut self.0, request),
        }
    }
}

pub fn client(
    config: &Config,
    proxy: Option<Intercept>,
    oidc: Option<Oidc>,
) -> Result<Client, BoxError> {
    let mut tls = config.rustls_client_config()?;
    let mut anchors = Vec::from_iter(
        config
            .root_cert
            .iter()
            .flatten()
            .cloned()
            .map(CertificateDer::from),
    );
    if config.root_cert.is_none() {
        anchors = rustls_native_certs::load_native_certs().certs;
    }
    // With no CA named, kube asks the system, which on macOS knows more than a list of anchors.
    if !config.accept_invalid_certs && (config.root_cert.is_some() || cfg!(target_os = "linux")) {
        tls.dangerous()
            .set_certificate_verifier(Arc::new(Verifier::new(anchors.clone())));
    }
    if proxy
        .as_ref()
        .is_some_and(|proxy| proxy.uri().scheme_str() == Some("https"))
    {
        anchors.extend(rustls_native_certs::load_native_certs().certs);
    }
    let proxy_tls = Verifier::new(anchors).into_builder().with_no_client_auth();
    let dial =
        service_fn(move |server: Uri| proxy::connect(server, proxy.clone(), proxy_tls.clone()));

    let server_name = config
        .tls_server_name
        .clone()
        .map(ServerName::try_from)
        .transpose()?;
    let ca_file = config
        .root_cert_file
        .clone()
        .filter(|_| !config.accept_invalid_certs);
    let connect = move |server: Uri, offers_http2: bool| {
        let mut tls = tls.clone();
        // In a pod, the kubelet renews this file when the cluster's CA is rotated.
        if let Some(anchors) = ca_file
            .as_ref()
            .and_then(|file| salver_tls::certificates(&std::fs::read(file).ok()?).ok())
        {
            tls.dangerous()
                .set_certificate_verifier(Arc::new(Verifier::new(anchors)));
        }
        let mut https = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http();
        if let Some(name) = &server_name {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        let https = https.enable_http1();
        let connector = if offers_http2 {
            https.enable_http2().wrap_connector(dial.clone())
        } else {
            https.wrap_connector(dial.clone())
        };
        connector.oneshot(server)
    };
    let connector = |offers_http2, connect_timeout| {
        let connect = connect.clone();
        let mut connector =
            TimeoutConnector::new(service_fn(move |server| connect(server, offers_http2)));
        connector.set_connect_timeout(connect_timeout);
        connector.set_write_timeout(config.write_timeout);
        connector
    };
    let pooled = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(connector(false, config.connect_timeout));
    let unpooled = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_max_idle_per_host(0)
        .timer(TokioTimer::new())
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .http2_initial_stream_window_size(WATCH_WINDOW)
        .build(connector(true, Some(WATCH_CONNECT_TIMEOUT)));
    let http = service_fn(move |request: Request<Body>| {
        match request.extensions().get::<OwnConnection>() {
            Some(_) => unpooled.request(request),
            None => pooled.request(request),
        }
    });

    let oidc = oidc
        .map(Arc::new)
        .map(|oidc| move |request| oidc.clone().authorize(request));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(
            config
                .default_retry
                .then(|| RetryLayer::new(Retries(RetryPolicy::server_retry()))),
        )
        .option_layer(config.auth_layer()?)
        .option_layer(oidc.map(AsyncFilterLayer::new))
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}
