//! Knative mode: what a Knative Service says about a component.

use salver_api::condition::{self, Truth};
use salver_api::inference_service::{ComponentStatus, Role};
use salver_api::{Kind, keys};

use crate::core::conditions::{Conditions, Verdict};
use crate::core::live::{Progress, ProgressStatus};
use crate::core::pod::given;
use crate::health::{Observed, pods};
use crate::inference_service::Context;

/// The conditions for a component's route and for its configuration.
pub(super) fn condition_names(role: Role) -> [String; 2] {
    let route = if role == Role::Explainer {
        "Routes"
    } else {
        "Route"
    };
    [
        format!("{}{route}Ready", role.title()),
        format!("{}ConfigurationReady", role.title()),
    ]
}

pub(super) fn observe(
    cx: &Context,
    role: Role,
    status: &mut ComponentStatus,
    conditions: &mut Conditions,
) -> Observed {
    let name = cx.name_of(role);
    let found = cx.live.child(Kind::KnativeService, &name);
    if found.is_none() {
        // The next Knative Service gives the same names to other revisions.
        status.latest_rolledout_revision = None;
        status.previous_rolledout_revision = None;
    }
    let found: Progress = found.unwrap_or_default();
    let is_current = found.is_current();
    let Progress {
        spec, status: live, ..
    } = found;
    let pods = pods::with_label(
        &cx.live,
        keys::KNATIVE_REVISION_LABEL,
        given(&live.latest_created_revision_name).unwrap_or_default(),
    );
    let condition = |name| condition::find(&live.conditions, name).map(Verdict::from);
    let explained = |verdict: Option<Verdict>| {
        let problem = pods
            .first()
            .and_then(|pod| pod.problem.as_ref())
            .map(pods::PodProblem::verdict);
        let verdict = verdict.unwrap_or(Verdict::plain(Truth::Unknown));
        problem.filter(|_| !verdict.is_true()).unwrap_or(verdict)
    };
    let [route, configuration] = condition_names(role);
    conditions.set(&route, condition("RoutesReady"));
    conditions.set(&configuration, condition("ConfigurationsReady"));
    // Knative's own `Ready` also falls when a new revision is not ready, though an old one keeps
    // serving.
    let is_serving = live.latest_ready_revision_name.is_some() && conditions.get(&route).is_true();
    let ready = explained(condition("Ready"));
    let ready = if is_serving && !ready.is_true() {
        Verdict::plain(Truth::True)
    } else {
        ready
    };
    let latest = match explained(condition("ConfigurationsReady")) {
        verdict if is_current && !verdict.message.is_empty() && !verdict.is_true() => verdict,
        verdict if is_current && verdict.is_true() => Verdict::plain(Truth::True),
        verdict => Verdict::with_text(
            verdict.truth.min(Truth::Unknown),
            format!("{configuration} not ready"),
            "",
        ),
    };
    // A restore has lost the status, and kept the split.
    if status.latest_rolledout_revision.is_none() {
        status.latest_rolledout_revision = spec
            .traffic
            .into_iter()
            .find_map(|target| target.revision_name);
    }
    // This also reads a status that lags behind the spec, since the write that made it lag may
    // itself have been planned from this rollout.
    track_rollout(status, &live);
    if ready.is_true() {
        status.url = live.url.or(status.url.take());
        status.address = live.address.or(status.address.take());
    }
    status.latest_created_revision = live.latest_created_revision_name;
    status.latest_ready_revision = live.latest_ready_revision_name;
    status.traffic = live.traffic;
    Observed {
        ready,
        latest,
        pods,
    }
}

/// Remembers which revision last had all the traffic, and the one before it, to roll back to.
fn track_rollout(status: &mut ComponentStatus, live: &ProgressStatus) {
    let ready = &live.latest_ready_revision_name;
    let to_ready = || {
        live.traffic
            .iter()
            .flatten()
            .filter(|target| target.revision_name == *ready)
    };
    let Some(percent) = to_ready()
        .find(|target| target.latest_revision == Some(true))
        .and_then(|target| target.percent)
    else {
        return;
    };
    if status.latest_rolledout_revision != *ready {
        if percent == 100 {
            status.previous_rolledout_revision =
                std::mem::replace(&mut status.latest_rolledout_revision, ready.clone());
        }
    } else if percent < 100
        && live.latest_created_revision_name == *ready
        && to_ready()
            .filter_map(|target| target.percent)
            .fold(0, i64::saturating_add)
            == 100
        && status.previous_rolledout_revision.is_some()
    {
        // The percentage was lowered with no new revision, so both targets are the same one: that
        // asks for a rollback.
        status
            .latest_rolledout_revision
            .clone_from(&status.previous_rolledout_revision);
    }
}

pub(super) fn routes_ready(cx: &Context, conditions: &Conditions) -> Verdict {
    let routes = cx.service.components().map(|(role, _)| {
        let [route, _] = condition_names(role);
        Verdict::with_text(
            conditions.get(&route).truth,
            format!("{route} not ready"),
            "",
        )
    });
    routes
        .filter(|route| !route.is_true())
        .last()
        .unwrap_or(Verdict::plain(Truth::True))
}
