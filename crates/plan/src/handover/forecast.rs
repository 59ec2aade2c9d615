//! What KServe would do to a service that it got back. The rules follow the differences in
//! `docs/reference/compatibility.md`.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::config::{Initializer, Router, ServiceRules};
use salver_api::convert::{ToJson, metadata_of};
use salver_api::inference_service::{Component, InferenceService};
use salver_api::llm::LlmService;
use salver_api::release::{Phase, ROLLOUT};
use salver_api::storage_container::{INIT_CONTAINER, StorageContainer};
use salver_api::storage_uri::StorageUri;
use salver_api::{Kind, gateway, keys};
use serde::Serialize;
use serde_json::{Value, json};

use super::{is_adopted, is_untouched};
use crate::core::live::Workload;
use crate::core::metadata::MetadataExt;
use crate::core::pod::PodExt;
use crate::core::state::State;
use crate::core::{Key, Object, Tag, View, merge};
use crate::inject::storage_container;
use crate::runtime::{self, Need};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Restart,
    Wake,
    FailToUpdate,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Risk {
    pub effect: Effect,
    pub cause: String,
}

#[derive(Default)]
struct Risks(Vec<Risk>);

impl Risks {
    fn note(&mut self, applies: bool, effect: Effect, cause: &str) {
        self.0.extend(applies.then(|| Risk {
            effect,
            cause: cause.to_owned(),
        }));
    }
}

/// `view` must have the configuration that KServe will have.
pub fn forecast(owner: &Object, view: &View) -> Vec<Risk> {
    let (Ok(service), mut risks) = (owner.decode::<Value>(), Risks::default()) else {
        return Vec::new();
    };
    let metadata = metadata_of(&service);
    let is_workload = |child: &&Arc<Object>| {
        matches!(child.key.kind, Kind::Deployment | Kind::KnativeService)
            && child.belongs_to(&owner.key, &owner.uid)
    };
    let family = view.tagged(Tag::For(owner.key.clone()));
    let workloads = Vec::from_iter(
        family
            .iter()
            .filter(is_workload)
            .filter_map(|child| child.decode::<Workload>().ok()),
    );
    let is_salvers = !is_adopted(owner, view)
        || !family
            .iter()
            .filter(is_workload)
            .all(|child| is_untouched(child));
    risks.note(
        family
            .iter()
            .any(|child| child.tags.contains(&Tag::Scaled(false))),
        Effect::Wake,
        "it is asleep, and KServe cannot scale it from zero",
    );
    risks.note(
        (State::of(&metadata).release).is_some_and(|it| it.phase != Phase::Promoted),
        Effect::Restart,
        "KServe gives all requests to an edit that is being released, or was rolled back",
    );
    for workload in &workloads {
        let first = metadata.annotation(keys::internal::CACHE_CLAIM);
        let has_moved = workload
            .spec
            .template
            .cache_claim()
            .is_some_and(|claim| Some(claim) != first);
        risks.note(
            has_moved,
            Effect::Restart,
            "KServe moves it back to its cache's first claim",
        );
        match owner.key.kind {
            Kind::LlmService if is_salvers => llm_workload(workload, view, &mut risks),
            Kind::LlmService => {}
            _ => plain_workload(
                owner.key.kind,
                &metadata,
                &service["spec"],
                workload,
                view,
                &mut risks,
            ),
        }
    }
    match owner.typed::<InferenceService>() {
        _ if workloads.is_empty() => {}
        Ok(typed) if owner.key.kind == Kind::InferenceService => {
            predictor(&typed, &workloads, view, &mut risks);
            if is_salvers {
                inference_service(&typed, &workloads, &mut risks);
            }
        }
        _ if owner.key.kind == Kind::LlmService && is_salvers => {
            if let Ok(service) = owner.typed() {
                llm(&service, view, &mut risks);
            }
        }
        _ => {}
    }
    risks.0.sort();
    risks.0.dedup();
    risks.0
}

