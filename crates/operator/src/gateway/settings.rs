//! What the gateway reads in its own namespace: the configuration, and its certificates. While one
//! is missing or invalid, the last good one stays.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use salver_api::config::{Config, Salver, Section};
use salver_cluster::watch::RawObject;
use salver_gateway::Gateway;
use salver_http::{CertificateFiles, Certificates};
use tracing::{info, warn};

pub(super) fn configure(gateway: &Gateway, config_map: &RawObject) {
    let data = config_map.decode::<ConfigMap>().unwrap_or_default().data;
    let (config, errors) = Config::read(&data.unwrap_or_default());
    match errors.iter().find(|error| error.key == Salver::KEY) {
        Some(error) => warn!(%error, "keeping the earlier settings"),
        None => gateway.configure(Salver::of(&config).into()),
    }
}

pub(super) fn certify(certificates: &Certificates, index: usize, secret: &RawObject) {
    let data = secret
        .decode::<Secret>()
        .unwrap_or_default()
        .data
        .unwrap_or_default();
    let parts = ["tls.crt", "tls.key"];
    let pems = parts.map(|part| data.get(part).map_or(&[][..], |it| &it.0));
    let [chain, key] = parts.map(|part| format!("{part} of Secret {}", secret.name).into());
    match certificates.set(index, pems, &CertificateFiles { chain, key }) {
        Ok(()) => info!(secret = %secret.name, "loaded a certificate"),
        Err(error) => warn!(%error, "keeping any earlier certificate"),
    }
}
