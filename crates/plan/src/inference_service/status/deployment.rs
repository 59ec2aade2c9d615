//! Standard mode: what Deployments say about a component.

use salver_api::condition::Truth;
use salver_api::inference_service::{CanaryStatus, Role};
use salver_api::{Reason, keys};

use crate::core::conditions::Verdict;
use crate::health::{Observed, deployment, pods};
use crate::inference_service::build::revision;
use crate::inference_service::{Context, names};

pub(super) fn observe(cx: &Context, role: Role) -> Observed {
    let name = cx.name_of(role);
    let mut observed = one(cx, &name, &name);
    if role == Role::Predictor && cx.service.spec.predictor.worker_spec.is_some() {
        let workers = one(
            cx,
            &names::workers(cx.service.name()),
            &format!("{name}-worker"),
        );
        let both = |head: Verdict, workers: Verdict| {
            if workers.is_true() {
                head
            } else {
                Verdict::all([head, workers])
            }
        };
        let message = (observed.ready.is_true() && workers.ready.is_true()).then(|| {
            format!(
                "predictor-container: {}, worker-container: {}",
                observed.ready.message, workers.ready.message
            )
        });
        let ready = both(observed.ready, workers.ready);
        observed = Observed {
            ready: Verdict {
                message: message.unwrap_or(ready.message),
                ..ready
            },
            latest: both(observed.latest, workers.latest),
            ..observed
        };
    }
    if revision::is_live(cx, role) {
        let next = revision::name(&name);
        let next = one(cx, &next, &next);
        observed.latest = Verdict::all([next.latest, observed.latest]);
        observed.pods.splice(..0, next.pods);
    }
    observed
}

fn one(cx: &Context, name: &str, app: &str) -> Observed {
    deployment::observe(
        &cx.live,
        name,
        pods::with_label(&cx.live, keys::APP_LABEL, &names::app(app)),
    )
}

pub(super) fn observe_canaries(cx: &Context) -> (Vec<CanaryStatus>, Option<Verdict>) {
    let (mut statuses, mut waiting) = (Vec::new(), None);
    for canary in cx.service.canaries() {
        let variant = canary.predictor.variant();
        let name = names::component(cx.service.name(), Role::Predictor, variant);
        let is_asleep =
            || deployment::wakes(&cx.live, &name) && one(cx, &name, &name).ready.is_true();
        let ready = deployment::available(&cx.live, &name) > 0 || is_asleep();
        if !ready {
            waiting.get_or_insert_with(|| {
                Verdict::no(
                    Reason::CanariesNotReady,
                    one(cx, &name, &name).ready.message,
                )
            });
        }
        let name = variant.unwrap_or_default().to_owned();
        statuses.push(CanaryStatus {
            name,
            ready,
            traffic_percent: canary.traffic_percent,
            ..CanaryStatus::default()
        });
    }
    let verdict = (!statuses.is_empty())
        .then(|| waiting.unwrap_or(Verdict::new(Truth::True, Reason::AllCanariesReady, "")));
    (statuses, verdict)
}
