//! The predictor and its canaries: a model merged into its runtime, or the user's own containers.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::Kind;
use salver_api::extended::Extended;
use salver_api::inference_service::{Canary, Component, FailureReason, Predictor, Role};
use salver_api::keys::{self, internal};
use serde_json::json;

use super::model::model_pod;
use super::{
    Base, InjectionAnnotations, Resolved, ResolvedComponent, custom_uri, tracing, workers,
};
use crate::core::pod::{ContainerExt, PodExt, given};
use crate::core::{Key, PlanFailure, Result, merge};
use crate::inference_service::{Context, defaults, names};
use crate::runtime::{self, Need};
use crate::workload::{Workload, inherited};

pub(in crate::inference_service) fn storage_uri(predictor: &Predictor) -> Option<&str> {
    match predictor.servers().next() {
        Some((_, server)) => server.storage_uri.as_deref(),
        None => custom_uri(&predictor.component.pod),
    }
}

/// The runtime that the service stays on until its own spec changes.
fn current_runtime(cx: &Context) -> Result<Option<Key>> {
    let recorded = [
        (Kind::ServingRuntime, &cx.previous.serving_runtime_name),
        (
            Kind::ClusterServingRuntime,
            &cx.previous.cluster_serving_runtime_name,
        ),
    ];
    if let Some(key) = recorded
        .into_iter()
        .find_map(|(kind, name)| Some(cx.key(kind, given(name)?)))
    {
        return Ok(cx.is_spec_unchanged().then_some(key));
    }
    // The service has been restored, and perhaps before its runtime.
    let is_automatic = cx
        .service
        .spec
        .predictor
        .model
        .as_ref()
        .is_some_and(|model| given(&model.runtime).is_none());
    let stored = [
        (Kind::ServingRuntime, &cx.state.runtime),
        (Kind::ClusterServingRuntime, &cx.state.cluster_runtime),
    ];
    match stored
        .into_iter()
        .find_map(|(kind, name)| Some(cx.key(kind, given(name)?)))
        .filter(|_| is_automatic)
    {
        Some(key) if cx.view.get(&key).is_none() => Err(PlanFailure::of_model(
            FailureReason::RuntimeNotRecognized,
            format!(
                "it ran on {key}, which does not exist; restore that, or remove the annotation {}",
                keys::STATE
            ),
        )),
        stored => Ok(stored),
    }
}

/// The predictor's runtime alone, for a service that is stopped or cannot be built.
pub(in crate::inference_service) fn runtime(cx: &Context) -> Option<Key> {
    let predictor = &cx.service.spec.predictor;
    let model = predictor.model.as_deref()?;
    let need = Need {
        model,
        namespace: cx.service.namespace(),
        multi_node: predictor.worker_spec.is_some(),
    };
    runtime::select(&need, current_runtime(cx).ok()?.as_ref(), cx.view)
        .ok()
        .map(|chosen| chosen.key)
}

pub(super) fn resolve(cx: &mut Context) -> Result<Resolved> {
    let (stable, current) = (cx.service.spec.predictor.clone(), current_runtime(cx)?);
    let mut metadata = cx.service.metadata.clone();
    let (component, runtime) = one(cx, &stable, current.as_ref(), &mut metadata)?;
    let mut components = vec![component];
    // The labels that a runtime asked for go on every other object too.
    cx.service.metadata = metadata;
    for canary in cx.service.canaries() {
        let predictor = over_stable(&stable, canary)?;
        let (component, _) = one(
            cx,
            &predictor,
            runtime.as_ref(),
            &mut cx.service.metadata.clone(),
        )
        .map_err(|failure| {
            PlanFailure::new(
                failure.reason,
                format!(
                    "canary {}: {failure}",
                    predictor.variant().unwrap_or_default()
                ),
            )
        })?;
        components.push(ResolvedComponent {
            is_canary: true,
            ..component
        });
    }
    Ok(Resolved {
        components,
        runtime,
        config_maps: Vec::new(),
    })
}

pub(in crate::inference_service) fn canary_replicas(stable: &Predictor, canary: &Canary) -> i32 {
    let share =
        (i64::from(stable.component.minimum()) * i64::from(canary.traffic_percent) + 99) / 100;
    canary
        .predictor
        .component
        .min_replicas
        .or(share.try_into().ok())
        .unwrap_or(1)
}

/// A canary says only what differs from the stable predictor, and runs a fixed share of its
/// replicas.
fn over_stable(stable: &Predictor, canary: &Canary) -> Result<Predictor> {
    let mut own = (*canary.predictor).clone();
    defaults::modernize(&mut own);
    if let [only] = own.component.pod.containers.as_mut_slice()
        && stable.model.is_none()
    {
        keys::MAIN_CONTAINER.clone_into(&mut only.name);
    }
    let mut merged = merge::replacing_lists::<Predictor>(stable, &own)?;
    if let Some(model) = &mut merged.model {
        // One way to name a model replaces another.
        if !own.component.mounts().is_empty() {
            model.server.storage_uri = None;
        } else if storage_uri(&own).is_some() {
            merged.component.storage_uris = None;
        }
    }
    let component = Component {
        min_replicas: Some(canary_replicas(stable, canary)),
        max_replicas: None,
        scale_target: None,
        scale_metric: None,
        auto_scaling: None,
        deployment_strategy: None,
        ..merged.component
    };
    Ok(Predictor {
        worker_spec: None,
        component,
        ..merged
    })
}

