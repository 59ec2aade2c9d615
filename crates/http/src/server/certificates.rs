//! The certificates that a server presents. They can change while it runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::client::verify_server_name;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

const RELOAD_PERIOD: Duration = Duration::from_secs(1);

/// Two PEM files, which may be the same one.
#[derive(Clone, Debug)]
pub struct CertificateFiles {
    /// The server's own certificate, and then any intermediates.
    pub chain: PathBuf,
    pub key: PathBuf,
}

/// It never holds any of a file's content.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct CertificateError {
    path: PathBuf,
    cause: String,
}

/// A client gets the first that has the name which it asks for, and else the first of all.
#[derive(Debug)]
pub struct Certificates(Vec<RwLock<Option<Arc<CertifiedKey>>>>);

impl Certificates {
    /// With room for `count`, which [`Certificates::set`] fills.
    pub fn new(count: usize) -> Arc<Self> {
        Arc::new(Self((0..count).map(|_| RwLock::default()).collect()))
    }

    pub fn load(all: &[CertificateFiles]) -> Result<Arc<Self>, CertificateError> {
        let certificates = Self::new(all.len());
        let first_error = certificates.reload(all).into_iter().next();
        first_error.map_or(Ok(certificates), Err)
    }

    /// Takes a chain and its key in PEM, for new connections. `names` are what errors call them.
    pub fn set(
        &self,
        index: usize,
        [chain, key]: [&[u8]; 2],
        names: &CertificateFiles,
    ) -> Result<(), CertificateError> {
        let chain = salver_tls::certificates(chain).map_err(|cause| failed(&names.chain, cause))?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| failed(&names.key, "it holds no unencrypted PEM private key"))?;
        let certified = CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider());
        let certified = certified.map_err(|cause| match cause {
            rustls::Error::InconsistentKeys(_) => {
                let chain = names.chain.display();
                failed(
                    &names.key,
                    format!("it is not the key of the first certificate in {chain}"),
                )
            }
            rustls::Error::InvalidCertificate(_) => failed(&names.chain, cause),
            _ => failed(&names.key, cause),
        })?;
        *self.0[index].write() = Some(Arc::new(certified));
        Ok(())
    }

    /// Takes up renewed files, for new connections. While a pair is unusable, the last good one
    /// stays, and `report` is told once.
    pub async fn follow(
        self: Arc<Self>,
        all: Vec<CertificateFiles>,
        report: impl Fn(&CertificateError),
    ) {
        let (mut earlier, mut reported) = (Vec::new(), Vec::new());
        loop {
            sleep(RELOAD_PERIOD).await;
            let (this, all) = (Arc::clone(&self), all.clone());
            let errors = tokio::task::spawn_blocking(move || this.reload(&all)).await;
            let errors = errors.unwrap_or_default();
            // An error that is seen only once is a renewal that has written one file of the two.
            let lasting = errors.iter().filter(|error| earlier.contains(*error));
            let lasting = Vec::from_iter(lasting.cloned());
            let new = lasting.iter().filter(|error| !reported.contains(*error));
            new.for_each(&report);
            (earlier, reported) = (errors, lasting);
        }
    }

    fn reload(&self, all: &[CertificateFiles]) -> Vec<CertificateError> {
        let read = |path: &Path| fs::read(path).map_err(|cause| failed(path, cause));
        let load = |(index, files): (usize, &CertificateFiles)| {
            self.set(index, [&read(&files.chain)?, &read(&files.key)?], files)
        };
        all.iter()
            .enumerate()
            .map(load)
            .filter_map(Result::err)
            .collect()
    }

    pub(super) fn acceptor(self: Arc<Self>) -> TlsAcceptor {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("the default provider has the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Arc::new(config).into()
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let all = || self.0.iter().filter_map(|current| current.read().clone());
        let name = hello.server_name().and_then(|name| name.try_into().ok());
        let named = name.and_then(|name| all().find(|it| has_name(it, &name)));
        named.or_else(|| all().next())
    }
}

fn failed(path: &Path, cause: impl ToString) -> CertificateError {
    CertificateError {
        path: path.to_owned(),
        cause: cause.to_string(),
    }
}

fn has_name(certified: &CertifiedKey, name: &ServerName<'_>) -> bool {
    let own = certified.end_entity_cert();
    own.and_then(ParsedCertificate::try_from)
        .is_ok_and(|own| verify_server_name(&own, name).is_ok())
}
