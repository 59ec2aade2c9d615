//! Turns each component into a [`Workload`]: a pod template and its metadata, the same in every
//! mode.

mod companion;
mod model;
mod predictor;
mod tracing;
mod workers;

pub(super) use companion::explainer_uri;
use k8s_openapi::api::core::v1::PodSpec;
pub(super) use predictor::{canary_replicas, runtime, storage_uri};
use salver_api::StringMap;
use salver_api::extended::Extended;
use salver_api::inference_service::{Component, Mode, Role, StorageMount};
use salver_api::keys::{self, internal};

use super::Context;
use crate::core::pod::{ContainerExt, PodExt};
use crate::core::{Child, Key, Result};
use crate::inject::credentials::StoreRef;
use crate::inject::{Site, storage};
use crate::workload::{Settings, Workload, knative};

/// A component of the service, or a canary of its predictor.
#[derive(Clone)]
pub(super) struct ResolvedComponent {
    pub role: Role,
    pub is_canary: bool,
    pub workload: Workload,
    /// The workers of a multi-node predictor. Their `min_replicas` is their number.
    pub workers: Option<Workload>,
}

impl ResolvedComponent {
    pub fn new(role: Role, workload: Workload) -> ResolvedComponent {
        ResolvedComponent {
            role,
            is_canary: false,
            workload,
            workers: None,
        }
    }
}

#[derive(Default)]
pub(super) struct Resolved {
    /// A predictor comes before its canaries.
    pub components: Vec<ResolvedComponent>,
    pub runtime: Option<Key>,
    /// The ConfigMaps that the components' pods mount.
    pub config_maps: Vec<Child>,
}

pub(super) fn resolve(cx: &mut Context) -> Result<Resolved> {
    let mut resolved = Resolved::default();
    if cx.mode == Mode::Knative {
        knative::drop_invalid_initial_scale(&mut cx.service.metadata, cx.view)?;
    }
    if cx.mode != Mode::ModelMesh {
        resolved = predictor::resolve(cx)?;
    }
    resolved.components.extend(companion::transformer(cx)?);
    resolved.components.extend(companion::explainer(cx)?);
    Ok(resolved)
}

/// The model of a container of the user's own.
pub(super) fn custom_uri(pod: &PodSpec) -> Option<&str> {
    pod.container(keys::MAIN_CONTAINER)?.var("STORAGE_URI")
}

/// Labels and annotations from the runtime, which the service's own override.
#[derive(Default)]
struct Base {
    labels: StringMap,
    annotations: StringMap,
}

/// The component's metadata wins over the service's, which wins over `base`.
fn workload(
    cx: &Context,
    role: Role,
    spec: &Component,
    pod: Extended<PodSpec>,
    base: Base,
    notes: &InjectionAnnotations,
) -> Workload {
    let Base {
        mut labels,
        mut annotations,
    } = base;
    labels.extend(cx.inherited_labels());
    labels.extend(spec.labels.clone().unwrap_or_default());
    labels.insert(keys::SERVICE_LABEL.to_owned(), cx.service.name().to_owned());
    labels.insert(keys::COMPONENT_LABEL.to_owned(), role.as_str().to_owned());
    annotations.extend(cx.inherited_annotations());
    annotations.extend(notes.0.clone());
    annotations.extend(
        cx.owner()
            .allowed_annotations(spec.annotations.clone().unwrap_or_default()),
    );
    Workload {
        name: cx.name_of(role),
        labels,
        annotations,
        pod,
        settings: Settings::from(spec),
        pinned: None,
    }
}

/// Unlike a single URI, `storageUris` go into the pod template itself.
fn with_mounts(
    cx: &Context,
    mut workload: Workload,
    mounts: &[StorageMount],
    storage_container: Option<&str>,
) -> Result<Workload> {
    if mounts.is_empty() || workload.annotations.contains_key(internal::PULLER) {
        return Ok(workload);
    }
    let model = cx.service.spec.predictor.model.as_ref();
    let storage = model.and_then(|model| model.server.storage.clone());
    let store = storage.and_then(|storage| {
        Some(StoreRef {
            key: storage.key?,
            parameters: storage.parameters?,
        })
    });
    let site = Site {
        view: cx.view,
        namespace: cx.service.namespace(),
        annotations: &workload.annotations,
        reader: None,
    };
    storage::add_mounts(&mut workload.pod, mounts, storage_container, store, &site)?;
    Ok(workload)
}

/// The annotations that tell the pod webhook what to inject.
#[derive(Default)]
struct InjectionAnnotations(StringMap);

impl InjectionAnnotations {
    fn new(
        spec: &Component,
        storage_uri: Option<&str>,
        cx: &Context,
    ) -> Result<InjectionAnnotations> {
        let mut notes = InjectionAnnotations::default();
        if let Some(uri) = storage_uri {
            storage::check_uri(uri, cx.view)?;
            notes.set(internal::SOURCE_URI, Some(uri));
        }
        if let Some(logger) = &spec.logger {
            notes.set(internal::LOGGER, Some(true));
            notes.set(internal::LOGGER_URL, logger.url.as_ref());
            notes.set(internal::LOGGER_MODE, logger.mode.as_ref());
            notes.set(
                internal::LOGGER_HEADERS,
                logger
                    .metadata_headers
                    .as_ref()
                    .map(|names| names.join(",")),
            );
            notes.set(
                internal::LOGGER_ANNOTATIONS,
                logger
                    .metadata_annotations
                    .as_ref()
                    .map(|names| names.join(",")),
            );
        }
        if let Some(batcher) = &spec.batcher {
            notes.set(internal::BATCHER, Some(true));
            notes.set(internal::BATCHER_SIZE, batcher.max_batch_size);
            notes.set(internal::BATCHER_LATENCY, batcher.max_latency);
        }
        Ok(notes)
    }

    fn set(&mut self, key: &str, value: Option<impl ToString>) {
        self.0
            .extend(value.map(|value| (key.to_owned(), value.to_string())));
    }
}
