//! Standard mode: what Deployments say about a component.

use k8s_openapi::api::apps::v1::DeploymentStatus;
use salver_api::condition::Truth;
use salver_api::inference_service::{CanaryStatus, Role};
use salver_api::{Kind, keys};
use serde::Deserialize;

use super::{Observed, pods};
use crate::conditions::Verdict;
use crate::service::{Context, names};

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
}

#[derive(Default, Deserialize)]
struct Spec {
    replicas: Option<i32>,
}

pub(super) fn observe(cx: &Context, role: Role) -> Observed {
    let name = cx.name_of(role);
    let mut observed = one(cx, &name, &name);
    if role == Role::Predictor && cx.service.spec.predictor.worker_spec.is_some() {
        let workers = one(cx, &names::workers(cx.service.name()), &format!("{name}-worker"));
        let both = |head: Verdict, workers: Verdict| if workers.holds() { head } else { Verdict::all([head, workers]) };
        let message = (observed.ready.holds() && workers.ready.holds()).then(|| {
            format!("predictor-container: {}, worker-container: {}", observed.ready.message, workers.ready.message)
        });
        let ready = both(observed.ready, workers.ready);
        observed = Observed {
            ready: Verdict { message: message.unwrap_or(ready.message), ..ready },
            latest: both(observed.latest, workers.latest),
            ..observed
        };
    }
    observed
}

fn one(cx: &Context, name: &str, app: &str) -> Observed {
    let Live { metadata, spec, status } = cx.child(Kind::Deployment, name).unwrap_or_default();
    let pods = pods::with_label(cx, keys::APP_LABEL, &names::app(app));
    let condition = |name: &str| {
        let found = status.conditions.iter().flatten().find(|condition| condition.type_ == name)?;
        Some(Verdict::new(
            found.status.clone().into(),
            found.reason.clone().unwrap_or_default(),
            found.message.clone().unwrap_or_default(),
        ))
    };
    let (available, progressing) = (condition("Available"), condition("Progressing"));
    let rolled_out =
        progressing.clone().filter(|progress| progress.holds() && progress.reason == "NewReplicaSetAvailable");
    let refused =
        condition("ReplicaFailure").filter(Verdict::holds).map(|failure| Verdict { truth: Truth::False, ..failure });
    let stalled = progressing.clone().filter(|progress| progress.truth == Truth::False);
    let cause = refused.or_else(|| pods.first()?.trouble.as_ref().map(pods::Trouble::verdict)).or(stalled);

    // `Available` is also true when the strategy allows every pod to be down, and every pod is.
    let wanted = spec.replicas.unwrap_or(1);
    let all_down =
        wanted > 0 && status.available_replicas.unwrap_or(0) == 0 && status.unavailable_replicas.unwrap_or(0) >= wanted;
    let starting = || Verdict::no("Starting", format!("Deployment {name} has no available pod yet"));
    let ready = match available.clone().or(rolled_out.clone()) {
        Some(available) if available.holds() && !all_down => rolled_out.clone().unwrap_or(available),
        Some(available) if !available.holds() => cause.clone().unwrap_or(available),
        _ => cause.clone().unwrap_or_else(starting),
    };
    let is_current = status.observed_generation.is_none_or(|seen| Some(seen) >= metadata.generation);
    let latest = match cause.filter(|_| is_current) {
        Some(cause) => cause,
        None if is_current && ready.holds() && (rolled_out.is_some() || progressing.is_none()) => {
            Verdict::plain(Truth::True)
        }
        None => Verdict::new(Truth::Unknown, "RollingOut", format!("Deployment {name} is rolling out")),
    };
    Observed { ready, latest, pods }
}

pub(super) fn observe_canaries(cx: &Context) -> (Vec<CanaryStatus>, Option<Verdict>) {
    let (mut statuses, mut waiting) = (Vec::new(), None);
    for canary in cx.service.canaries() {
        let variant = canary.predictor.variant();
        let name = names::component(cx.service.name(), Role::Predictor, variant);
        let ready = cx
            .child::<Live>(Kind::Deployment, &name)
            .and_then(|live| live.status.available_replicas)
            .is_some_and(|count| count > 0);
        if !ready {
            waiting.get_or_insert_with(|| Verdict::no("CanariesNotReady", one(cx, &name, &name).ready.message));
        }
        let name = variant.unwrap_or_default().to_owned();
        statuses.push(CanaryStatus { name, ready, traffic_percent: canary.traffic_percent, ..CanaryStatus::default() });
    }
    let verdict = (!statuses.is_empty()).then(|| waiting.unwrap_or(Verdict::new(Truth::True, "AllCanariesReady", "")));
    (statuses, verdict)
}
