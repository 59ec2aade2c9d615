//! TLS for the servers of a test.

use std::{fs, io, net::SocketAddr, sync::Arc};

use axum::serve::Listener;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tempfile::NamedTempFile;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

/// A self-signed certificate for 127.0.0.1.
pub struct Certificate {
    pub pem: String,
    pub key: String,
    file: NamedTempFile,
}

impl Certificate {
    pub fn new() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, made.cert.pem()).unwrap();
        Self {
            pem: made.cert.pem(),
            key: made.signing_key.serialize_pem(),
            file,
        }
    }

    /// As `openssl req -x509` makes it, which is with `CA:TRUE`.
    pub fn from_openssl(options: &str) -> Self {
        let (file, key) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let mut openssl = std::process::Command::new("openssl");
        openssl
            .args("req -x509 -newkey rsa:2048 -nodes".split(' '))
            .args(options.split(' '));
        assert!(
            openssl
                .arg("-out")
                .arg(file.path())
                .arg("-keyout")
                .arg(key.path())
                .output()
                .unwrap()
                .status
                .success()
        );
        Self {
            pem: fs::read_to_string(&file).unwrap(),
            key: fs::read_to_string(&key).unwrap(),
            file,
        }
    }

    pub fn path(&self) -> &str {
        self.file.path().to_str().unwrap()
    }

    fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.pem.as_bytes()).unwrap()
    }
}

pub struct TlsListener(TcpListener, TlsAcceptor);

impl TlsListener {
    pub async fn bind(own: &Certificate, client: Option<&Certificate>) -> Self {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
            let mut roots = RootCertStore::empty();
            roots.add(client.der()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .unwrap()
        });
        let key = PrivateKeyDer::from_pem_slice(own.key.as_bytes()).unwrap();
        let builder = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap();
        let config = builder
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![own.der()], key);
        Self(
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
            Arc::new(config.unwrap()).into(),
        )
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
