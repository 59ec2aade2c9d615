//! The engine's second Deployment, which runs a release.

use salver_api::gateway::{CANDIDATE, CANDIDATE_SUFFIX, ServiceRoute};
use salver_api::llm::Spec;
use salver_api::{Kind, keys};

use super::gateway::{COMPONENT, has_tls};
use super::{Context, Outcome, names, status, workload};
use crate::core::state::{Stable, State};
use crate::core::{Child, Result};
use crate::gateway::Routing;
use crate::release::{Identity, Progress, Releaser, Versions, policy};
use crate::rollout::Rollout;

/// What a release adds to the rest of a plan.
#[derive(Default)]
pub(super) struct Released {
    /// `None` if the engine could not be built, which leaves a release as it is.
    pub progress: Option<Progress>,
    /// The percent of the requests that the second Deployment gets, if there is one.
    pub percent: Option<u32>,
    /// The percent for which it has pods.
    pub sized_for: Option<u32>,
    /// For the service's state, by the Deployment's name.
    pub stable: Option<(String, Stable)>,
    /// See [`crate::core::Plan::pending`].
    pub pending: Option<Child>,
}

impl Released {
    /// The stable version's model and adapters. Callers know no others until it is replaced.
    pub fn model_names(&self, cx: &Context) -> Vec<String> {
        let stored = self.stable.as_ref().and_then(|(_, it)| it.models.clone());
        stored.unwrap_or_else(|| cx.service.model_names().map(str::to_owned).collect())
    }
}

pub(super) fn candidate_name(cx: &Context) -> String {
    cx.name(&format!("-kserve{CANDIDATE_SUFFIX}"))
}

/// Why an edit could not run beside the stable version.
pub(super) fn obstacle(spec: &Spec, has_gateway: bool) -> Option<&'static str> {
    if !has_gateway {
        Some(policy::NO_GATEWAY)
    } else if spec.workload.worker.is_some() || spec.prefill.is_some() {
        Some("a service with a worker or with prefill cannot run twice")
    } else {
        None
    }
}

pub(super) fn check(cx: &Context, releaser: &Releaser, routing: &Routing) -> Result<()> {
    // A NetworkPolicy that comes during a release only holds that back.
    let has_gateway = (routing.is_enabled || routing.restriction.is_some()) && !has_tls(cx.view);
    let obstacle = obstacle(cx.spec(), has_gateway).filter(|_| releaser.is_on());
    obstacle.map_or(Ok(()), |it| Err(policy::unsupported(it)))
}

/// Replaces the engine's Deployment among `workloads` with those that are to run.
pub(super) fn split(
    cx: &Context,
    (releaser, rollout): (&Releaser, &Rollout),
    routing: &Routing,
    workloads: &mut Outcome,
) -> Released {
    let (name, next) = (workload::engines(cx).0.name(cx), candidate_name(cx));
    if !releaser.is_on() && !cx.live.owns(&cx.key(Kind::Deployment, &next)) {
        return Released {
            progress: Some(Progress::default()),
            ..Released::default()
        };
    }
    let mut taken = (workloads.children).extract_if(.., |(_, it)| {
        it.key.kind == Kind::Deployment && it.key.name == name
    });
    let Some(planned) = taken.next().and_then(|(_, it)| it.into_deployment()) else {
        return Released::default();
    };
    drop(taken);

    let identity = |name: &str, suffix: &str, serving: &str| Identity {
        name: name.to_owned(),
        labels: vec![
            (keys::PART_LABEL, format!("{}{suffix}", names::WORKLOAD)),
            (keys::SERVING.0, serving.to_owned()),
        ],
    };
    let identities = [
        identity(&name, "", keys::SERVING.1),
        identity(&next, CANDIDATE_SUFFIX, CANDIDATE),
    ];
    let mut versions = Versions::of(planned, identities, rollout, &cx.live);
    if releaser.is_on() {
        versions = versions.protected(stored(cx, &name).as_ref(), false);
    }
    let components = [(COMPONENT, versions)];
    let progress = releaser.advance(&components, rollout, routing.restriction.as_ref());
    let [(_, versions)] = components;
    let previous = routing
        .previous(COMPONENT)
        .and_then(|it| it.versions.get(1));
    let mut split = versions.split(progress.share, previous.map(|it| it.percent));

    if let Some(stable) = &mut split.stored {
        let own = || cx.service.model_names().map(str::to_owned).collect();
        let older = stable.models.take().or_else(|| routed_names(cx));
        stable.models = Some(older.filter(|_| split.is_older).unwrap_or_else(own));
    }
    let percent = (split.candidate.as_ref()).map(|it| it.percent * u32::from(it.is_unmixed));
    let sized_for = split.candidate.as_ref().map(|it| it.sized_for);
    let deployments = [split.stable].into_iter();
    let deployments = deployments.chain(split.candidate.map(|it| it.deployment));
    (workloads.children).extend(deployments.map(|it| (status::MAIN, it.into())));
    workloads.rollouts.extend(progress.verdict.clone());
    Released {
        progress: Some(progress),
        percent,
        sized_for,
        stable: split.stored.map(|it| (name, it)),
        pending: split.pending,
    }
}

/// A tenant can write the state, so its template gets the label that no spec can replace.
fn stored(cx: &Context, name: &str) -> Option<Stable> {
    let mut stable = State::of(&cx.service.metadata).stable.remove(name)?;
    (stable.template).set_label(keys::PART_OF_LLM.0, keys::PART_OF_LLM.1);
    Some(stable)
}

/// For a service that got its annotation together with the edit.
fn routed_names(cx: &Context) -> Option<Vec<String>> {
    let route = ServiceRoute::of(Some(&cx.previous.annotations))?;
    let mut names = Vec::from_iter(route.models.into_keys());
    names.sort_by_key(|name| Some(name) != route.base_model.as_ref());
    Some(names).filter(|names| !names.is_empty())
}
