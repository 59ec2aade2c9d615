//! Reads and checks the annotations by which a user configures the gateway for one service.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::field::Path;
use salver_api::gateway;

use super::is_cluster_local;
use crate::core::Findings;
use crate::core::metadata::MetadataExt;

/// The numeric annotations, each with its smallest value.
const NUMBERS: [(&str, u32); 4] = [
    (gateway::IDLE_SECONDS, 1),
    (gateway::WAIT_SECONDS, 0),
    (gateway::MAX_REPLICAS, 1),
    (gateway::TARGET_CONCURRENCY, 1),
];
const LARGEST: u32 = 1_000_000;

/// One of the gateway's annotations, if it is set and valid.
pub fn number(metadata: &ObjectMeta, key: &str) -> Option<u32> {
    let (_, least) = NUMBERS.iter().find(|(known, _)| *known == key)?;
    metadata
        .annotation(key)?
        .parse()
        .ok()
        .filter(|number| (*least..=LARGEST).contains(number))
}

pub(crate) fn check_annotations(metadata: &ObjectMeta, findings: &mut Findings) {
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
}
