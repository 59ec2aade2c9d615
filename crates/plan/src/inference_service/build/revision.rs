//! `canaryTrafficPercent` in Standard mode. While it is under 100, the Deployment keeps the pod
//! template that it has, and a second one runs the newest. The service's state has a copy of that
//! template, for when the Deployment is lost.

use k8s_openapi::api::apps::v1::DeploymentStrategy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::inference_service::Role;
use salver_api::{Kind, gateway, keys};

use crate::core::metadata::MetadataExt;
use crate::core::names::child_name;
use crate::core::resource::{Deployment, match_labels};
use crate::core::state::Stable;
use crate::core::{Child, PodTemplate, live};
use crate::health::deployment;
use crate::inference_service::resolve::ResolvedComponent;
use crate::inference_service::{Context, names};
use crate::rollout::Record;
use crate::workload::deployment::with_revision;
use crate::workload::{Workload, selector};

/// The name of a component's second Deployment. Its `app` label must fit.
pub(in crate::inference_service) fn name(component: &str) -> String {
    child_name(&names::app(component), gateway::CANDIDATE_SUFFIX)[names::app("").len()..].to_owned()
}

pub(in crate::inference_service) fn is_live(cx: &Context, role: Role) -> bool {
    cx.live
        .owns(&cx.key(Kind::Deployment, &name(&cx.name_of(role))))
}

/// The second Deployment.
pub(in crate::inference_service) struct Candidate {
    pub deployment: Deployment,
    /// The newest spec's workload.
    pub workload: Workload,
    pub percent: u32,
    /// Whether none of its pods is of an earlier candidate, which may have been rejected.
    pub is_unmixed: bool,
}

/// A component's Deployments.
pub(super) struct Split {
    pub stable: Deployment,
    /// What `stable` runs, if that is not the newest spec.
    pub older: Option<Workload>,
    pub candidate: Option<Candidate>,
    /// The stable version, for the service's state.
    pub stored: Option<Stable>,
    /// See [`crate::core::Plan::pending`].
    pub pending: Option<Child>,
}

impl Split {
    pub fn none(stable: Deployment) -> Split {
        Split {
            stable,
            older: None,
            candidate: None,
            stored: None,
            pending: None,
        }
    }
}

/// `planned` runs the newest spec. If that is to get only a share, it becomes the candidate.
pub(super) fn split(
    cx: &Context,
    component: &ResolvedComponent,
    planned: Deployment,
    last_percent: Option<u32>,
) -> Split {
    let workload = &component.workload;
    let share = workload.settings.canary_share();
    if component.workers.is_some() || (share.is_none() && !is_live(cx, component.role)) {
        return Split::none(with_revision(planned));
    }
    let next_name = name(&workload.name);
    let live: Option<live::Workload> = cx.live.child(Kind::Deployment, &workload.name);
    let next: Option<live::Workload> = cx.live.child(Kind::Deployment, &next_name);
    let (newest, pending) = settle_newest(cx, planned, live.as_ref(), next.as_ref());
    let newest_revision = revision(&newest.metadata);
    let runs_newest = |it: &Option<live::Workload>| {
        it.as_ref()
            .is_some_and(|it| revision(&it.metadata) == newest_revision)
    };

    let stored = share.and_then(|_| stable_version(cx, component, live.as_ref(), next.is_some()));
    let older = stored
        .as_ref()
        .filter(|it| it.revision.as_ref() != Some(&newest_revision));
    // A promoted candidate keeps its share until the stable pods have been replaced.
    let is_promoting = || {
        let rollout = deployment::observe(&cx.live, &workload.name, Vec::new()).latest;
        runs_newest(&next) && !(runs_newest(&live) && rollout.is_true())
    };
    let percent = match older.and(share) {
        Some(share) => Some(share.max(0) as u32),
        None => last_percent.filter(|_| is_promoting()),
    };
    let Some(percent) = percent else {
        return Split {
            stored,
            pending: pending.map(Child::from),
            ..Split::none(newest)
        };
    };

    let replicas = live
        .as_ref()
        .and_then(|live| live.spec.replicas)
        .unwrap_or(1);
    let as_candidate = |deployment| candidate_of(deployment, &next_name, replicas, percent);
    Split {
        stable: match older {
            Some(older) => running(newest.clone(), older, live.as_ref()),
            None => newest.clone(),
        },
        older: older.map(|it| Workload::pinned(&workload.name, &workload.settings, &it.template)),
        candidate: Some(Candidate {
            deployment: as_candidate(newest),
            workload: workload.clone(),
            percent,
            is_unmixed: next.is_none()
                || (runs_newest(&next) && !deployment::has_old_pods(&cx.live, &next_name)),
        }),
        pending: pending.map(|planned| as_candidate(planned).into()),
        stored,
    }
}

