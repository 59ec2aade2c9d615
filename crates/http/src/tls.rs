//! Whom an [`Upstream`](crate::Upstream) trusts when it calls over TLS.

use std::sync::Arc;

pub use rustls::ClientConfig;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, SignatureScheme};
use sha2::{Digest, Sha256};

/// The authorities in this PEM file alone or, with none, the system's.
pub fn trusting(pem: Option<&[u8]>) -> Result<Arc<ClientConfig>, String> {
    let anchors = pem.map_or_else(
        || Ok(rustls_native_certs::load_native_certs().certs),
        salver_tls::certificates,
    )?;
    Ok(Arc::new(
        salver_tls::Verifier::new(anchors)
            .into_builder()
            .with_no_client_auth(),
    ))
}

pub fn trusting_anyone() -> Arc<ClientConfig> {
    by_key(None)
}

/// Only the server that has this key, whatever its certificate says. `pin` is the SHA-256 of the
/// certificate's SubjectPublicKeyInfo, in hex.
pub fn pinned(pin: &str) -> Arc<ClientConfig> {
    by_key(Some(pin.to_owned()))
}

fn by_key(pin: Option<String>) -> Arc<ClientConfig> {
    let provider = aws_lc_rs::default_provider();
    let verifier = ByKey(provider.signature_verification_algorithms, pin);
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions");
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Arc::new(builder.with_no_client_auth())
}

/// With no pin, any key will do.
#[derive(Debug)]
struct ByKey(WebPkiSupportedAlgorithms, Option<String>);

impl ServerCertVerifier for ByKey {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(pin) = &self.1 {
            let key = ParsedCertificate::try_from(certificate)?.subject_public_key_info();
            if hex::encode(Sha256::digest(key)) != *pin {
                return Err(Error::General(
                    "the server has another key than its service's".to_owned(),
                ));
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
