//! The workloads whose replica count follows the gateway's load. A plan says how, and the
//! operator's scaler sets it.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::gateway::{self, Scaling};
use salver_api::{Kind, keys};
use serde_json::json;

use crate::core::live::Progress;
use crate::core::metadata::MetadataExt;
use crate::core::resource::{Body, Deployment};
use crate::core::{Child, LiveChildren, Object, Tag, View};
use crate::health::pods;

/// On each pod of a LeaderWorkerSet: the name of that.
const SET_LABEL: &str = "leaderworkerset.sigs.k8s.io/name";

/// Leaves a Deployment's replica count to the scaler. With no `scaling`, a Deployment that the
/// scaler left at zero is set to one, since a HorizontalPodAutoscaler never scales up from zero.
pub(crate) fn with_scaling(
    mut deployment: Deployment,
    scaling: Option<Scaling>,
    live: &LiveChildren,
) -> Deployment {
    let (metadata, replicas) = (&mut deployment.metadata, &mut deployment.spec.replicas);
    set_scaling(Kind::Deployment, metadata, replicas, scaling, live);
    deployment
}

/// The same for a child, if it is a Deployment or a LeaderWorkerSet.
pub(crate) fn child_with_scaling(
    mut child: Child,
    scaling: Option<Scaling>,
    live: &LiveChildren,
) -> Child {
    let replicas = match &mut child.body {
        Body::Deployment { spec } => &mut spec.replicas,
        Body::LeaderWorkerSet { spec } => &mut spec.replicas,
        _ => return child,
    };
    set_scaling(child.key.kind, &mut child.metadata, replicas, scaling, live);
    child
}

fn set_scaling(
    kind: Kind,
    metadata: &mut ObjectMeta,
    replicas: &mut Option<i32>,
    scaling: Option<Scaling>,
    live: &LiveChildren,
) {
    let is_asleep = |old: &Arc<Object>| {
        Some(&old.key.name) == metadata.name.as_ref() && old.tags.contains(&Tag::Scaled(false))
    };
    if let Some(scaling) = scaling {
        metadata.set_annotation(gateway::SCALING, json!(scaling).to_string());
        *replicas = None;
    } else if replicas.is_none() && live.children(kind).any(is_asleep) {
        *replicas = Some(1);
    }
}

/// What the scaler needs to know of a workload. A LeaderWorkerSet's replica is a group of pods.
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
        let live = LiveChildren::around(object, view)?;
        let (pods, has_ready_pod, is_unseen) = if object.key.kind == Kind::LeaderWorkerSet {
            // A worker has no probe, and is ready long before its group. The status names no
            // generation.
            let pods = pods::with_label(&live, SET_LABEL, &object.key.name);
            (pods, status.ready_replicas > Some(0), false)
        } else {
            let selector = spec.selector.match_labels?;
            let (label, value) = [keys::PART_LABEL, keys::APP_LABEL]
                .iter()
                .find_map(|key| selector.get_key_value(*key))?;
            let pods = pods::with_label(&live, label, value);
            let has_ready_pod = pods.iter().any(|pod| pod.is_ready);
            (
                pods,
                has_ready_pod,
                status.observed_generation < metadata.generation,
            )
        };
        let replicas = spec.replicas.unwrap_or(1);
        let is_refused = status
            .conditions
            .iter()
            .any(|condition| condition.r#type == "ReplicaFailure");
        let is_unmade = is_unseen || (pods.len() < replicas as usize && !is_refused);
        Some(Scaled {
            scaling: serde_json::from_str(metadata.annotation(gateway::SCALING)?).ok()?,
            replicas,
            has_ready_pod,
            is_loading: is_unmade
                || pods
                    .iter()
                    .any(|pod| !pod.is_ready && pod.problem.is_none()),
        })
    }
}