/// The predictor or a canary, with its runtime. That may add labels to `metadata`.
fn one(
    cx: &Context,
    predictor: &Predictor,
    current: Option<&Key>,
    metadata: &mut ObjectMeta,
) -> Result<(ResolvedComponent, Option<Key>)> {
    let notes = notes(cx, predictor)?;
    let (mut pod, chosen) = match predictor.model.as_deref() {
        Some(model) => {
            let need = Need {
                model,
                namespace: cx.service.namespace(),
                multi_node: predictor.worker_spec.is_some(),
            };
            let chosen = runtime::select(&need, current, cx.view)?;
            let pod = model_pod(model.clone(), &predictor.component.pod, &chosen, metadata)
                .map_err(|cause| invalid_predictor(format!("{}: {cause}", chosen.key)))?;
            (pod, Some(chosen))
        }
        None => (custom_pod(&predictor.component.pod)?, None),
    };
    for container in &mut pod.containers {
        container.set_var("INFERENCE_SERVICE_NAME", cx.service.name());
    }
    let server_type = chosen.as_ref().map_or("", |chosen| chosen.server_type());
    tracing::predictor(cx, &mut pod, predictor.variant(), server_type);
    let runtime = chosen.as_ref().map(|chosen| &chosen.runtime.spec.pod);
    let base = runtime.map_or_else(Base::default, |runtime| Base {
        labels: runtime.labels.clone().unwrap_or_default(),
        annotations: cx
            .owner()
            .allowed_annotations(runtime.annotations.clone().unwrap_or_default()),
    });
    let mut spec = predictor.component.clone();
    let labels = inherited(&metadata.labels).into_iter();
    spec.labels = Some(labels.chain(spec.labels.unwrap_or_default()).collect());
    let mut workload = Workload {
        name: names::component(cx.service.name(), Role::Predictor, predictor.variant()),
        ..super::workload(cx, Role::Predictor, &spec, pod, base, &notes)
    };
    let mut workers = None;
    if let (Some(own), Some(chosen)) = (&predictor.worker_spec, &chosen) {
        let spread = workers::spread(cx, workload, &spec, own, chosen, &notes)?;
        workload = spread.head;
        workers = Some(spread.workers);
    }
    let storage_container = given(&predictor.storage_container_name);
    let workload = super::with_mounts(cx, workload, spec.mounts(), storage_container)?;
    let component = ResolvedComponent {
        workers,
        ..ResolvedComponent::new(Role::Predictor, workload)
    };
    Ok((component, chosen.map(|chosen| chosen.key)))
}

fn invalid_predictor(message: String) -> PlanFailure {
    PlanFailure::of_model(FailureReason::InvalidPredictorSpec, message)
}

/// The pod of a predictor that has no `model`.
fn custom_pod(own: &Extended<PodSpec>) -> Result<Extended<PodSpec>> {
    if own.container(keys::MAIN_CONTAINER).is_none() {
        return Err(invalid_predictor(format!(
            "the predictor needs a `model`, or a container named {}",
            keys::MAIN_CONTAINER
        )));
    }
    let mut pod = own.clone();
    // Services and sidecars take the first container to be the server.
    pod.containers
        .sort_by_key(|container| container.name != keys::MAIN_CONTAINER);
    Ok(pod)
}

fn notes(cx: &Context, predictor: &Predictor) -> Result<InjectionAnnotations> {
    let uri = storage_uri(predictor);
    let mut notes = InjectionAnnotations::new(&predictor.component, uri, cx)?;
    notes.set(
        internal::STORAGE_CONTAINER,
        uri.and(given(&predictor.storage_container_name)),
    );
    let server = predictor.model.as_ref().map(|model| &model.server);
    if let Some(storage) = server.and_then(|server| server.storage.as_ref()) {
        notes.set(internal::STORAGE_SPEC, Some(true));
        notes.set(
            internal::STORAGE_PARAMETERS,
            storage
                .parameters
                .as_ref()
                .map(|parameters| json!(parameters)),
        );
        notes.set(internal::STORAGE_KEY, storage.key.as_ref());
        let path = storage
            .path
            .as_deref()
            .map(|path| path.strip_prefix('/').unwrap_or(path));
        notes.set(
            internal::SOURCE_URI,
            path.map(|path| format!("{}{path}", internal::SCHEME_PLACEHOLDER)),
        );
    }
    if let Some(confidential) = server
        .and_then(|server| server.confidential.as_ref())
        .filter(|confidential| confidential.enabled)
    {
        notes.set(internal::CONFIDENTIAL, Some(true));
        notes.set(
            internal::CONFIDENTIAL_RESOURCE,
            given(&confidential.resource_id),
        );
    }
    if predictor.is_multi_model() {
        notes.set(internal::PULLER, Some(true));
        notes.set(
            internal::PULLER_CONFIG_MAP,
            Some(names::model_config(cx.service.name())),
        );
        notes.set(internal::PULLER_CONFIG_DIR, Some("/mnt/configs"));
        notes.set(internal::PULLER_MODEL_DIR, Some(keys::MODEL_DIR));
    }
    Ok(notes)
}
