//! What KServe would do to a service that it got back. The rules follow the differences in
//! `docs/compatibility.md`.

use salver_api::inference_service::{Component, InferenceService};
use salver_api::json::each;
use salver_api::{Kind, gateway, keys};
use serde::Serialize;
use serde_json::Value;

use super::{is_held, is_untouched};
use crate::inject::storage;
use crate::model_cache::claims;
use crate::runtime::{self, Need};
use crate::{Key, Object, Tag, View, merge};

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
    let is_workload = |child: &&std::sync::Arc<Object>| {
        matches!(child.key.kind, Kind::Deployment | Kind::KnativeService)
            && child.belongs_to(&owner.key, &owner.uid)
    };
    let family = view.tagged(Tag::For(owner.key.clone()));
    let workloads = Vec::from_iter(
        family
            .iter()
            .filter(is_workload)
            .filter_map(|child| child.decode::<Value>().ok()),
    );
    let is_salvers = !is_held(owner, view)
        || !family
            .iter()
            .filter(is_workload)
            .all(|child| is_untouched(child));
    for workload in &workloads {
        let is_asleep = workload["metadata"]["annotations"][gateway::SCALING].is_string()
            && workload["spec"]["replicas"] == 0;
        risks.note(
            is_asleep,
            Effect::Wake,
            "it is asleep, and KServe cannot scale it from zero",
        );
        let first = service["metadata"]["annotations"][keys::internal::CACHE_CLAIM].as_str();
        let has_moved = claims::of_template(&workload["spec"]["template"])
            .is_some_and(|claim| Some(claim) != first);
        risks.note(
            has_moved,
            Effect::Restart,
            "KServe moves it back to its cache's first claim",
        );
        match owner.key.kind {
            Kind::LlmService if is_salvers => llm_workload(workload, view, &mut risks),
            Kind::LlmService => {}
            _ => plain_workload(&service, workload, view, &mut risks),
        }
    }
    match owner.decode::<InferenceService>() {
        _ if workloads.is_empty() => {}
        Ok(typed) if owner.key.kind == Kind::InferenceService => {
            predictor(&typed, &workloads, view, &mut risks);
            if is_salvers {
                inference_service(&typed, &service, &workloads, &mut risks);
            }
        }
        _ if owner.key.kind == Kind::LlmService && is_salvers => llm(&service, view, &mut risks),
        _ => {}
    }
    risks.0.sort();
    risks.0.dedup();
    risks.0
}

fn plain_workload(service: &Value, workload: &Value, view: &View, risks: &mut Risks) {
    use salver_api::config::{Initializer, Router, ServiceRules};
    let template = &workload["spec"]["template"];
    let (annotations, pod) = (&template["metadata"]["annotations"], &template["spec"]);
    let disallowed = &view
        .config::<ServiceRules>()
        .service_annotation_disallowed_list;
    let is_graph = service["spec"]["nodes"].is_object();
    for (field, noun) in [("labels", "label"), ("annotations", "annotation")] {
        let written = service["metadata"][field]
            .as_object()
            .into_iter()
            .flat_map(|all| all.keys());
        // A handback removes the operator's own.
        for key in written.filter(|key| keys::is_bookkeeping(key) && *key != keys::STATE) {
            let is_copied = is_graph || field == "labels" || !disallowed.contains(key);
            let cause = format!("KServe copies the {noun} {key} into its pods; remove it first");
            risks.note(
                is_copied && template["metadata"][field][key].is_null(),
                Effect::Restart,
                &cause,
            );
        }
    }
    risks.note(
        annotations[keys::RESTART_STAMP].is_string(),
        Effect::Restart,
        "KServe undoes `kubectl rollout restart`",
    );
    risks.note(
        gateway::is_candidate(workload),
        Effect::Restart,
        "KServe promotes the canary of canaryTrafficPercent",
    );
    let has_own_router = is_graph && pod["containers"][0]["image"] != view.config::<Router>().image;
    risks.note(
        has_own_router,
        Effect::Restart,
        "its router's image is not the one that KServe is configured with",
    );
    if let Some(initializer) =
        each(&pod["initContainers"]).find(|it| it["name"] == keys::INITIALIZER_CONTAINER)
    {
        let custom = storage::first_container(
            initializer["args"][0].as_str().unwrap_or_default(),
            "initContainer",
            view,
        );
        let image = custom.and_then(|custom| custom.spec.container.image.clone());
        let is_written = service["spec"]
            .to_string()
            .contains(&initializer["image"].to_string());
        let is_kserves = initializer["image"]
            == *image
                .as_ref()
                .unwrap_or(&view.config::<Initializer>().image);
        let cause = "its initializer's image is not the one that KServe is configured with";
        risks.note(!is_written && !is_kserves, Effect::Restart, cause);
    }
}

