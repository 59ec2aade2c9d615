//! Reads and checks the annotations by which a user configures the gateway for one service.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::field::{FieldError, Path};
use salver_api::{Kind, gateway};

use super::is_cluster_local;
use crate::core::metadata::MetadataExt;
use crate::core::{Findings, Key, View, names};

/// The numeric annotations, each with its smallest value.
const NUMBERS: [(&str, u32); 4] = [
    (gateway::IDLE_SECONDS, 1),
    (gateway::WAIT_SECONDS, 0),
    (gateway::MAX_REPLICAS, 1),
    (gateway::TARGET_CONCURRENCY, 1),
];
const LARGEST: u32 = 1_000_000;

pub(crate) const NO_REDIRECT: &str =
    "has no effect, since this service's Service cannot lead to Salver's gateway";

/// One of the gateway's annotations, if it is set and valid.
pub fn number(metadata: &ObjectMeta, key: &str) -> Option<u32> {
    let (_, least) = NUMBERS.iter().find(|(known, _)| *known == key)?;
    metadata
        .annotation(key)?
        .parse()
        .ok()
        .filter(|number| (*least..=LARGEST).contains(number))
}

pub(crate) fn check_annotations(kind: Kind, metadata: &ObjectMeta, findings: &mut Findings) {
    for (key, least) in NUMBERS {
        if metadata.annotation(key).is_some() && number(metadata, key).is_none() {
            findings.reject(
                &Path::annotation(key),
                format!("must be a whole number from {least} to {LARGEST}"),
            );
        }
    }
    if metadata.annotation(gateway::EXPOSE) == Some("true") && is_cluster_local(metadata) {
        findings.warn(
            &Path::annotation(gateway::EXPOSE),
            "has no effect on a service that is labelled cluster-local",
        );
    }
    match metadata.annotation(gateway::AUTH) {
        Some("none") if gateway::requires_auth(|key| metadata.annotation(key)) == Some(true) => {
            let rule = format!("contradicts {}", gateway::ENABLE_AUTH);
            findings.reject(&Path::annotation(gateway::AUTH), rule);
        }
        None | Some("required" | "none") => {}
        Some(_) => findings.reject(&Path::annotation(gateway::AUTH), "must be required or none"),
    }
    for key in [
        gateway::ENABLED,
        gateway::EXPLAIN_PICKS,
        gateway::EXPOSE,
        gateway::EXPOSE_CONTROL_PATHS,
        gateway::SCALE_TO_ZERO,
    ] {
        if metadata
            .annotation(key)
            .is_some_and(|value| value != "true" && value != "false")
        {
            findings.reject(&Path::annotation(key), "must be \"true\" or \"false\"");
        }
    }
    let path = Path::annotation(gateway::SCHEDULER);
    match metadata.annotation(gateway::SCHEDULER) {
        Some(_) if kind != Kind::LlmService => {
            findings.warn(&path, format!("has no effect on an {kind}"));
        }
        None | Some("gateway" | "llm-d") => {}
        Some(_) => findings.reject(&path, "must be gateway or llm-d"),
    }
    let path = Path::annotation(gateway::FALLBACK);
    match metadata.annotation(gateway::FALLBACK) {
        Some(_) if kind == Kind::Graph => {
            findings.warn(&path, format!("has no effect on an {kind}"));
        }
        Some(name) if !names::is_subdomain(name) => {
            let rule = format!("must be the name of an {kind} in this service's namespace");
            findings.reject(&path, rule);
        }
        Some(name) if metadata.name.as_deref() == Some(name) => {
            findings.reject(&path, "names this service itself; name another");
        }
        _ => {}
    }
}

/// `can_redirect` says whether the service's own Service can lead to the gateway.
pub(crate) fn warn_of_fallback(
    kind: Kind,
    metadata: &ObjectMeta,
    can_redirect: bool,
    view: &View,
    findings: &mut Findings,
) {
    let name = metadata.annotation(gateway::FALLBACK);
    let Some(name) = name.filter(|name| names::is_subdomain(name)) else {
        return;
    };
    let (path, own) = (Path::annotation(gateway::FALLBACK), Key::of(kind, metadata));
    if !can_redirect {
        findings.warn(&path, NO_REDIRECT);
    } else if name != own.name && view.get(&Key::new(kind, &own.namespace, name)).is_none() {
        findings.warnings.push(missing_fallback(kind, name));
    }
}

pub(crate) fn missing_fallback(kind: Kind, name: &str) -> FieldError {
    let message = format!("has no effect until this namespace has an {kind} {name:?}");
    Path::annotation(gateway::FALLBACK).error(message)
}
