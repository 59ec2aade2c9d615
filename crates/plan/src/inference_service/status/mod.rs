//! The status: a function of the spec, the observed children and the previous status.
//!
//! `Ready` says whether a request will be served. `LatestDeploymentReady` says whether the newest
//! spec is what serves it. So a bad update turns only the second false, while the old pods carry
//! on.

mod deployment;
mod knative;
mod model;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::condition::Truth;
use salver_api::inference_service::{Address, ComponentStatus, Mode, Role, Status, Traffic};
use salver_api::{Kind, Reason};

use super::Context;
use super::route::Routes;
use crate::core::conditions::{Conditions, Verdict, readiness_event};
use crate::core::{Event, Key, Obstacle, Plan, PlanFailure};
use crate::health::image_volume_caveat;

const READY: &str = "Ready";
const INGRESS: &str = "IngressReady";
const LATEST: &str = "LatestDeploymentReady";
const CANARIES: &str = "CanaryPredictorReady";
const STOPPED: &str = "Stopped";
const MAJOR: [&str; 3] = [READY, "PredictorReady", INGRESS];

fn ready_condition(role: Role) -> String {
    format!("{}Ready", role.title())
}

/// A status before its `Ready` is summed up. Builders read it, and what they find is added after.
pub(super) struct Report {
    pub status: Status,
    events: Vec<Event>,
    conditions: Conditions,
}

impl Report {
    pub fn new(cx: &Context) -> Report {
        let status = Status {
            deployment_mode: Some(cx.mode.as_str().to_owned()),
            ..cx.previous.clone()
        };
        let mut conditions = Conditions::from_previous(&status.conditions);
        for name in MAJOR {
            conditions.set(name, conditions.get(name));
        }
        Report {
            status,
            events: Vec::new(),
            conditions,
        }
    }

    pub fn readiness(&self, role: Role) -> Verdict {
        self.conditions.get(&ready_condition(role))
    }

    /// The share that a component's candidate was last given.
    pub fn last_share(&self, role: Role) -> Option<u32> {
        self.status
            .component(role)?
            .traffic
            .as_ref()?
            .first()?
            .percent?
            .try_into()
            .ok()
    }

    pub fn with_hosts(mut self, verdict: Option<Verdict>) -> Report {
        self.conditions.set(crate::hosts::CONDITION, verdict);
        self
    }

    /// While a release keeps the stable version, that is why the newest spec does not serve.
    pub fn with_release(mut self, verdict: Option<Verdict>) -> Report {
        if verdict.is_some() {
            self.conditions.set(LATEST, verdict);
        }
        self
    }

    pub fn with_traffic(mut self, splits: Vec<(Role, Option<Vec<Traffic>>)>) -> Report {
        for (role, traffic) in splits {
            self.component_mut(role).traffic = traffic;
        }
        self
    }

    pub fn with_routes(mut self, routes: Routes) -> Report {
        for (role, url) in routes.component_urls {
            self.component_mut(role).url = Some(url);
        }
        if let Some(endpoint) = routes.endpoint {
            self.status.url = Some(endpoint.url);
            self.status.address = Some(Address {
                url: Some(endpoint.address),
                ..Address::default()
            });
        }
        if let Some(verdict) = routes.verdict {
            self.conditions.set(INGRESS, verdict);
        }
        self.events.extend(routes.events);
        self
    }

    fn component_mut(&mut self, role: Role) -> &mut ComponentStatus {
        self.status
            .components
            .entry(role.as_str().to_owned())
            .or_default()
    }

    pub fn with_runtime(mut self, runtime: Option<&Key>) -> Report {
        let name = |kind| {
            runtime
                .filter(|key| key.kind == kind)
                .map(|key| key.name.clone())
        };
        self.status.serving_runtime_name = name(Kind::ServingRuntime);
        self.status.cluster_serving_runtime_name = name(Kind::ClusterServingRuntime);
        self
    }

    /// Names the runtime that would serve the model, if one would.
    pub fn with_likely_runtime(self, cx: &Context) -> Report {
        match super::resolve::runtime(cx).filter(|_| cx.mode != Mode::ModelMesh) {
            Some(runtime) => self.with_runtime(Some(&runtime)),
            None => self,
        }
    }

    /// Reads the children. It needs only their names, so it works even when they cannot be built.
    pub fn observe(cx: &Context) -> Report {
        let mut report = Report::new(cx);
        report.conditions.set(STOPPED, Verdict::plain(Truth::False));
        report
            .conditions
            .set("OciImageVolumeCompatible", image_volume_caveat(cx.view));
        let mut rollouts = Vec::new();
        for role in Role::ALL
            .into_iter()
            .filter(|role| cx.mode != Mode::ModelMesh || *role != Role::Predictor)
        {
            if cx.service.component(role).is_none() {
                report.forget(role);
                continue;
            }
            let status = report
                .status
                .components
                .entry(role.as_str().to_owned())
                .or_default();
            let observed = match cx.mode {
                Mode::Standard => deployment::observe(cx, role),
                _ => knative::observe(cx, role, status, &mut report.conditions),
            };
            if role == Role::Predictor {
                model::observe(&mut report.status.model_status, &observed, cx.mode);
            }
            report
                .conditions
                .set(&ready_condition(role), observed.ready);
            rollouts.push(observed.latest);
        }
        report.conditions.set(LATEST, Verdict::all(rollouts));
        if cx.mode == Mode::Knative {
            report
                .conditions
                .set("RoutesReady", knative::routes_ready(cx, &report.conditions));
        }
        let (statuses, verdict) = deployment::observe_canaries(cx);
        report.status.canary_statuses = statuses;
        report.conditions.set(CANARIES, verdict);
        report
    }

