//! A component's second Deployment in Standard mode, for a release or for `canaryTrafficPercent`.

use salver_api::inference_service::Role;
use salver_api::{Kind, gateway, keys};

use crate::core::names::child_name;
use crate::core::resource::Deployment;
use crate::inference_service::resolve::ResolvedComponent;
use crate::inference_service::{Context, names};
use crate::release::{Identity, Progress, Share, Split, Versions};
use crate::workload::deployment::with_revision;

/// The name of a component's second Deployment. Its `app` label must fit.
pub(in crate::inference_service) fn name(component: &str) -> String {
    child_name(&names::app(component), gateway::CANDIDATE_SUFFIX)[names::app("").len()..].to_owned()
}

pub(in crate::inference_service) fn is_live(cx: &Context, role: Role) -> bool {
    cx.live
        .owns(&cx.key(Kind::Deployment, &name(&cx.name_of(role))))
}

/// `planned` runs the newest spec.
pub(super) fn versions<'a>(
    cx: &'a Context,
    component: &ResolvedComponent,
    planned: Deployment,
) -> Versions<'a> {
    let stable = &component.workload.name;
    let identities = [stable.clone(), name(stable)].map(|name| Identity {
        labels: vec![(keys::APP_LABEL, names::app(&name))],
        name,
    });
    let versions = Versions::of(planned, identities, &cx.rollout, &cx.live);
    if !cx.releaser.is_on() && component.workload.settings.canary_share().is_none() {
        return versions;
    }
    let status = cx.previous.component(component.role);
    let has_worked = status.is_some_and(|it| it.url.is_some());
    versions.protected(cx.state.stable.get(stable), has_worked)
}

/// If the newest spec is to get only a share, it becomes the candidate.
pub(super) fn split(
    cx: &Context,
    component: &ResolvedComponent,
    planned: Deployment,
    progress: &Progress,
    last_percent: Option<u32>,
) -> Split {
    let by_hand = component.workload.settings.canary_share().map(|percent| {
        let now = percent.max(0) as u32;
        Share::Percent {
            now,
            sized_for: now,
            is_unmixed: false,
        }
    });
    let is_plain = by_hand.is_none() && !cx.releaser.is_on() && !is_live(cx, component.role);
    if component.workers.is_some() || is_plain {
        return Split::none(with_revision(planned));
    }
    versions(cx, component, planned).split(progress.share.or(by_hand), last_percent)
}
