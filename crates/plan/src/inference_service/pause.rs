//! `disable-auto-update`: a ready service runs on as it is, whatever its spec and its runtime come
//! to say.
//!
//! Only its workloads record what it runs, so its state keeps a copy of their templates for a
//! restore.

use salver_api::condition::Truth;
use salver_api::convert::ToJson;
use salver_api::inference_service::Role;
use salver_api::json::compact;
use salver_api::{Kind, gateway, keys};

use super::resolve::{ResolvedComponent, canary_replicas};
use super::{Context, names};
use crate::core::metadata::MetadataExt;
use crate::core::state::{Paused, Stable, State};
use crate::core::{digest, live};
use crate::workload::{Settings, Workload};

const WORKLOADS: [Kind; 2] = [Kind::Deployment, Kind::KnativeService];

/// The state of a service that is paused, brought up to date with its live workloads.
///
/// It stays paused while it is unready, or a restarting pod would let every change through. An edit
/// made while it is down is applied, so that it can be repaired.
pub(super) fn state(cx: &Context) -> Option<State> {
    cx.service
        .annotation(keys::DISABLE_AUTO_UPDATE)
        .filter(|value| *value == "true")?;
    let spec = digest(compact(&cx.service.spec.to_json()));
    let live = || {
        WORKLOADS
            .into_iter()
            .flat_map(|kind| cx.live.children(kind))
    };
    let is_paused = cx.previous.truth("Ready") == Truth::True
        || (cx.previous.url.is_some() && cx.is_spec_unchanged())
        || cx
            .state
            .paused
            .as_ref()
            .is_some_and(|paused| paused.spec == spec)
        || (cx.previous.conditions.is_empty()
            && live().any(|workload| !cx.live.controls(&workload.key)));
    if !is_paused {
        return None;
    }
    let mut state = cx.state.clone();
    for (name, workload) in live().filter_map(|it| Some((it.key.name.clone(), it.decode().ok()?))) {
        let live::Workload { metadata, spec } = workload;
        // A canary's stable Knative revision is older than the live template.
        let has_split = spec.traffic.len() > 1 && state.stable.contains_key(&name);
        if !gateway::is_candidate(&metadata) && !has_split {
            let stable = Stable {
                revision: metadata.annotation(gateway::REVISION).map(str::to_owned),
                template: spec.template.repeatable(),
                replicas: spec
                    .replicas
                    .filter(|_| name == names::workers(cx.service.name())),
                ..Stable::default()
            };
            state.stable.insert(name, stable);
        }
    }
    let predictor = match &cx.state.paused {
        Some(paused) if !state.stable.contains_key(&cx.name_of(Role::Predictor)) => {
            paused.predictor.clone()
        }
        _ => cx.service.spec.predictor.name.clone(),
    };
    Some(State {
        paused: Some(Paused { spec, predictor }),
        ..state
    })
}

/// Whether a workload has to be made again or adopted, or the status that led to it has been lost.
pub(super) fn needs_restoring(state: &State, cx: &Context) -> bool {
    let is_there = |name: &String| {
        WORKLOADS
            .into_iter()
            .any(|kind| cx.live.controls(&cx.key(kind, name)))
    };
    let variant = state
        .paused
        .as_ref()
        .and_then(|paused| paused.predictor.as_deref());
    let has_predictor = state.stable.contains_key(&names::component(
        cx.service.name(),
        Role::Predictor,
        variant,
    ));
    has_predictor && (cx.previous.url.is_none() || !state.stable.keys().all(is_there))
}

/// The stored components. The spec in `cx` is cut down to those.
pub(super) fn components(state: &State, cx: &mut Context) -> Vec<ResolvedComponent> {
    let (name, spec) = (cx.service.name().to_owned(), &mut cx.service.spec);
    let stored = |role, variant: Option<&str>| {
        state
            .stable
            .get_key_value(&names::component(&name, role, variant))
    };
    spec.predictor.name = state
        .paused
        .as_ref()
        .and_then(|paused| paused.predictor.clone());
    spec.transformer =
        stored(Role::Transformer, None).map(|_| spec.transformer.take().unwrap_or_default());
    spec.explainer =
        stored(Role::Explainer, None).map(|_| spec.explainer.take().unwrap_or_default());
    if let Some(canaries) = &mut spec.canary {
        canaries.retain(|canary| stored(Role::Predictor, canary.predictor.variant()).is_some());
    }
    let workers = state.stable.get(&names::workers(&name));
    spec.predictor.worker_spec =
        workers.map(|_| spec.predictor.worker_spec.take().unwrap_or_default());

    let pinned = |role, variant, settings: Settings| {
        let (name, stable) = stored(role, variant)?;
        let settings = Settings {
            canary_traffic_percent: None,
            ..settings
        };
        Some(ResolvedComponent::new(
            role,
            Workload::pinned(name, &settings, &stable.template),
        ))
    };
    let fixed = |replicas| Settings {
        min_replicas: Some(replicas),
        ..Settings::default()
    };
    let service = &cx.service;
    let predictor = &service.spec.predictor;
    let mut all = Vec::from_iter(
        service
            .components()
            .filter_map(|(role, spec)| pinned(role, predictor.variant(), spec.into())),
    );
    if let Some((head, workers)) = all.first_mut().zip(workers) {
        let settings = fixed(workers.replicas.unwrap_or(1));
        head.workers = Some(Workload::pinned(
            &names::workers(&name),
            &settings,
            &workers.template,
        ));
    }
    all.extend(service.canaries().iter().filter_map(|canary| {
        let settings = fixed(canary_replicas(predictor, canary));
        Some(ResolvedComponent {
            is_canary: true,
            ..pinned(Role::Predictor, canary.predictor.variant(), settings)?
        })
    }));
    all
}