/// A workload of an InferenceService or a graph, which has this `kind`, `metadata` and `spec`.
fn plain_workload(
    kind: Kind,
    metadata: &ObjectMeta,
    spec: &Value,
    workload: &Workload,
    view: &View,
    risks: &mut Risks,
) {
    let of_pods = workload.spec.template.metadata();
    let pod = workload.spec.template.pod().unwrap_or_default();
    let disallowed = &view
        .config::<ServiceRules>()
        .service_annotation_disallowed_list;
    let is_graph = kind == Kind::Graph;
    for (noun, written, copied) in [
        ("label", &metadata.labels, &of_pods.labels),
        ("annotation", &metadata.annotations, &of_pods.annotations),
    ] {
        let written = written.iter().flat_map(|all| all.keys());
        // A handback removes the operator's own.
        for key in written.filter(|key| keys::is_bookkeeping(key) && *key != keys::STATE) {
            let would_be_copied = is_graph || noun == "label" || !disallowed.contains(key);
            let is_there = copied.as_ref().is_some_and(|all| all.contains_key(key));
            let cause = format!("KServe copies the {noun} {key} into its pods; remove it first");
            risks.note(would_be_copied && !is_there, Effect::Restart, &cause);
        }
    }
    risks.note(
        of_pods.annotation(keys::RESTART_STAMP).is_some(),
        Effect::Restart,
        "KServe undoes `kubectl rollout restart`",
    );
    risks.note(
        gateway::is_candidate(&workload.metadata) && metadata.annotation(ROLLOUT).is_none(),
        Effect::Restart,
        "KServe promotes the canary of canaryTrafficPercent",
    );
    let image = pod.containers.first().and_then(|it| it.image.as_ref());
    risks.note(
        is_graph && image != Some(&view.config::<Router>().image),
        Effect::Restart,
        "its router's image is not the one that KServe is configured with",
    );
    if let Some(initializer) = pod.init_container(keys::INITIALIZER_CONTAINER) {
        let custom = storage_container(initializer, view);
        let kserves = custom
            .as_ref()
            .and_then(|custom| custom.spec.container.image.as_ref());
        let kserves = kserves.unwrap_or(&view.config::<Initializer>().image);
        let is_written = spec
            .to_string()
            .contains(&json!(initializer.image).to_string());
        let cause = "its initializer's image is not the one that KServe is configured with";
        risks.note(
            !is_written && initializer.image.as_ref() != Some(kserves),
            Effect::Restart,
            cause,
        );
    }
}

/// The ClusterStorageContainer for the first URI that an initializer downloads.
fn storage_container(initializer: &Container, view: &View) -> Option<Arc<StorageContainer>> {
    storage_container::first(initializer.args.as_ref()?.first()?, INIT_CONTAINER, view)
}

/// What KServe does on every pass, whoever made the workloads.
fn predictor(service: &InferenceService, workloads: &[Workload], view: &View, risks: &mut Risks) {
    let (predictor, namespace) = (&service.spec.predictor, service.namespace());
    let multi_node = predictor.worker_spec.is_some();
    risks.note(
        multi_node,
        Effect::Restart,
        "KServe makes its workers anew on every pass",
    );
    let (Some(model), Some(status)) = (predictor.model.as_deref(), &service.status) else {
        return;
    };
    let Ok(best) = runtime::select(
        &Need {
            model,
            namespace,
            multi_node,
        },
        None,
        view,
    ) else {
        return;
    };
    let own = model.server.container.args.as_deref().unwrap_or_default();
    let server = best
        .runtime
        .spec
        .pod
        .containers
        .iter()
        .find(|it| it.name == keys::MAIN_CONTAINER);
    let base = server.and_then(|it| it.args.as_deref()).unwrap_or_default();
    let merged = merge::arguments(base, own);
    let has_word = |word: &String| {
        workloads
            .iter()
            .any(|workload| workload.spec.template.json().to_string().contains(word))
    };
    let has_dropped = base
        .iter()
        .any(|word| !merged.contains(word) && !has_word(word));
    risks.note(
        has_dropped,
        Effect::Restart,
        "KServe also passes the runtime's flags that the model's args replace",
    );
    let current = match best.key.kind {
        Kind::ServingRuntime => &status.serving_runtime_name,
        _ => &status.cluster_serving_runtime_name,
    };
    let has_one =
        status.serving_runtime_name.is_some() || status.cluster_serving_runtime_name.is_some();
    let cause = format!(
        "KServe moves it to {}; name its present runtime in `runtime` first",
        best.key
    );
    risks.note(
        has_one && current.as_ref() != Some(&best.key.name),
        Effect::Restart,
        &cause,
    );
}

fn inference_service(service: &InferenceService, workloads: &[Workload], risks: &mut Risks) {
    let any =
        |test: fn(&Component) -> bool| service.components().any(|(_, component)| test(component));
    let class = service.annotation(keys::AUTOSCALER_CLASS);
    let has_host_ipc = workloads.iter().any(|workload| {
        workload
            .spec
            .template
            .pod()
            .is_some_and(|pod| pod.host_ipc == Some(true))
    });
    let has_claim_path = |component: &Component| {
        component.mounts().iter().any(|mount| {
            StorageUri::parse(&mount.uri)
                .claim()
                .is_some_and(|place| place.path.is_some())
        })
    };
    let art = service
        .spec
        .explainer
        .as_ref()
        .and_then(|it| it.art.as_ref());
    let restarts = [
        (
            has_host_ipc && !any(|it| it.pod.host_ipc == Some(true)),
            "KServe ignores its runtime's hostIPC",
        ),
        (
            any(has_claim_path),
            "KServe ignores the path after a claim's name in storageUris",
        ),
        (
            service
                .canaries()
                .iter()
                .any(|canary| !canary.predictor.component.mounts().is_empty())
                || (!service.canaries().is_empty()
                    && !service.spec.predictor.component.mounts().is_empty()),
            "KServe does not mount a canary's storageUris",
        ),
        (
            art.is_some_and(|art| art.container.args.is_some()),
            "KServe passes an ART explainer's arguments twice",
        ),
        (
            service
                .spec
                .predictor
                .component
                .pod
                .containers
                .iter()
                .skip(1)
                .any(|it| it.name == keys::MAIN_CONTAINER),
            "KServe overwrites the container that comes before kserve-container",
        ),
    ];
    restarts
        .into_iter()
        .for_each(|(applies, cause)| risks.note(applies, Effect::Restart, cause));
    let follows_requests = any(|it| it.scale_metric.is_some_and(|metric| !metric.is_resource()));
    let has_no_metric = any(|it| it.metrics().is_empty() && it.scale_metric.is_none());
    let has_unnamed_port = |it: &Component| {
        let ports = it
            .pod
            .containers
            .first()
            .and_then(|container| container.ports.as_deref())
            .unwrap_or_default();
        ports.len() > 1 && ports.iter().any(|port| port.name.is_none())
    };
    let failures = [
        (
            class == Some("hpa") && follows_requests,
            "KServe refuses its scaleMetric under the autoscaler class hpa",
        ),
        (
            class == Some("keda") && has_no_metric,
            "KServe has no default trigger for KEDA",
        ),
        (
            any(has_unnamed_port),
            "KServe cannot make a Service for several ports unless each has a name",
        ),
    ];
    failures
        .into_iter()
        .for_each(|(applies, cause)| risks.note(applies, Effect::FailToUpdate, cause));
}