/// What KServe does on every pass, whoever made the workloads.
fn predictor(service: &InferenceService, workloads: &[Value], view: &View, risks: &mut Risks) {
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
            .any(|workload| workload["spec"].to_string().contains(word))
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

fn inference_service(
    service: &InferenceService,
    written: &Value,
    workloads: &[Value],
    risks: &mut Risks,
) {
    let any =
        |test: fn(&Component) -> bool| service.components().any(|(_, component)| test(component));
    let class = service.annotation(keys::AUTOSCALER_CLASS);
    let has_host_ipc = workloads
        .iter()
        .any(|workload| workload["spec"]["template"]["spec"]["hostIPC"] == true);
    let has_claim_path = |component: &Component| {
        component.mounts().iter().any(|mount| {
            mount
                .uri
                .strip_prefix("pvc://")
                .is_some_and(|rest| rest.contains('/'))
        })
    };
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
            written["spec"]["explainer"]["art"]["args"].is_array(),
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

fn llm_workload(workload: &Value, view: &View, risks: &mut Risks) {
    let (selector, template) = (
        &workload["spec"]["selector"]["matchLabels"],
        &workload["spec"]["template"],
    );
    let is_engine = selector[keys::ROLE_LABEL].is_string();
    let cause =
        "KServe selects by every pod label, and the selector of its Deployment cannot change";
    risks.note(
        is_engine && *selector != template["metadata"]["labels"],
        Effect::FailToUpdate,
        cause,
    );
    let initializer = each(&template["spec"]["initContainers"])
        .find(|it| it["name"] == keys::INITIALIZER_CONTAINER);
    let custom = initializer
        .and_then(|it| storage::first_container(it["args"][0].as_str()?, "initContainer", view));
    risks.note(
        custom.is_some(),
        Effect::Restart,
        "KServe leaves the ClusterStorageContainer out of its initializer",
    );
}

fn llm(service: &Value, view: &View, risks: &mut Risks) {
    let spec = &service["spec"];
    let of_user =
        each(&service["status"]["appliedConfigs"]).filter(|applied| applied["source"] == "UserRef");
    let key = |it: &Value| {
        Some(Key::new(
            Kind::LlmConfig,
            it["namespace"].as_str()?,
            it["name"].as_str()?,
        ))
    };
    let bases = Vec::from_iter(
        of_user.filter_map(|applied| view.get(&key(applied)?)?.decode::<Value>().ok()),
    );
    let in_base = |pointer: &str| {
        bases
            .iter()
            .any(|base| base["spec"].pointer(pointer).is_some())
    };
    let is_merged = in_base("/parallelism") || in_base("/prefill/parallelism");
    risks.note(
        is_merged,
        Effect::Restart,
        "KServe's templates do not see the parallelism of a baseRef",
    );
    let is_renamed = in_base("/model/name") && spec["model"]["name"] != service["metadata"]["name"];
    risks.note(
        is_renamed,
        Effect::Restart,
        "KServe prefers the model name of a baseRef",
    );
    let mut scheduler_arguments = each(&spec["router"]["scheduler"]["template"]["containers"])
        .flat_map(|it| each(&it["args"]));
    let has_joined_flag = scheduler_arguments
        .any(|argument| argument.as_str().is_some_and(|text| text.contains('=')));
    risks.note(
        has_joined_flag,
        Effect::Restart,
        "KServe may repeat a scheduler's flag that is written with `=`",
    );
    let is_piped = [spec, &spec["prefill"]]
        .iter()
        .any(|it| it["parallelism"]["pipeline"].as_i64() > Some(1));
    risks.note(
        is_piped,
        Effect::FailToUpdate,
        "KServe ships no presets for pipeline parallelism",
    );
    risks.note(
        spec.to_string().contains("{%"),
        Effect::FailToUpdate,
        "KServe reads Jinja as a Go template",
    );
}
