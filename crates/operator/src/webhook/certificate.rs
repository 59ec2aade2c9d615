//! The webhooks' certificate, which all replicas share through a Secret.
//!
//! A renewal keeps the authority's key and name. So the old and the new authority each vouch for
//! the old and the new certificate, and the order in which replicas and API servers learn of a
//! renewal does not matter.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use salver_api::Kind;
use salver_cluster::webhooks::{SECRET, SERVICE};
use salver_plan::Key;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::info;

use crate::context::Operator;
use crate::error::TaskError;

const TERMS: &str = "salver.dev/certificate";
const AUTHORITY_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

pub(super) struct Certificate {
    /// In PEM.
    pub authority: Vec<u8>,
    pub server: ServerConfig,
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
pub(super) async fn ensure(operator: &Operator) -> Result<Certificate, TaskError> {
    let options = &operator.options;
    let namespace = &options.installation.namespace;
    let host = options.webhook_url.as_ref().map_or_else(
        || format!("{SERVICE}.{namespace}.svc"),
        |url| url.host.clone(),
    );
    let path = Key::new(Kind::Secret, namespace, SECRET);
    let live = operator.priority_client.get_unmanaged(&path).await?;
    let mut secret: Secret = live
        .clone()
        .and_then(|live| serde_json::from_value(live).ok())
        .unwrap_or_default();
    let terms = secret
        .metadata
        .annotations
        .as_ref()
        .and_then(|all| serde_json::from_str(all.get(TERMS)?).ok());
    let mut terms: Terms = terms.unwrap_or_default();
    let now = jiff::Timestamp::now().as_second();
    if let Some(current) =
        load(&secret, &terms).filter(|_| now < terms.renew_at && terms.hosts.contains(&host))
    {
        return Ok(current);
    }

    if !terms.hosts.contains(&host) {
        terms.hosts.push(host);
    }
    let lifetime = options.certificate_lifetime.as_secs() as i64;
    terms.renew_at = now + lifetime * 2 / 3;
    terms.expiry = now + lifetime;
    secret.data = Some(issue(
        text(&secret, "ca.key"),
        &terms.hosts,
        options.certificate_lifetime,
    )?);
    secret.metadata.name = Some(SECRET.to_owned());
    secret
        .metadata
        .annotations
        .get_or_insert_default()
        .insert(TERMS.to_owned(), json!(terms).to_string());
    match live {
        Some(_) => {
            operator
                .priority_client
                .replace(&path, &json!(secret))
                .await?
        }
        None => {
            operator
                .priority_client
                .create(&path, &json!(secret))
                .await?
        }
    };
    info!("issued a webhook certificate");
    load(&secret, &terms)
        .ok_or_else(|| TaskError::Certificate("the new certificate is unusable".to_owned()))
}

fn text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}

fn load(secret: &Secret, terms: &Terms) -> Option<Certificate> {
    let chain = vec![CertificateDer::from_pem_slice(text(secret, "tls.crt")?.as_bytes()).ok()?];
    let key = PrivateKeyDer::from_pem_slice(text(secret, "tls.key")?.as_bytes()).ok()?;
    let builder = ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ));
    let mut server = builder
        .with_safe_default_protocol_versions()
        .ok()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .ok()?;
    server.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Some(Certificate {
        authority: text(secret, "ca.crt")?.into(),
        server,
        expiry: terms.expiry,
    })
}

fn issue(
    authority_key: Option<&str>,
    hosts: &[String],
    lifetime: Duration,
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
    let mut authority = params(
        "Salver webhook authority",
        &[],
        AUTHORITY_LIFETIME.max(lifetime),
    )?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    let mut server = params(SERVICE, hosts, lifetime)?;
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
