//! Decides whether a server's certificate is trusted, for every client in Salver.
//!
//! A certificate is trusted if it leads to a trust anchor, or if it is one. rustls alone refuses
//! the second when the certificate says `CA:TRUE`, as those of a plain `openssl req -x509` do,
//! though curl and kubectl accept it.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    WantsClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
};
use x509_parser::prelude::{FromDer, X509Certificate};

/// The certificates in a PEM file, of which at least one must be fit for a trust anchor.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    let all = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<Vec<_>, _>>()
        .map_err(|_| "it is not valid PEM")?;
    match RootCertStore::empty().add_parsable_certificates(all.iter().cloned()) {
        (0, _) => Err("it holds no PEM certificate"),
        _ => Ok(all),
    }
}

/// Trusts a set of anchors, and what they have signed.
#[derive(Debug)]
pub struct Verifier {
    anchors: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// With no anchors it trusts no server.
    pub fn new(anchors: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            anchors
                .iter()
                .map(|anchor| CertificateDer::from(anchor.as_ref())),
        );
        Self {
            anchors,
            roots,
            algorithms: aws_lc_rs::default_provider().signature_verification_algorithms,
        }
    }

    /// A client's configuration, which still lacks a certificate of its own, or the choice to have
    /// none.
    pub fn into_builder(self) -> ConfigBuilder<ClientConfig, WantsClientCert> {
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let builder = builder
            .with_safe_default_protocol_versions()
            .expect("aws-lc-rs has the default versions of TLS");
        builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self))
    }
}

/// An anchor needs no signature, but must be in date, for a server, and for this one.
fn verify_anchor(
    anchor: &CertificateDer<'_>,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<(), Error> {
    let (_, certificate) =
        X509Certificate::from_der(anchor).map_err(|_| CertificateError::BadEncoding)?;
    let (now, validity) = (
        i64::try_from(now.as_secs()).unwrap_or(i64::MAX),
        certificate.validity(),
    );
    if now < validity.not_before.timestamp() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now > validity.not_after.timestamp() {
        return Err(CertificateError::Expired.into());
    }
    let usage = certificate
        .extended_key_usage()
        .map_err(|_| CertificateError::BadEncoding)?;
    if usage.is_some_and(|usage| !usage.value.server_auth && !usage.value.any) {
        return Err(CertificateError::InvalidPurpose.into());
    }
    // As for curl, the common name counts only where there is no other.
    let mut common_names = certificate
        .subject()
        .iter_common_name()
        .filter_map(|name| name.as_str().ok());
    if matches!(certificate.subject_alternative_name(), Ok(None))
        && common_names.any(|common| common.eq_ignore_ascii_case(&name.to_str()))
    {
        return Ok(());
    }
    verify_server_name(&ParsedCertificate::try_from(anchor)?, name)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self
            .anchors
            .iter()
            .any(|anchor| anchor.as_ref() == certificate.as_ref())
        {
            verify_anchor(certificate, name, now)?;
        } else {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{
        BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
        KeyPair, date_time_ymd,
    };

    use super::*;

    /// For the year 2020, with the common name `common.test`.
    fn params(names: &[&str]) -> CertificateParams {
        let mut params =
            CertificateParams::new(Vec::from_iter(names.iter().map(|name| name.to_string())))
                .unwrap();
        params
            .distinguished_name
            .push(DnType::CommonName, "common.test");
        (params.not_before, params.not_after) =
            (date_time_ymd(2020, 1, 1), date_time_ymd(2021, 1, 1));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
    }

    fn self_signed(params: &CertificateParams) -> CertificateDer<'static> {
        params
            .self_signed(&KeyPair::generate().unwrap())
            .unwrap()
            .into()
    }

    fn trusts(
        anchor: &CertificateDer<'static>,
        shown: &CertificateDer<'_>,
        name: &str,
        year: u64,
    ) -> bool {
        let now =
            UnixTime::since_unix_epoch(Duration::from_secs(((year - 1970) * 365 + 180) * 86_400));
        Verifier::new(vec![anchor.clone()])
            .verify_server_cert(shown, &[], &name.try_into().unwrap(), &[], now)
            .is_ok()
    }

    #[test]
    fn an_anchor_is_trusted_while_its_name_and_dates_hold() {
        let named = self_signed(&params(&["store.test", "10.0.0.1"]));
        assert!(
            trusts(&named, &named, "store.test", 2020) && trusts(&named, &named, "10.0.0.1", 2020)
        );
        for (name, year) in [
            ("other.test", 2020),
            ("common.test", 2020),
            ("store.test", 2019),
            ("store.test", 2021),
        ] {
            assert!(!trusts(&named, &named, name, year), "{name} in {year}");
        }
        assert!(!trusts(
            &named,
            &self_signed(&params(&["store.test", "10.0.0.1"])),
            "store.test",
            2020
        ));

        let bare = self_signed(&params(&[]));
        assert!(
            trusts(&bare, &bare, "common.test", 2020) && !trusts(&bare, &bare, "store.test", 2020)
        );

        let mut for_clients = params(&["store.test"]);
        for_clients
            .extended_key_usages
            .push(ExtendedKeyUsagePurpose::ClientAuth);
        let for_clients = self_signed(&for_clients);
        assert!(!trusts(&for_clients, &for_clients, "store.test", 2020));
    }

    #[test]
    fn what_an_anchor_signed_is_trusted_by_the_usual_rules() {
        let (authority, key) = (params(&[]), KeyPair::generate().unwrap());
        let anchor = authority.self_signed(&key).unwrap().into();
        let mut server = params(&["store.test"]);
        server.is_ca = IsCa::NoCa;
        let shown = server
            .signed_by(&KeyPair::generate().unwrap(), &Issuer::new(authority, key))
            .unwrap()
            .into();
        assert!(trusts(&anchor, &shown, "store.test", 2020));
        assert!(
            !trusts(&anchor, &shown, "common.test", 2020)
                && !trusts(&anchor, &shown, "store.test", 2021)
        );
        assert!(!trusts(
            &self_signed(&params(&[])),
            &shown,
            "store.test",
            2020
        ));
    }
}
