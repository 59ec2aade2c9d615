//! The Deployments whose replica count follows the gateway's load. A plan says how, and the
//! operator's scaler sets it.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::field::Path;
use salver_api::gateway::{
    Scaling, {self},
};
use salver_api::{Kind, keys};
use serde_json::json;

use super::is_cluster_local;
use crate::core::live::Progress;
use crate::core::metadata::MetadataExt;
use crate::core::resource::Deployment;
use crate::core::{Findings, LiveChildren, Object, Tag, View};
use crate::health::pods;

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

/// Leaves a Deployment's replica count to the scaler. With no `scaling`, a Deployment that the
/// scaler left at zero is set to one, since a HorizontalPodAutoscaler never scales up from zero.
pub(crate) fn with_scaling(
    mut deployment: Deployment,
    scaling: Option<Scaling>,
    live: &LiveChildren,
) -> Deployment {
    let is_asleep = |old: &Arc<Object>| {
        old.key.name == deployment.name() && old.tags.contains(&Tag::Scaled(false))
    };
    if let Some(scaling) = scaling {
        deployment
            .metadata
            .set_annotation(gateway::SCALING, json!(scaling).to_string());
        deployment.spec.replicas = None;
    } else if deployment.spec.replicas.is_none() && live.children(Kind::Deployment).any(is_asleep) {
        deployment.spec.replicas = Some(1);
    }
    deployment
}

/// What the scaler needs to know of a Deployment.
pub struct Scaled {
    pub scaling: Scaling,
    pub replicas: i32,
    pub has_ready_pod: bool,
    /// Whether a pod is starting. One with a problem, such as a crash loop, does not count.
    pub is_loading: bool,
}

impl Scaled {
    pub fn of(object: &Object, view: &View) -> Option<Scaled> {
        let Progress {
            metadata,
            spec,
            status,
        } = object.decode().ok().filter(|_| !object.terminating)?;

        let selector = spec.selector.match_labels?;
        let (label, value) = [keys::PART_LABEL, keys::APP_LABEL]
            .iter()
            .find_map(|key| selector.get_key_value(*key))?;
        let pods = pods::with_label(&LiveChildren::around(object, view)?, label, value);
        let replicas = spec.replicas.unwrap_or(1);
        let is_refused = status
            .conditions
            .iter()
            .any(|condition| condition.r#type == "ReplicaFailure");
        let is_unmade = status.observed_generation < metadata.generation
            || (pods.len() < replicas as usize && !is_refused);
        Some(Scaled {
            scaling: serde_json::from_str(metadata.annotation(gateway::SCALING)?).ok()?,
            replicas,
            has_ready_pod: pods.iter().any(|pod| pod.is_ready),
            is_loading: is_unmade
                || pods
                    .iter()
                    .any(|pod| !pod.is_ready && pod.problem.is_none()),
        })
    }
}