    fn forget(&mut self, role: Role) {
        self.status.components.remove(role.as_str());
        for name in knative::condition_names(role)
            .into_iter()
            .chain([ready_condition(role)])
        {
            self.conditions.set(&name, None);
        }
    }

    pub fn stopped(cx: &Context) -> Report {
        let mut report = Report::new(cx);
        let stopped = Verdict::no(Reason::Stopped, "");
        if cx.mode != Mode::ModelMesh {
            report.status = Status {
                deployment_mode: report.status.deployment_mode.take(),
                ..Status::default()
            };
            report.conditions = Conditions::default();
            report
                .conditions
                .set(&ready_condition(Role::Predictor), stopped.clone());
        }
        for (role, _) in cx.service.components().skip(1) {
            report.forget(role);
            report
                .conditions
                .set(&ready_condition(role), stopped.clone());
        }
        let (canaries, verdict) = deployment::observe_canaries(cx);
        report.status.canary_statuses = canaries;
        report
            .conditions
            .set(CANARIES, verdict.map(|_| stopped.clone()));
        report.conditions.set(INGRESS, stopped);
        report.conditions.set(STOPPED, Verdict::plain(Truth::True));
        report
    }

    /// A child that is missing takes its part of the service down. One that exists only keeps its
    /// old form.
    pub fn with_obstacle(mut self, cx: &Context, Obstacle { key, failure }: &Obstacle) -> Report {
        let role = cx
            .service
            .components()
            .map(|(role, _)| role)
            .find(|role| cx.name_of(*role) == key.name);
        match (key.kind, role) {
            _ if cx.live.owns(key) => {}
            (Kind::Service | Kind::Deployment | Kind::KnativeService, Some(role)) => self
                .conditions
                .set(&ready_condition(role), Verdict::from(failure)),
            (Kind::Ingress | Kind::HttpRoute | Kind::VirtualService, _) => {
                self.conditions.set(INGRESS, Verdict::from(failure));
                self.status.url.clone_from(&cx.previous.url);
            }
            (Kind::Service, None) if key.name == cx.service.name() => {
                self.conditions.set(INGRESS, Verdict::from(failure))
            }
            _ => {}
        }
        self
    }

    pub fn leave_to_model_mesh(mut self, cx: &Context, now: &Time) -> Plan<Status> {
        self.forget(Role::Transformer);
        self.status.conditions = self.conditions.finish(&MAJOR, &cx.previous.conditions, now);
        Plan {
            status: self.status,
            ..Plan::default()
        }
    }

    pub fn finish(
        mut self,
        cx: &Context,
        failure: Option<PlanFailure>,
        now: &Time,
    ) -> Plan<Status> {
        if let Some(failure) = &failure {
            self.fail(cx, failure);
        }
        let parts = cx
            .service
            .components()
            .map(|(role, _)| self.readiness(role))
            .chain([self.conditions.get(INGRESS)]);
        self.conditions
            .set(READY, Verdict::all(parts.collect::<Vec<_>>()));
        let mut status = self.status;
        status.conditions = self.conditions.finish(&MAJOR, &cx.previous.conditions, now);
        status.observed_generation = cx.service.metadata.generation;
        crate::hosts::keep(&mut status, &cx.previous);
        self.events.extend(readiness_event(
            Kind::InferenceService,
            cx.service.name(),
            &cx.previous.conditions,
            &status.conditions,
        ));
        Plan {
            status,
            events: self.events,
            failure,
            ..Plan::default()
        }
    }

    fn fail(&mut self, cx: &Context, failure: &PlanFailure) {
        let verdict = Verdict::from(failure);
        if cx.previous.condition(LATEST).map(Verdict::from).as_ref() != Some(&verdict) {
            let reason = if failure.reason == Reason::ServerlessModeRejected {
                Reason::ServerlessModeRejected
            } else {
                Reason::InternalError
            };
            self.events
                .push(Event::warning(reason, failure.message.clone()));
        }
        self.conditions.set(LATEST, verdict.clone());
        // A component with no workload yet is waiting because of this failure, so it shows the
        // same.
        let waiting = cx
            .service
            .components()
            .map(|(role, _)| role)
            .filter(|role| {
                let name = cx.name_of(*role);
                ![Kind::Deployment, Kind::KnativeService]
                    .into_iter()
                    .any(|kind| cx.live.owns(&cx.key(kind, &name)))
            });
        for role in waiting.filter(|role| cx.mode != Mode::ModelMesh || *role != Role::Predictor) {
            self.conditions.set(&ready_condition(role), verdict.clone());
        }
        if !self.conditions.get(INGRESS).is_true()
            && cx
                .service
                .components()
                .all(|(role, _)| self.readiness(role).is_true())
        {
            self.conditions.set(INGRESS, verdict);
        }
        model::fail(&mut self.status.model_status, failure);
    }
}
