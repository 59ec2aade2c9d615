//! The objects that run a service's components, and the gateway's route to them.

mod config_map;
mod headless;
mod knative;
mod port_change;
pub(super) mod revision;

use std::collections::BTreeMap;

pub(super) use config_map::{config_maps, existing_model_list};
use salver_api::gateway::{Component, ServiceRoute};
use salver_api::inference_service::{Mode, Role, Traffic};

use super::resolve::{ResolvedComponent, canary_replicas};
use super::status::Report;
use super::{Context, gateway, validate};
use crate::core::resource::Deployment;
use crate::core::state::Stable;
use crate::core::{Child, Desired, Result};
use crate::gateway::{Routing, is_redirected, redirect, retiring_objects, with_scaling};
use crate::release::{Progress, Split, policy};
use crate::workload::{self, Scaler, Workload, collector, deployment, service};

/// The result of building the components.
#[derive(Default)]
pub(super) struct Built {
    pub desired: Desired,
    pub route: ServiceRoute,
    /// The version of each component that callers of its Service have. No canary is among them.
    pub serving: Vec<(Role, Workload)>,
    /// For [`crate::core::state::State::stable`].
    pub stable: BTreeMap<String, Stable>,
    /// In Standard mode, how each component's traffic is split, if it is.
    pub traffic: Vec<(Role, Option<Vec<Traffic>>)>,
    pub progress: Progress,
}

impl Built {
    fn and(mut self, other: Built) -> Built {
        self.desired = self.desired.and(other.desired);
        self.route.components.extend(other.route.components);
        self.serving.extend(other.serving);
        self.stable.extend(other.stable);
        self.traffic.extend(other.traffic);
        self
    }
}

pub(super) fn all(
    cx: &Context,
    report: &Report,
    components: Vec<ResolvedComponent>,
    routing: &Routing,
) -> Result<Built> {
    let builder = Builder {
        cx,
        report,
        routing,
        components: &components,
    };
    let progress = builder.release()?;
    let mut built = Built::default();
    for component in &components {
        let earlier = &built.route.components;
        let next = match cx.mode {
            Mode::Standard if component.is_canary => {
                builder.canary(&component.workload, earlier)?
            }
            Mode::Standard => builder.stable(component, &progress, earlier)?,
            _ => knative::build(cx, component, report),
        };
        built = built.and(next);
    }
    let entry = cx.service.entry();
    built
        .route
        .components
        .sort_by_key(|component| component.name != entry.as_str());
    built
        .desired
        .kept
        .extend(retiring_objects(&built.route, &cx.live));
    Ok(Built { progress, ..built })
}

/// Builds the components of a service in Standard mode.
pub(super) struct Builder<'a> {
    pub cx: &'a Context<'a>,
    pub report: &'a Report,
    pub routing: &'a Routing<'a>,
    pub components: &'a [ResolvedComponent],
}

