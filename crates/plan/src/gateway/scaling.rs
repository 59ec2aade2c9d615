//! The Deployments whose replica count follows the gateway's load. A plan says how, and the
//! operator's scaler sets it.

use std::sync::Arc;

use salver_api::gateway::{self, Scaling};
use salver_api::{Kind, keys};
use serde_json::json;

use crate::core::live::Progress;
use crate::core::metadata::MetadataExt;
use crate::core::resource::Deployment;
use crate::core::{LiveChildren, Object, Tag, View};
use crate::health::pods;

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
