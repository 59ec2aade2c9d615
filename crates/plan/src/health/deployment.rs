//! What a Deployment says about its rollout.

use k8s_openapi::api::apps::v1::DeploymentStatus;
use salver_api::condition::Truth;
use salver_api::{Kind, StringMap, gateway};
use serde::Deserialize;

use super::{Observed, pods};
use crate::conditions::Verdict;
use crate::family::Family;

/// A Deployment without its pod template, which is most of it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Live {
    metadata: Metadata,
    spec: Spec,
    status: DeploymentStatus,
}

#[derive(Default, Deserialize)]
struct Metadata {
    generation: Option<i64>,
    #[serde(default)]
    annotations: StringMap,
}

#[derive(Default, Deserialize)]
struct Spec {
    replicas: Option<i32>,
}

pub(crate) fn available(live: &Family, name: &str) -> i32 {
    live.child::<Live>(Kind::Deployment, name)
        .and_then(|live| live.status.available_replicas)
        .unwrap_or(0)
}

/// Whether it may have pods of an earlier template that have not been told to stop.
pub(crate) fn has_old_pods(live: &Family, name: &str) -> bool {
    live.child(Kind::Deployment, name).is_some_and(
        |Live {
             metadata, status, ..
         }| {
            status
                .observed_generation
                .is_some_and(|seen| Some(seen) < metadata.generation)
                || status.replicas
                    > status
                        .updated_replicas
                        .or(status.observed_generation.map(|_| 0))
                        .or(status.replicas)
        },
    )
}

/// Whether the gateway would have a pod started for it.
pub(crate) fn wakes(live: &Family, name: &str) -> bool {
    live.child::<Live>(Kind::Deployment, name)
        .is_some_and(|live| live.metadata.annotations.contains_key(gateway::SCALING))
}

pub(crate) fn observe(live: &Family, name: &str, pods: Vec<pods::Seen>) -> Observed {
    let Live {
        metadata,
        spec,
        status,
    } = live.child(Kind::Deployment, name).unwrap_or_default();
    let condition = |name: &str| {
        let found = status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == name)?;
        Some(Verdict::new(
            found.status.clone().into(),
            found.reason.clone().unwrap_or_default(),
            found.message.clone().unwrap_or_default(),
        ))
    };
    let (available, progressing) = (condition("Available"), condition("Progressing"));
    let rolled_out = progressing
        .clone()
        .filter(|progress| progress.holds() && progress.reason == "NewReplicaSetAvailable");
    let refused = condition("ReplicaFailure")
        .filter(Verdict::holds)
        .map(|failure| Verdict {
            truth: Truth::False,
            ..failure
        });
    let stalled = progressing
        .clone()
        .filter(|progress| progress.truth == Truth::False);
    let cause = refused
        .or_else(|| pods.first()?.trouble.as_ref().map(pods::Trouble::verdict))
        .or(stalled);

    // `Available` is also true when the strategy allows every pod to be down, and every pod is.
    let wanted = spec.replicas.unwrap_or(1);
    let all_down = wanted > 0
        && status.available_replicas.unwrap_or(0) == 0
        && status.unavailable_replicas.unwrap_or(0) >= wanted;
    let starting = || {
        Verdict::no(
            "Starting",
            format!("Deployment {name} has no available pod yet"),
        )
    };
    // Requests wait in the gateway while a model wakes.
    let wakes = cause.is_none()
        && rolled_out.is_some()
        && metadata.annotations.contains_key(gateway::SCALING);
    let ready = match available.clone().or(rolled_out.clone()) {
        Some(available) if wakes || (available.holds() && !all_down) => {
            rolled_out.clone().unwrap_or(available)
        }
        Some(available) if !available.holds() => cause.clone().unwrap_or(available),
        _ => cause.clone().unwrap_or_else(starting),
    };
    let is_current = status
        .observed_generation
        .is_none_or(|seen| Some(seen) >= metadata.generation);
    let latest = match cause.filter(|_| is_current) {
        Some(cause) => cause,
        None if is_current && ready.holds() && (rolled_out.is_some() || progressing.is_none()) => {
            Verdict::plain(Truth::True)
        }
        None => Verdict::new(
            Truth::Unknown,
            "RollingOut",
            format!("Deployment {name} is rolling out"),
        ),
    };
    Observed {
        ready,
        latest,
        pods,
    }
}
