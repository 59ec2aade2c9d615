//! What a Deployment says about its rollout.

use salver_api::condition::Truth;
use salver_api::{Kind, Reason, gateway};

use super::{Observed, pods};
use crate::core::LiveChildren;
use crate::core::conditions::Verdict;
use crate::core::live::Progress;
use crate::core::metadata::MetadataExt;

pub(crate) fn available(live: &LiveChildren, name: &str) -> i32 {
    live.child::<Progress>(Kind::Deployment, name)
        .and_then(|live| live.status.available_replicas)
        .unwrap_or(0)
}

/// Whether it may have pods of an earlier template that have not been told to stop.
pub(crate) fn has_old_pods(live: &LiveChildren, name: &str) -> bool {
    live.child(Kind::Deployment, name)
        .is_some_and(|deployment: Progress| {
            let status = &deployment.status;
            let updated = status
                .updated_replicas
                .or(status.observed_generation.map(|_| 0));
            !deployment.is_current() || status.replicas > updated.or(status.replicas)
        })
}

/// Whether the gateway would have a pod started for it.
pub(crate) fn wakes(live: &LiveChildren, name: &str) -> bool {
    live.child::<Progress>(Kind::Deployment, name)
        .is_some_and(|live| live.metadata.annotation(gateway::SCALING).is_some())
}

pub(crate) fn observe(live: &LiveChildren, name: &str, pods: Vec<pods::PodHealth>) -> Observed {
    let deployment: Progress = live.child(Kind::Deployment, name).unwrap_or_default();
    let Progress {
        metadata,
        spec,
        status,
    } = &deployment;
    let condition = |name: &str| deployment.condition(name).map(Verdict::from);
    let available = condition("Available");
    let progressing = condition("Progressing");
    let rolled_out = progressing
        .clone()
        .filter(|progress| progress.is_true() && progress.reason == "NewReplicaSetAvailable");
    let refused = condition("ReplicaFailure")
        .filter(Verdict::is_true)
        .map(|failure| Verdict {
            truth: Truth::False,
            ..failure
        });
    // A large model takes longer than a Deployment's deadline of ten minutes.
    let is_loading = (pods.first()).is_some_and(|pod| pod.is_downloading || pod.is_starting);
    let stalled = progressing
        .clone()
        .filter(|progress| progress.truth == Truth::False && !is_loading);
    let cause = refused
        .or_else(|| {
            pods.first()?
                .problem
                .as_ref()
                .map(pods::PodProblem::verdict)
        })
        .or(stalled);

    // `Available` is also true when the strategy allows every pod to be down, and every pod is.
    let wanted = spec.replicas.unwrap_or(1);
    let all_down = wanted > 0
        && status.available_replicas.unwrap_or(0) == 0
        && status.unavailable_replicas.unwrap_or(0) >= wanted;
    let starting = || {
        Verdict::no(
            Reason::Starting,
            format!("Deployment {name} has no available pod yet"),
        )
    };
    // Requests wait in the gateway while a model wakes.
    let wakes =
        cause.is_none() && rolled_out.is_some() && metadata.annotation(gateway::SCALING).is_some();
    let ready = match available.clone().or(rolled_out.clone()) {
        Some(available) if wakes || (available.is_true() && !all_down) => {
            rolled_out.clone().unwrap_or(available)
        }
        Some(available) if !available.is_true() => cause.clone().unwrap_or(available),
        _ => cause.clone().unwrap_or_else(starting),
    };
    let is_current = deployment.is_current();
    let latest = match cause.filter(|_| is_current) {
        Some(cause) => cause,
        None if is_current
            && ready.is_true()
            && (rolled_out.is_some() || progressing.is_none()) =>
        {
            Verdict::plain(Truth::True)
        }
        None => Verdict::new(
            Truth::Unknown,
            Reason::RollingOut,
            format!("Deployment {name} is rolling out"),
        ),
    };
    Observed {
        ready,
        latest,
        pods,
    }
}