fn llm_workload(workload: &Workload, view: &View, risks: &mut Risks) {
    let template = &workload.spec.template;
    let selector = workload
        .spec
        .selector
        .clone()
        .and_then(|it| it.match_labels);
    let is_engine = selector
        .as_ref()
        .is_some_and(|all| all.contains_key(keys::ROLE_LABEL));
    let cause =
        "KServe selects by every pod label, and the selector of its Deployment cannot change";
    risks.note(
        is_engine && selector != template.metadata().labels,
        Effect::FailToUpdate,
        cause,
    );
    let pod = template.pod().unwrap_or_default();
    let initializer = pod.init_container(keys::INITIALIZER_CONTAINER);
    risks.note(
        initializer
            .and_then(|it| storage_container(it, view))
            .is_some(),
        Effect::Restart,
        "KServe leaves the ClusterStorageContainer out of its initializer",
    );
}

fn llm(service: &LlmService, view: &View, risks: &mut Risks) {
    let spec = &service.spec;
    let applied = service
        .status
        .iter()
        .flat_map(|status| &status.applied_configs);
    let bases = Vec::from_iter(
        applied
            .filter(|it| it.source == "UserRef")
            .filter_map(|it| {
                view.get(&Key::new(Kind::LlmConfig, &it.namespace, &it.name))?
                    .decode::<Value>()
                    .ok()
            }),
    );
    // A config need not be a whole spec, so it stays JSON.
    let in_base = |pointer: &str| bases.iter().any(|base| base.pointer(pointer).is_some());
    let is_merged = in_base("/spec/parallelism") || in_base("/spec/prefill/parallelism");
    risks.note(
        is_merged,
        Effect::Restart,
        "KServe's templates do not see the parallelism of a baseRef",
    );
    let is_renamed = in_base("/spec/model/name") && spec.model.name != service.metadata.name;
    risks.note(
        is_renamed,
        Effect::Restart,
        "KServe prefers the model name of a baseRef",
    );
    risks.note(
        spec.runtime.is_some() && !spec.is_sglang(),
        Effect::Restart,
        "KServe prefers a preset's image to that of spec.runtime",
    );
    risks.note(
        spec.trust_remote_code == Some(true),
        Effect::Restart,
        "KServe's presets for vLLM ignore trustRemoteCode",
    );
    let mut workloads = [&spec.workload].into_iter().chain(&spec.prefill);
    risks.note(
        workloads.any(|it| it.kv_cache_offloading.is_some()),
        Effect::Restart,
        "KServe makes no room in /dev/shm for kvCacheOffloading",
    );
    let route = gateway::ServiceRoute::of(service.status.as_ref().map(|it| &it.annotations));
    risks.note(
        route.is_some_and(|route| route.component(gateway::PREFILL).is_some()),
        Effect::Restart,
        "KServe gives its decode pods llm-d's routing sidecar, which needs an InferencePool",
    );
    let scheduler = spec.scheduler().and_then(|it| it.template.as_ref());
    let containers = scheduler.into_iter().flat_map(|pod| &pod.containers);
    let mut arguments = containers.flat_map(|it| it.args.iter().flatten());
    risks.note(
        arguments.any(|argument| argument.contains('=')),
        Effect::Restart,
        "KServe may repeat a scheduler's flag that is written with `=`",
    );
    let workloads = [&spec.workload].into_iter().chain(&spec.prefill);
    let is_piped = workloads
        .filter_map(|it| it.parallelism.as_ref())
        .any(|it| it.pipeline > Some(1));
    risks.note(
        is_piped,
        Effect::FailToUpdate,
        "KServe ships no presets for pipeline parallelism",
    );
    risks.note(
        spec.to_json().to_string().contains("{%"),
        Effect::FailToUpdate,
        "KServe reads Jinja as a Go template",
    );
}
