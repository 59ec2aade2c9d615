//! InferenceService: resolve the components, build their objects, route to them, and report.

mod build;
mod context;
pub(crate) mod defaults;
mod gateway;

mod names;
mod pause;
mod resolve;
mod route;
mod status;
pub(crate) mod validate;

use context::Context;
use resolve::Resolved;
use salver_api::Kind;
use salver_api::config::Ingress;
use salver_api::gateway::ServiceRoute;
use salver_api::inference_service::{InferenceService, Mode, Status};
use status::Report;

use crate::core::state::State;
use crate::core::{Desired, Pass, Plan, PlanFailure, Result, View};
use crate::gateway::Routing;
use crate::release::Progress;
use crate::rollout::Rollout;
use crate::workload;

pub fn plan(service: &InferenceService, rollout: Rollout, pass: Pass) -> Plan<Status> {
    let mut cx = Context::new(service, rollout, pass);
    let mut routing = Routing::new(
        Kind::InferenceService,
        &service.metadata,
        gateway::history(&cx.previous),
        pass,
    )
    .with_own_route(!cx.view.config::<Ingress>().disable_ingress_creation)
    .unprotectable_if(
        cx.mode != Mode::Standard,
        "the gateway serves Standard mode only",
    );
    if cx.mode == Mode::Standard {
        routing = routing.respecting_live_pods(&cx.live);
    }
    cx.state.is_native = routing.origin();

    if cx.mode == Mode::ModelMesh && service.spec.transformer.is_none() {
        // A service that lost its transformer still has that one's objects to prune.
        return Plan {
            prune: true,
            bypass: routing.bypass(&ServiceRoute::default(), &cx.live),
            ..Report::new(&cx).leave_to_model_mesh(&cx, pass.now)
        };
    }
    if cx.awaits_model_mesh() {
        return Plan {
            bypass: routing.bypass(&ServiceRoute::default(), &cx.live),
            ..Report::new(&cx).leave_to_model_mesh(&cx, pass.now)
        };
    }

    let (plan, route) = match pause::state(&cx) {
        Some(paused) if !pause::needs_restoring(&paused, &cx) => (
            stay_paused(&mut cx, &paused, pass),
            routing.unchanged_route(),
        ),
        paused => {
            // The end of a pause is an edit that no generation counts.
            cx.rollout.is_edited |= cx.state.paused.is_some() && paused.is_none();
            let (report, resolved) = resolve(&mut cx, paused.as_ref());
            for it in resolved.iter().flat_map(|it| &it.components) {
                if cx.mode == Mode::Standard {
                    routing = workload::gateway::for_workload(&cx.owner(), &it.workload, routing);
                }
            }
            let outcome = match resolved {
                Ok(_) if paused.is_none() && cx.is_stopped() => {
                    Outcome::stopped(&cx, report, &routing)
                }
                Ok(resolved) => Outcome::built(&cx, report, resolved, &routing),
                Err(failure) => Outcome::failed(&cx, report, failure, &routing),
            };
            outcome.into_plan(&cx, paused, pass)
        }
    };
    let mut plan = cx.rollout.settle(plan, &cx.live);
    if cx.mode == Mode::ModelMesh {
        plan.status.annotations.take_if(|all| all.is_empty());
        plan.bypass = routing.bypass(&route, &cx.live);
        return plan;
    }
    let published = routing.publish(route, &cx.owner().child_labels(), &cx.live);
    published.add_to(plan, |status| &mut status.annotations)
}

/// Whether Salver runs any part of this service.
pub fn is_managed(service: &InferenceService, view: &View) -> bool {
    context::mode(service, view) != Mode::ModelMesh || service.spec.transformer.is_some()
}

/// Changes nothing but the list of models, and reports on the children as they are.
fn stay_paused(cx: &mut Context, paused: &State, pass: Pass) -> Plan<Status> {
    let children = build::existing_model_list(cx);
    let metadata = paused.patch(&cx.service.metadata);
    // The children cannot be judged against a spec that they were not made from.
    if !cx.is_spec_unchanged() {
        return Plan {
            children,
            metadata,
            status: cx.previous.clone(),
            ..Plan::default()
        };
    }
    if !paused.stable.is_empty() {
        pause::components(paused, cx);
    }
    let report = Report::observe(cx);
    let routes = route::observe(cx, &report);
    Plan {
        children,
        metadata,
        ..report.with_routes(routes).finish(cx, None, pass.now)
    }
}

