//! The HTTP client: whom it trusts, and through which proxy it goes.

use std::{fs, path::Path, sync::LazyLock};

use reqwest::{Client, ClientBuilder, Identity, NoProxy, Proxy, redirect};
use rustls::{
    ClientConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use salver_api::env as vars;
use salver_tls::Verifier;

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

/// For a service that is on the local network, and whose responses are too secret for a proxy.
pub(crate) fn direct(env: &Env, settings: &Settings) -> Result<Client> {
    build(
        &env.clone().with(vars::NO_PROXY_LOWER, "*,0.0.0.0/0,::/0"),
        settings,
        Trust::Default,
    )
}

/// A client that shows a certificate of its own: `identity` is that and its key, in PEM.
pub(crate) fn build_as(
    env: &Env,
    settings: &Settings,
    trust: Trust,
    identity: Option<&[u8]>,
) -> Result<Client> {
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
        Trust::Also(variable) => {
            builder.tls_backend_preconfigured(tls(roots(env, Some(variable))?, identity)?)
        }
        Trust::AlsoPem(pem) => {
            let mut roots = roots(env, None)?;
            add_pem(&mut roots, pem)
                .map_err(|reason| Error::setting("the certificate authority", reason))?;
            builder.tls_backend_preconfigured(tls(roots, identity)?)
        }
        Trust::Anyone => {
            let identity = identity
                .map(Identity::from_pem)
                .transpose()
                .map_err(|_| unusable_identity())?;
            identity.into_iter().fold(
                builder.tls_danger_accept_invalid_certs(true),
                ClientBuilder::identity,
            )
        }
    };
    with_proxies(builder, env)?
        .build()
        .map_err(|error| Error::setting("the HTTP configuration", error))
}

/// Read once, since that takes longer than fetching a small model.
static SYSTEM_ROOTS: LazyLock<Roots> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

type Roots = Vec<CertificateDer<'static>>;

/// An image with no roots at all is fine until a server has to be verified.
fn roots(env: &Env, extra: Option<&str>) -> Result<Roots> {
    let mut roots = if env.get(vars::SSL_CERT_FILE).is_none() {
        SYSTEM_ROOTS.clone()
    } else {
        Roots::new()
    };
    for variable in [vars::SSL_CERT_FILE, vars::REQUESTS_CA_BUNDLE]
        .into_iter()
        .chain(extra)
    {
        if let Some(path) = env.path(variable) {
            add_bundle(&mut roots, &path, variable)?;
        }
    }
    if env.get(vars::CA_BUNDLE_CONFIGMAP_NAME).is_some() {
        let folder = env
            .get(vars::CA_BUNDLE_VOLUME_MOUNT_POINT)
            .unwrap_or("/etc/ssl/custom-certs");
        let bundle = Path::new(folder).join("cabundle.crt");
        // The ConfigMap may use another key, which AWS_CA_BUNDLE then names.
        if bundle.exists() {
            add_bundle(&mut roots, &bundle, "the CA bundle ConfigMap")?;
        }
    }
    Ok(roots)
}

fn tls(roots: Roots, identity: Option<&[u8]>) -> Result<ClientConfig> {
    let builder = Verifier::new(roots).into_builder();
    let Some(pem) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let chain = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .map_err(|_| unusable_identity())?;
    let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| unusable_identity())?;
    builder
        .with_client_auth_cert(chain, key)
        .map_err(|_| unusable_identity())
}

fn unusable_identity() -> Error {
    Error::setting(
        "the client certificate",
        "it is not a PEM certificate with its unencrypted key",
    )
}

fn add_bundle(roots: &mut Roots, path: &Path, origin: &str) -> Result<()> {
    let shown = path.display();
    let pem = fs::read(path)
        .map_err(|error| Error::setting(origin, format!("cannot read {shown}: {error}")))?;
    add_pem(roots, &pem).map_err(|reason| Error::setting(origin, format!("{shown}: {reason}")))
}

fn add_pem(roots: &mut Roots, pem: &[u8]) -> Result<(), &'static str> {
    salver_tls::certificates(pem).map(|certificates| roots.extend(certificates))
}

fn with_proxies(builder: ClientBuilder, env: &Env) -> Result<ClientBuilder> {
    let bypass = env
        .first(&[vars::NO_PROXY_LOWER, vars::NO_PROXY])
        .and_then(NoProxy::from_string);
    let proxies = [
        (
            vars::HTTP_PROXY,
            env.first(&[vars::HTTP_PROXY_LOWER, vars::HTTP_PROXY])
                .map(Proxy::http),
        ),
        (
            vars::HTTPS_PROXY,
            env.first(&[vars::HTTPS_PROXY_LOWER, vars::HTTPS_PROXY])
                .map(Proxy::https),
        ),
        (
            vars::ALL_PROXY,
            env.first(&[vars::ALL_PROXY_LOWER, vars::ALL_PROXY])
                .map(Proxy::all),
        ),
    ];
    proxies
        .into_iter()
        .try_fold(builder.no_proxy(), |builder, (name, proxy)| match proxy {
            Some(Ok(proxy)) => Ok(builder.proxy(proxy.no_proxy(bypass.clone()))),
            Some(Err(_)) => Err(Error::setting(name, "it is not a URL")),
            None => Ok(builder),
        })
}
