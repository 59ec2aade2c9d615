//! Issues the certificates that plans ask for, since a plan has no randomness.

use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose};
use salver_plan::Child;
use serde::Deserialize;
use serde_json::{Value, json};

/// Four years past the time at which a plan renews it.
const LIFETIME: Duration = Duration::from_secs(12 * 365 * 24 * 3600);
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// The child's body, with a self-signed certificate if it asks for one. A new key is ECDSA P-256.
pub(super) fn certified(child: &Child) -> Result<Value, rcgen::Error> {
    let mut body = child.to_json();
    if let Some(hosts) = &child.certify {
        let key = ByteString::deserialize(&body["data"]["tls.key"])
            .ok()
            .and_then(|key| String::from_utf8(key.0).ok());
        let (key, certificate) = issue(key, hosts)?;
        let key = ByteString(key.into_bytes());
        let certificate = ByteString(certificate.into_bytes());
        body["data"] = json!({"tls.key": key, "tls.crt": certificate, "ca.crt": certificate});
    }
    Ok(body)
}

fn issue(key: Option<String>, hosts: &[String]) -> Result<(String, String), rcgen::Error> {
    let (pem, key) = match key.and_then(|pem| KeyPair::from_pem(&pem).ok().map(|key| (pem, key))) {
        Some(kept) => kept,
        None => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
            .map(|key| (key.serialize_pem(), key))?,
    };
    let mut params = CertificateParams::new(hosts)?;
    params
        .distinguished_name
        .push(DnType::CommonName, "Salver self-signed");
    params.not_before = (SystemTime::now() - CLOCK_SKEW).into();
    params.not_after = (SystemTime::now() + LIFETIME).into();
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok((pem, params.self_signed(&key)?.pem()))
}
