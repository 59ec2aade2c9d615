//! The Secret with the certificate that a service's pods present to each other.

use std::collections::BTreeSet;
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::config::LlmCertificates;
use salver_api::{Kind, StringMap, keys};
use sha2::{Digest, Sha256};
use x509_parser::extensions::GeneralName;

use crate::core::metadata::MetadataExt;
use crate::core::resource::Body;
use crate::core::{Child, Result, live};
use crate::llm::{Context, names, scheduler};

const SUFFIX: &str = "-kserve-self-signed-certs";
const RENEWED_AFTER: SignedDuration = SignedDuration::from_hours(8 * 365 * 24);

pub fn live(cx: &Context) -> Result<Option<Secret>> {
    cx.view
        .fetch(Kind::Secret, cx.namespace(), &cx.name(SUFFIX))
}

/// By which the gateway knows the service's pods. Until there is a certificate, no pod has it.
pub fn pin(cx: &Context) -> String {
    let of_live = || {
        let secret = live(cx).ok()??.data?;
        let (_, pem) = x509_parser::pem::parse_x509_pem(&secret.get("tls.crt")?.0).ok()?;
        Some(hex::encode(Sha256::digest(
            pem.parse_x509().ok()?.public_key().raw,
        )))
    };
    of_live().unwrap_or_default()
}

/// Keeps the live certificate while it names every host and is not due for renewal. A renewal keeps
/// the live key.
pub(super) fn build(cx: &Context) -> Result<Child> {
    let (live, hosts, now) = (live(cx)?.unwrap_or_default(), hosts(cx), cx.now.0);
    let mut data = live.data.unwrap_or_default();
    let due_keys = &cx.view.config::<LlmCertificates>().expiration_annotations;
    let due = due_keys
        .iter()
        .find_map(|key| live.metadata.annotations.as_ref()?.get(key))
        .cloned();
    let is_due = due
        .as_ref()
        .and_then(|due| due.parse::<Timestamp>().ok())
        .is_some_and(|due| due < now);
    let has_key = data
        .get("tls.key")
        .is_some_and(|key| x509_parser::pem::parse_x509_pem(&key.0).is_ok());
    let named = data
        .get("tls.crt")
        .and_then(|certificate| named_hosts(&certificate.0, now));
    let is_good = has_key && !is_due && named.is_some_and(|named| named.is_superset(&hosts));

    let due = due
        .filter(|_| is_good)
        .unwrap_or_else(|| now.saturating_add(RENEWED_AFTER).unwrap_or(now).to_string());
    let annotations = StringMap::from_iter(due_keys.first().map(|key| (key.clone(), due)));
    data.retain(|file, _| ["tls.key", "tls.crt", "ca.crt"].contains(&file.as_str()));
    for required in ["tls.key", "tls.crt"] {
        data.entry(required.to_owned()).or_default();
    }
    let metadata = cx.metadata(
        &cx.name(SUFFIX),
        cx.labels(Some(names::WORKLOAD)),
        annotations,
    );
    let child = Child::new(
        metadata,
        Body::Secret {
            r#type: "kubernetes.io/tls",
            data,
        },
    );
    Ok(Child {
        certify: (!is_good).then(|| hosts.into_iter().collect()),
        ..child
    })
}

/// The names of the service's Services, and the addresses of those Services and pods that are not
/// the scheduler's.
fn hosts(cx: &Context) -> BTreeSet<String> {
    let tokenizer =
        scheduler::config::needs_tokenizer(cx.spec(), cx).then(|| cx.name(names::TOKENIZER_SUFFIX));
    let services = [
        Some(cx.name(names::SERVICE_SUFFIX)),
        scheduler::picker_name(cx),
        tokenizer,
    ];
    let names = services.iter().flatten().flat_map(|name| {
        [
            cx.host(cx.namespace(), name),
            format!("{name}.{}.svc", cx.namespace()),
        ]
    });
    let mut hosts: BTreeSet<_> = names
        .chain(["localhost", "127.0.0.1"].map(str::to_owned))
        .collect();
    let is_engines = |metadata: &ObjectMeta| {
        metadata.label(keys::NAME_LABEL) == Some(cx.service.name())
            && metadata.label(keys::PART_LABEL) != Some(names::SCHEDULER)
    };
    let pods = cx
        .live
        .pods()
        .filter_map(|pod| pod.decode::<live::Pod>().ok());
    let of_pods = pods
        .filter(|pod| is_engines(&pod.metadata))
        .flat_map(|pod| pod.status.pod_ips.unwrap_or_default())
        .map(|entry| entry.ip);
    let services = cx
        .live
        .children(Kind::Service)
        .filter_map(|service| service.decode::<live::Service>().ok());
    let of_services = services
        .filter(|service| is_engines(&service.metadata))
        .flat_map(|service| service.spec.cluster_ips);
    let addresses = of_pods
        .chain(of_services)
        .filter_map(|text| text.parse::<IpAddr>().ok());
    hosts.extend(addresses.map(|address| address.to_string()));
    hosts
}

/// `None` for a certificate that is unreadable or has expired.
fn named_hosts(pem: &[u8], now: Timestamp) -> Option<BTreeSet<String>> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem).ok()?;
    let certificate = pem
        .parse_x509()
        .ok()
        .filter(|parsed| parsed.validity().not_after.timestamp() > now.as_second())?;
    let text = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            Some(
                v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
                    .ok()?
                    .to_string(),
            )
        }
        _ => None,
    };
    Some(
        certificate
            .subject_alternative_name()
            .ok()??
            .value
            .general_names
            .iter()
            .filter_map(text)
            .collect(),
    )
}
