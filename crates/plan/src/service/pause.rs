//! `disable-auto-update`: a ready service runs on as it is, whatever its spec and its runtime come
//! to say.
//!
//! Its workloads alone know what that is, so its state keeps a copy of their templates.

use salver_api::condition::Truth;
use salver_api::inference_service::{Component, Role};
use salver_api::json::compact;
use salver_api::{Kind, gateway, keys};
use serde_json::{Value, json};

use super::resolve::{Workers, Workload, canary_replicas};
use super::{Context, names};
use crate::digest;
use crate::rollout::repeatable;
use crate::state::{Paused, Stable, State};

const WORKLOADS: [Kind; 2] = [Kind::Deployment, Kind::KnativeService];

/// The state of a service that is paused, brought up to date with its live workloads.
///
/// It stays paused through a spell of unreadiness, or a restarting pod would let every change
/// through. But one that is down can be mended by editing it.
pub(super) fn state(cx: &Context) -> Option<State> {
    cx.service
        .annotation(keys::DISABLE_AUTO_UPDATE)
        .filter(|value| *value == "true")?;
    let spec = digest(compact(&json!(cx.service.spec)));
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
    for (name, mut workload) in
        live().filter_map(|it| Some((it.key.name.clone(), it.decode::<Value>().ok()?)))
    {
        // A canary's stable Knative revision is older than the live template.
        let has_split =
            workload["spec"]["traffic"][1].is_object() && state.stable.contains_key(&name);
        if !gateway::is_candidate(&workload) && !has_split {
            let is_workers = name == names::workers(cx.service.name());
            let replicas = workload["spec"]["replicas"]
                .as_i64()
                .filter(|_| is_workers)
                .map(|count| count as i32);
            let revision = workload["metadata"]["annotations"][gateway::REVISION]
                .as_str()
                .map(str::to_owned);
            let template = repeatable(workload["spec"]["template"].take());
            state.stable.insert(
                name,
                Stable {
                    revision,
                    template,
                    replicas,
                },
            );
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

/// The stored workloads. The spec in `cx` is given the components that they are of.
pub(super) fn workloads(state: &State, cx: &mut Context) -> Vec<Workload> {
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

    let pinned = |role, variant, spec: &Component| {
        let (name, stable) = stored(role, variant)?;
        Some(Workload::pinned(
            role,
            name,
            &Component {
                canary_traffic_percent: None,
                ..spec.clone()
            },
            &stable.template,
        ))
    };
    let (service, predictor) = (&cx.service, &cx.service.spec.predictor);
    let mut all = Vec::from_iter(
        service
            .components()
            .filter_map(|(role, spec)| pinned(role, predictor.variant(), spec)),
    );
    if let Some((
        head,
        Stable {
            template, replicas, ..
        },
    )) = all.first_mut().zip(workers)
    {
        let Workload {
            labels,
            annotations,
            pod,
            ..
        } = Workload::pinned(Role::Predictor, "", &head.spec, template);
        head.workers = Some(Workers {
            labels,
            annotations,
            pod,
            replicas: replicas.unwrap_or(1),
        });
    }
    let canaries = service.canaries().iter().filter_map(|canary| {
        let spec = Component {
            min_replicas: Some(canary_replicas(predictor, canary)),
            ..Component::default()
        };
        Some(Workload {
            is_canary: true,
            ..pinned(Role::Predictor, canary.predictor.variant(), &spec)?
        })
    });
    all.extend(canaries);
    all
}