impl Builder<'_> {
    /// One release covers every component that an edit has changed.
    fn release(&self) -> Result<Progress> {
        let Builder { cx, routing, .. } = *self;
        if !cx.releaser.is_on() {
            return Ok(Progress::default());
        }
        let has_gateway = cx.mode == Mode::Standard
            && (self.components.iter())
                .all(|it| workload::gateway::has_revisions(&cx.owner(), &it.workload, routing));
        if let Some(obstacle) = validate::release::obstacle(&cx.service, has_gateway) {
            return Err(policy::unsupported(obstacle));
        }
        let versions = |it: &ResolvedComponent| {
            let versions = revision::versions(cx, it, self.planned(it)?);
            Ok((it.role.as_str(), versions))
        };
        let all: Result<Vec<_>> = self.components.iter().map(versions).collect();
        Ok((cx.releaser).advance(&all?, &cx.rollout, routing.restriction.as_ref()))
    }

    fn planned(&self, component: &ResolvedComponent) -> Result<Deployment> {
        let is_fixed = Scaler::of(&component.workload)? == Scaler::None;
        let replicas = self.minimum(component).filter(|_| is_fixed);
        Ok(deployment::build(
            &self.cx.owner(),
            &component.workload,
            replicas,
        ))
    }

    /// `earlier` is what the gateway's route has so far.
    fn stable(
        &self,
        component: &ResolvedComponent,
        progress: &Progress,
        earlier: &[Component],
    ) -> Result<Built> {
        let Builder { cx, routing, .. } = *self;
        let ResolvedComponent {
            role,
            workload: newest,
            ..
        } = component;
        let owner = &cx.owner();
        let scaler = Scaler::of(newest)?;
        let minimum = self.minimum(component);
        let planned = self.planned(component)?;
        let split = if workload::gateway::has_revisions(owner, newest, routing) {
            revision::split(
                cx,
                component,
                planned,
                progress,
                self.report.last_share(*role),
            )
        } else {
            Split::none(planned)
        };

        // Until the canary is promoted, callers have the stable version's ports.
        let older = (split.is_older)
            .then(|| Workload::pinned(&newest.name, &newest.settings, &split.stable.spec.template));
        let serving = older.as_ref().unwrap_or(newest);
        let mut connection = gateway::connect(
            self,
            *role,
            serving,
            scaler,
            split.candidate.as_ref().map(|it| (it, newest)),
            earlier,
        )?;
        if let Some(component) = connection.component.as_mut().filter(|_| split.is_older) {
            component.trial.clone_from(&progress.trial);
        }
        let mut service = service::build(owner, serving);
        if connection.component.as_ref().is_some_and(is_redirected) {
            service = redirect(service);
        }
        // On the gateway, a promoted candidate takes the requests while the ports change.
        let is_alone = split.candidate.is_none();
        let previous = routing.previous(role.as_str()).filter(|_| is_alone);
        let majority = port_change::majority(cx, &service, previous);
        if (connection.component.as_ref()).is_some_and(|it| it.redirect.is_some()) {
            service = service::with_named_targets(service, serving);
        }
        if let Some(majority) = majority {
            service = majority.apply_to_service(service);
            if is_alone {
                connection.component = connection.component.map(|it| majority.apply_to_route(it));
            }
        }

        let scaling = connection.scaling;
        let scaler = if scaling.is_some() {
            Scaler::External
        } else {
            scaler
        };
        let mut children = vec![
            service.into(),
            with_scaling(split.stable, scaling.clone(), &cx.live).into(),
        ];
        children.extend(split.candidate.map(|candidate| {
            let share = scaling.map(|all| all.for_candidate(candidate.sized_for));
            Child::from(with_scaling(candidate.deployment, share, &cx.live))
        }));
        children.extend(collector::build(owner, newest)?);
        children.extend(scaler.build(owner, newest, minimum)?);
        let desired = Desired {
            children,
            pending: Vec::from_iter(split.pending),
            ..Desired::default()
        };
        Ok(Built {
            desired: desired.and(self.workers(component)),
            route: ServiceRoute {
                components: Vec::from_iter(connection.component),
                ..ServiceRoute::default()
            },
            serving: vec![(*role, older.unwrap_or_else(|| newest.clone()))],
            stable: BTreeMap::from_iter(split.stored.map(|it| (newest.name.clone(), it))),
            traffic: vec![(*role, connection.traffic)],
            ..Built::default()
        })
    }

    /// A named canary has a fixed number of pods. If the predictor sleeps, it sleeps and wakes with
    /// that.
    fn canary(&self, canary: &Workload, earlier: &[Component]) -> Result<Built> {
        let cx = self.cx;
        let owner = &cx.owner();
        let scaler = match Scaler::of(canary)? {
            Scaler::Keda => Scaler::None,
            other => other,
        };
        let minimum = canary.settings.min_replicas;
        let name = Role::Predictor.as_str();
        let sleeps = scaler == Scaler::Hpa
            && cx.service.spec.predictor.component.minimum() == 0
            && earlier
                .iter()
                .any(|it| it.name == name && it.is_scaled && is_redirected(it));
        let scaling = sleeps.then(|| workload::gateway::scaling(owner, name, &canary.settings));
        let deployment =
            deployment::build(owner, canary, minimum.filter(|_| scaler == Scaler::None));
        let mut service = service::build(owner, canary);
        let component = gateway::connect_canary(self, canary, earlier)?;
        if let Some(component) = &component {
            if is_redirected(component) {
                service = redirect(service);
            }
            service = service::with_named_targets(service, canary);
        }
        if let Some(majority) = port_change::majority(cx, &service, self.routing.previous(name)) {
            service = majority.apply_to_service(service);
        }

        let scaler = if sleeps { Scaler::External } else { scaler };
        let mut children = vec![
            service.into(),
            with_scaling(deployment, scaling, &cx.live).into(),
        ];
        children.extend(collector::build(owner, canary)?);
        children.extend(scaler.build(owner, canary, minimum)?);
        Ok(Built {
            desired: Desired::children(children),
            route: ServiceRoute {
                components: Vec::from_iter(component),
                ..ServiceRoute::default()
            },
            ..Built::default()
        })
    }

    fn workers(&self, component: &ResolvedComponent) -> Desired {
        let Some(workers) = &component.workers else {
            return Desired::default();
        };
        let head = &component.workload;
        let deployment = deployment::build_workers(&self.cx.owner(), head, workers);
        Desired::children([deployment.into()]).and(headless::build(self.cx, head))
    }

    /// The replicas of ready canaries count towards the stable predictor's minimum.
    fn minimum(&self, component: &ResolvedComponent) -> Option<i32> {
        let minimum = component.workload.settings.min_replicas?;
        let service = &self.cx.service;
        let canaries = service
            .canaries()
            .iter()
            .zip(&self.report.status.canary_statuses);
        let ready =
            canaries.filter(|(_, status)| status.ready && component.role == Role::Predictor);
        let replicas = ready.map(|(canary, _)| canary_replicas(&service.spec.predictor, canary));
        Some(match replicas.fold(0, i32::saturating_add) {
            taken @ 1.. => minimum.saturating_sub(taken).max(1),
            _ => minimum,
        })
    }
}
