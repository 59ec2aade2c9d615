//! The HTTP client: whom it trusts, and through which proxy it goes.

use std::{
    fs,
    path::Path,
    sync::{Arc, LazyLock},
};

use reqwest::{Client, ClientBuilder, Identity, NoProxy, Proxy, redirect};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::{Env, Error, Result, settings::Settings};

/// How to judge a server's certificate.
#[derive(Clone, Copy)]
pub(crate) enum Trust<'a> {
    /// The system's authorities, and those of the cluster's CA bundle.
    Default,
    /// Those, and the ones in the file that this variable names, if it is set.
    Also(&'static str),
    /// Those, and these.
    AlsoPem(&'a [u8]),
    Anyone,
}

pub(crate) fn build(env: &Env, settings: &Settings, trust: Trust) -> Result<Client> {
    build_as(env, settings, trust, None)
}

/// For a service that is next door, and whose answers are too secret for a proxy.
pub(crate) fn direct(env: &Env, settings: &Settings) -> Result<Client> {
    build(&env.clone().with("no_proxy", "*,0.0.0.0/0,::/0"), settings, Trust::Default)
}

/// A client that shows a certificate of its own: `identity` is that and its key, in PEM.
pub(crate) fn build_as(env: &Env, settings: &Settings, trust: Trust, identity: Option<&[u8]>) -> Result<Client> {
    let builder = Client::builder()
        .user_agent(concat!("salver/", env!("CARGO_PKG_VERSION")))
        // reqwest would pass custom headers, and so tokens, on to any host.
        .redirect(redirect::Policy::none())
        // HTTP/2 would squeeze all parts into one connection, and stores limit the speed of each.
        .http1_only()
        .connect_timeout(settings.connect_timeout)
        .read_timeout(settings.stall_timeout);
    let builder = match trust {
        Trust::Default => builder.tls_backend_preconfigured(tls(roots(env, None)?, identity)?),
        Trust::Also(variable) => builder.tls_backend_preconfigured(tls(roots(env, Some(variable))?, identity)?),
        Trust::AlsoPem(pem) => {
            let mut roots = roots(env, None)?;
            add_pem(&mut roots, pem).map_err(|reason| Error::setting("the certificate authority", reason))?;
            builder.tls_backend_preconfigured(tls(roots, identity)?)
        }
        Trust::Anyone => {
            let identity = identity.map(Identity::from_pem).transpose().map_err(|_| unusable_identity())?;
            identity.into_iter().fold(builder.tls_danger_accept_invalid_certs(true), ClientBuilder::identity)
        }
    };
    with_proxies(builder, env)?.build().map_err(|error| Error::setting("the HTTP configuration", error))
}

/// Read once, since that takes longer than fetching a small model.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// An image with no roots at all is fine until a server has to be verified.
fn roots(env: &Env, extra: Option<&str>) -> Result<RootCertStore> {
    let mut roots = if env.get("SSL_CERT_FILE").is_none() { SYSTEM_ROOTS.clone() } else { RootCertStore::empty() };
    for variable in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"].into_iter().chain(extra) {
        if let Some(path) = env.get(variable) {
            add_bundle(&mut roots, Path::new(path), variable)?;
        }
    }
    if env.get("CA_BUNDLE_CONFIGMAP_NAME").is_some() {
        let folder = env.get("CA_BUNDLE_VOLUME_MOUNT_POINT").unwrap_or("/etc/ssl/custom-certs");
        let bundle = Path::new(folder).join("cabundle.crt");
        // The ConfigMap may use another key, which AWS_CA_BUNDLE then names.
        if bundle.exists() {
            add_bundle(&mut roots, &bundle, "the CA bundle ConfigMap")?;
        }
    }
    Ok(roots)
}

fn tls(roots: RootCertStore, identity: Option<&[u8]>) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::setting("the TLS configuration", error))?;
    let builder = builder.with_root_certificates(roots);
    let Some(pem) = identity else { return Ok(builder.with_no_client_auth()) };
    let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(|_| unusable_identity())?;
    let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| unusable_identity())?;
    builder.with_client_auth_cert(chain, key).map_err(|_| unusable_identity())
}

fn unusable_identity() -> Error {
    Error::setting("the client certificate", "it is not a PEM certificate with its unencrypted key")
}

fn add_bundle(roots: &mut RootCertStore, path: &Path, origin: &str) -> Result<()> {
    let shown = path.display();
    let pem = fs::read(path).map_err(|error| Error::setting(origin, format!("cannot read {shown}: {error}")))?;
    add_pem(roots, &pem).map_err(|reason| Error::setting(origin, format!("{shown}: {reason}")))
}

fn add_pem(roots: &mut RootCertStore, pem: &[u8]) -> Result<(), &'static str> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    match roots.add_parsable_certificates(certificates.map_err(|_| "it is not valid PEM")?) {
        (0, _) => Err("it holds no PEM certificate"),
        _ => Ok(()),
    }
}

fn with_proxies(builder: ClientBuilder, env: &Env) -> Result<ClientBuilder> {
    let bypass = env.first(&["no_proxy", "NO_PROXY"]).and_then(NoProxy::from_string);
    let proxies = [
        ("HTTP_PROXY", env.first(&["http_proxy", "HTTP_PROXY"]).map(Proxy::http)),
        ("HTTPS_PROXY", env.first(&["https_proxy", "HTTPS_PROXY"]).map(Proxy::https)),
        ("ALL_PROXY", env.first(&["all_proxy", "ALL_PROXY"]).map(Proxy::all)),
    ];
    proxies.into_iter().try_fold(builder.no_proxy(), |builder, (name, proxy)| match proxy {
        Some(Ok(proxy)) => Ok(builder.proxy(proxy.no_proxy(bypass.clone()))),
        Some(Err(_)) => Err(Error::setting(name, "it is not a URL")),
        None => Ok(builder),
    })
}