/// The version whose traffic a canary protects. A first revision that never worked has none.
fn stable_version(
    cx: &Context,
    component: &ResolvedComponent,
    live: Option<&live::Workload>,
    has_candidate: bool,
) -> Option<Stable> {
    let name = &component.workload.name;
    let stored = cx.state.stable.get(name);
    let has_worked = || {
        deployment::observe(&cx.live, name, Vec::new())
            .ready
            .is_true()
            || cx
                .previous
                .component(component.role)
                .is_some_and(|it| it.url.is_some())
    };
    let live = live.filter(|_| has_candidate || stored.is_some() || has_worked());
    let running = live.map(|live| Stable {
        revision: Some(revision(&live.metadata)),
        template: live.spec.template.clone().repeatable(),
        replicas: None,
    });
    running.or_else(|| stored.cloned())
}

/// `deployment`, with the template and the revision of an `older` version.
fn running(
    mut deployment: Deployment,
    older: &Stable,
    live: Option<&live::Workload>,
) -> Deployment {
    deployment.spec.template = older.template.clone();
    deployment.metadata.set_annotation(
        gateway::REVISION,
        older.revision.clone().unwrap_or_default(),
    );
    // Should the edit be undone, the record tells that this is the spec's version again.
    let record = live.and_then(|live| Record::of(&live.metadata));
    record.unwrap_or_default().put(&mut deployment.metadata);
    deployment
}

/// `deployment` under the candidate's `name`, with its `percent` of the stable `replicas`.
fn candidate_of(mut deployment: Deployment, name: &str, replicas: i32, percent: u32) -> Deployment {
    let share = (u64::from(replicas.unsigned_abs()) * u64::from(percent)).div_ceil(100);
    deployment.metadata.name = Some(name.to_owned());
    deployment
        .metadata
        .set_label(keys::APP_LABEL, names::app(name));
    let spec = &mut deployment.spec;
    rename(&mut spec.template, name);
    spec.selector = match_labels(selector(name));
    spec.replicas = Some(share.max(1).try_into().unwrap_or(i32::MAX));
    // An earlier candidate's pods get no requests, so they need not wait for their successors.
    spec.strategy = Some(DeploymentStrategy {
        type_: Some("Recreate".to_owned()),
        rolling_update: None,
    });
    deployment
}

/// Gives `planned` the revision of the spec's version. That is a live Deployment's, template and
/// all, if its inputs are the present ones: an upgrade of Salver makes no new revision. The second
/// result is what is then pending.
fn settle_newest(
    cx: &Context,
    mut planned: Deployment,
    live: Option<&live::Workload>,
    next: Option<&live::Workload>,
) -> (Deployment, Option<Deployment>) {
    let key = cx.key(Kind::Deployment, planned.name());
    let next = next.cloned().map(|mut next| {
        rename(&mut next.spec.template, &key.name);
        next
    });
    // Beside a candidate, a stable Deployment with no record is of an older spec.
    let live = live.filter(|live| next.is_none() || Record::of(&live.metadata).is_some());
    let decide = |live| cx.rollout.decide(&key, &planned.spec.template, live);
    let mut decisions = next.iter().chain(live).map(|it| (it, decide(Some(it))));
    let Some((same, decision)) = decisions.find(|(_, decision)| !decision.is_edited) else {
        let record = decide(None).record;
        record.put(&mut planned.metadata);
        return (with_revision(planned), None);
    };
    planned
        .metadata
        .set_annotation(gateway::REVISION, revision(&same.metadata));
    decision.record.put(&mut planned.metadata);
    if !decision.record.pending {
        return (planned, None);
    }
    let mut kept = planned.clone();
    kept.spec.template = same.spec.template.clone().repeatable();
    (kept, Some(planned))
}

/// A Deployment that ran before the gateway came has no revision of its own.
fn revision(deployment: &ObjectMeta) -> String {
    deployment
        .annotation(gateway::REVISION)
        .unwrap_or("unknown")
        .to_owned()
}

fn rename(template: &mut PodTemplate, name: &str) {
    template.set_name(name);
    template.set_label(keys::APP_LABEL, &names::app(name));
}