/// Works out what is to run: the spec's components, or those that a `paused` service has stored.
/// The status comes with it, as far as it can be told without building them.
fn resolve(cx: &mut Context, paused: Option<&State>) -> (Report, Result<Resolved>) {
    if paused.is_none() && cx.is_stopped() {
        return (
            Report::stopped(cx).with_likely_runtime(cx),
            Ok(Resolved::default()),
        );
    }
    let stored = paused.map(|paused| pause::components(paused, cx));
    if cx.mode != Mode::Standard
        && let Err(failure) = workload::knative::require_installed(cx.view)
    {
        return (Report::new(cx), Err(failure));
    }
    let report = Report::observe(cx);
    let config_maps = match build::config_maps(cx) {
        Ok(config_maps) => config_maps,
        Err(failure) => return (report, Err(failure)),
    };
    if let Some(components) = stored {
        return (
            report,
            Ok(Resolved {
                components,
                config_maps,
                runtime: None,
            }),
        );
    }
    match resolve::resolve(cx) {
        Ok(resolved) => {
            cx.rollout.set_sources(resolved.runtime.clone(), cx.view);
            (
                report.with_runtime(resolved.runtime.as_ref()),
                Ok(Resolved {
                    config_maps,
                    ..resolved
                }),
            )
        }
        Err(failure) => (report.with_likely_runtime(cx), Err(failure)),
    }
}

/// The result of a pass that may change children.
struct Outcome {
    desired: Desired,
    report: Report,
    route: ServiceRoute,
    state: State,
    /// `None` where nothing was built, which leaves a release as it is.
    progress: Option<Progress>,
    failure: Option<PlanFailure>,
}

impl Outcome {
    fn built(cx: &Context, report: Report, resolved: Resolved, routing: &Routing) -> Outcome {
        let built = build::all(cx, &report, resolved.components, routing);
        let routed =
            built.and_then(|built| Ok((route::plan(cx, &report, &built, routing)?, built)));
        let (mut routes, built) = match routed {
            Ok(both) => both,
            Err(failure) => return Outcome::failed(cx, report, failure, routing),
        };
        // Only a runtime that was chosen automatically is stored.
        let model = cx.service.spec.predictor.model.as_ref();
        let chosen = resolved
            .runtime
            .filter(|_| model.is_none_or(|it| it.runtime.is_none()));
        let name_if = |kind| {
            chosen
                .clone()
                .filter(|key| key.kind == kind)
                .map(|key| key.name)
        };
        let state = State {
            runtime: name_if(Kind::ServingRuntime),
            cluster_runtime: name_if(Kind::ClusterServingRuntime),
            stable: built.stable,
            release: built.progress.release.clone(),
            is_native: routing.origin(),
            yielded_hosts: routing.hosts.yielded(),
            ..State::default()
        };
        Outcome {
            desired: Desired::children(resolved.config_maps)
                .and(built.desired)
                .and(std::mem::take(&mut routes.desired)),
            report: report
                .with_traffic(built.traffic)
                .with_release(built.progress.verdict.clone())
                .with_routes(routes)
                .with_hosts(routing.hosts.verdict()),
            route: built.route,
            state,
            progress: Some(built.progress),
            failure: None,
        }
    }

    /// Nothing is planned, and so everything is pruned, but for the list of models that a resumed
    /// service needs.
    fn stopped(cx: &Context, report: Report, routing: &Routing) -> Outcome {
        let model_list = cx.key(Kind::ConfigMap, &names::model_config(cx.service.name()));
        Outcome {
            desired: Desired::kept([model_list]),
            report,
            route: routing.stopped_route(),
            state: cx.state.clone(),
            progress: None,
            failure: None,
        }
    }

    fn failed(cx: &Context, report: Report, failure: PlanFailure, routing: &Routing) -> Outcome {
        Outcome {
            desired: Desired::children(build::existing_model_list(cx)),
            report,
            route: routing.unchanged_route(),
            state: cx.state.clone(),
            progress: None,
            failure: Some(failure),
        }
    }

    fn into_plan(
        self,
        cx: &Context,
        paused: Option<State>,
        pass: Pass,
    ) -> (Plan<Status>, ServiceRoute) {
        let Outcome {
            mut desired,
            mut report,
            route,
            state,
            progress,
            mut failure,
        } = self;
        if let Some(obstacle) = pass.obstacle.filter(|_| failure.is_none()) {
            report = report.with_obstacle(cx, obstacle);
            failure = Some(obstacle.failure.clone());
        }
        if paused.is_some() {
            // A paused service only recreates missing children and adopts orphaned ones.
            desired
                .children
                .retain(|child| child.key.kind == Kind::ConfigMap || !cx.live.controls(&child.key));
        }
        let mut plan = Plan {
            children: desired.children,
            kept: desired.kept,
            pending: desired.pending,
            prune: paused.is_none() && failure.is_none(),
            metadata: paused.unwrap_or(state).patch(&cx.service.metadata),
            ..report.finish(cx, failure, pass.now)
        };
        if let Some(progress) = progress {
            cx.releaser.report(progress, &route, &mut plan, |status| {
                status.annotations.get_or_insert_default()
            });
        }
        (plan, route)
    }
}
