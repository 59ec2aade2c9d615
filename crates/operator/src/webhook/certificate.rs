//! The webhooks' certificate, which all replicas share through a Secret.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::sign::SingleCertAndKey;
use salver_api::Kind;
use salver_cluster::webhooks::{SECRET, SERVICE};
use salver_plan::Key;

use crate::authority::{self, Order};
use crate::context::Operator;
use crate::error::TaskError;

pub(super) struct Certificate {
    /// In PEM.
    pub authority: Vec<u8>,
    pub server: ServerConfig,
    pub expiry: i64,
}

pub(super) async fn ensure(operator: &Operator) -> Result<Certificate, TaskError> {
    let options = &operator.options;
    let namespace = &options.installation.namespace;
    let host = options.webhook_url.as_ref().map_or_else(
        || format!("{SERVICE}.{namespace}.svc"),
        |url| url.host.clone(),
    );
    let order = Order {
        secret: Key::new(Kind::Secret, namespace, SECRET),
        authority: "Salver webhook authority",
        subject: SERVICE,
        hosts: vec![host],
        lifetime: options.certificate_lifetime,
    };
    let issued = authority::ensure(&operator.priority_client, order).await?;
    let mut server = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| TaskError::Certificate(error.to_string()))?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(issued.certified)));
    server.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Certificate {
        authority: issued.authority.into(),
        server,
        expiry: issued.expiry,
    })
}
