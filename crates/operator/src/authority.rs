//! A certificate under an authority of Salver's own. Both are kept in a Secret.
//!
//! A renewal keeps the authority's key and name. So the old and the new authority each vouch for
//! the old and the new certificate, and the order in which servers and clients learn of a renewal
//! does not matter.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use salver_cluster::Client;
use salver_plan::Key;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::info;

use crate::error::TaskError;

const TERMS: &str = "salver.dev/certificate";
const AUTHORITY_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

pub(crate) struct Order {
    pub secret: Key,
    /// The common names of the two certificates.
    pub authority: &'static str,
    pub subject: &'static str,
    /// The certificate also keeps those that it had.
    pub hosts: Vec<String>,
    pub lifetime: Duration,
}

pub(crate) struct Issued {
    /// These three are in PEM.
    pub authority: String,
    pub chain: String,
    pub key: String,
    pub certified: CertifiedKey,
    pub expiry: i64,
}

/// What the certificate says, noted beside it so that it need not be parsed.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terms {
    hosts: Vec<String>,
    renew_at: i64,
    expiry: i64,
}

/// Of replicas that issue at once, one wins, and the others get a conflict and try again.
pub(crate) async fn ensure(client: &Client, order: Order) -> Result<Issued, TaskError> {
    let live: Option<Secret> = client.get(&order.secret).await?;
    let (exists, mut secret) = (live.is_some(), live.unwrap_or_default());
    let annotations = secret.metadata.annotations.get_or_insert_default();
    let terms = annotations
        .get(TERMS)
        .and_then(|it| serde_json::from_str(it).ok());
    let mut terms: Terms = terms.unwrap_or_default();
    let now = jiff::Timestamp::now().as_second();
    let new_hosts = Vec::from_iter(
        order
            .hosts
            .iter()
            .filter(|it| !terms.hosts.contains(it))
            .cloned(),
    );
    if let Some(current) =
        load(&secret, &terms).filter(|_| now < terms.renew_at && new_hosts.is_empty())
    {
        return Ok(current);
    }

    terms.hosts.extend(new_hosts);
    let lifetime = order.lifetime.as_secs() as i64;
    terms.renew_at = now + lifetime * 2 / 3;
    terms.expiry = now + lifetime;
    secret.data = Some(issue(&order, text(&secret, "ca.key"), &terms.hosts)?);
    secret.metadata.name = Some(order.secret.name.clone());
    let annotations = secret.metadata.annotations.get_or_insert_default();
    annotations.insert(TERMS.to_owned(), json!(terms).to_string());
    match exists {
        true => client.replace(&order.secret, &json!(secret)).await?,
        false => client.create(&order.secret, &json!(secret)).await?,
    };
    info!(subject = order.subject, "issued a certificate");
    load(&secret, &terms)
        .ok_or_else(|| TaskError::Certificate("the new certificate is unusable".to_owned()))
}

fn text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}

fn load(secret: &Secret, terms: &Terms) -> Option<Issued> {
    let (chain, key) = (text(secret, "tls.crt")?, text(secret, "tls.key")?);
    let certified = CertifiedKey::from_der(
        vec![CertificateDer::from_pem_slice(chain.as_bytes()).ok()?],
        PrivateKeyDer::from_pem_slice(key.as_bytes()).ok()?,
        &aws_lc_rs::default_provider(),
    );
    Some(Issued {
        authority: text(secret, "ca.crt")?.to_owned(),
        chain: chain.to_owned(),
        key: key.to_owned(),
        certified: certified.ok()?,
        expiry: terms.expiry,
    })
}

fn issue(
    order: &Order,
    authority_key: Option<&str>,
    hosts: &[String],
) -> Result<BTreeMap<String, ByteString>, rcgen::Error> {
    let params = |name: &str, hosts: &[String], lifetime: Duration| {
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_before = (SystemTime::now() - CLOCK_SKEW).into();
        params.not_after = (SystemTime::now() + lifetime).into();
        Ok::<_, rcgen::Error>(params)
    };
    let authority_key = authority_key
        .and_then(|pem| KeyPair::from_pem(pem).ok())
        .map_or_else(KeyPair::generate, Ok)?;
    let mut authority = params(order.authority, &[], AUTHORITY_LIFETIME.max(order.lifetime))?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    let mut server = params(order.subject, hosts, order.lifetime)?;
    server.use_authority_key_identifier_extension = true;
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let files = [
        ("ca.crt", authority.self_signed(&authority_key)?.pem()),
        ("ca.key", authority_key.serialize_pem()),
        (
            "tls.crt",
            server
                .signed_by(&key, &Issuer::from_params(&authority, &authority_key))?
                .pem(),
        ),
        ("tls.key", key.serialize_pem()),
    ];
    Ok(files
        .into_iter()
        .map(|(name, pem)| (name.to_owned(), ByteString(pem.into_bytes())))
        .collect())
}
