//! llm-d's routing sidecar, which has a prefill pod read a prompt for its own decode pod.
//!
//! A header names that pod, and the presets have the sidecar check it against the InferencePool.
//! With no pool it would refuse every prefill pod, and with no such kind it would never start. So
//! where the gateway schedules, the check goes, and only the gateway may reach the pods.

use k8s_openapi::api::core::v1::PodSpec;
use salver_api::Kind;
use salver_api::extended::Extended;
use salver_api::gateway::{llm_pod_group, pod_group};
use salver_api::json::each;
use serde_json::Value;

use crate::core::live;
use crate::core::pod::{ContainerExt, PodExt};
use crate::llm::{Context, scheduler};

const NAME: &str = "llm-d-routing-sidecar";
const CHECK_FLAG: &str = "--enable-ssrf-protection";
const POOL_FLAG: &str = "--inference-pool=";

/// The field of a cached pod that holds [`checks_pool`].
pub const CHECKS_POOL: &str = "salverChecksPool";

fn is_check(word: &str) -> bool {
    word.strip_prefix(CHECK_FLAG)
        .is_some_and(|value| value != "=false")
}

/// Whether a pod, or a pod template, has a sidecar that takes only the prefill pods of a pool.
pub fn checks_pool(pod: &Value) -> bool {
    let sidecars = each(&pod["spec"]["initContainers"]).filter(|it| it["name"] == NAME);
    let words = sidecars.flat_map(|it| each(&it["command"]).chain(each(&it["args"])));
    words.filter_map(Value::as_str).any(is_check)
}

fn decode_pods<'a>(cx: &'a Context) -> impl Iterator<Item = &'a Extended<PodSpec>> {
    let workload = &cx.spec().workload;
    workload.template.iter().chain(&workload.worker)
}

pub(in crate::llm) fn is_present(cx: &Context) -> bool {
    decode_pods(cx).any(|pod| pod.init_container(NAME).is_some())
}

/// Whether the merged spec asks for the check.
pub(in crate::llm) fn wants_pool(cx: &Context) -> bool {
    let sidecars = decode_pods(cx).filter_map(|pod| pod.init_container(NAME));
    let mut words = sidecars.flat_map(|it| it.command.iter().chain(&it.args).flatten());
    words.any(|word| is_check(word))
}

/// Whether a pod that runs has the check, or the next one would. A rollout takes a while, and an
/// upgrade or a takeover keeps the live template.
pub(in crate::llm) fn still_checks_pool(cx: &Context) -> bool {
    let kinds = [Kind::Deployment, Kind::LeaderWorkerSet].into_iter();
    let workloads = kinds.flat_map(|kind| cx.live.children(kind));
    let mut workloads = workloads.filter_map(|it| it.decode::<live::Workload>().ok());
    workloads.any(|it| it.spec.template.pods().any(|(_, pod)| checks_pool(pod)))
        || cx.live.running_pods().any(|pod| pod.checks_pool)
}

/// Whether a pod that should have the check runs without it, even one that is stopping.
pub(in crate::llm) fn has_unchecked_pod(cx: &Context) -> bool {
    let decoders = Some(llm_pod_group(cx.service.name()));
    let is_unchecked = |pod: live::Pod| {
        !pod.checks_pool && pod.metadata.labels.as_ref().and_then(pod_group) == decoders
    };
    wants_pool(cx) && (cx.live.pods().filter_map(|pod| pod.decode().ok())).any(is_unchecked)
}

/// Whether its ServiceAccount must be allowed to read pools and pods.
pub(super) fn needs_role(cx: &Context) -> bool {
    is_present(cx) && (!cx.is_scheduled_by_gateway || still_checks_pool(cx))
}

pub(super) fn is_in(pod: &Option<Extended<PodSpec>>) -> bool {
    pod.as_ref()
        .is_some_and(|pod| pod.init_container(NAME).is_some())
}

/// For a pod of the main workload.
pub(super) fn configure(pod: &mut PodSpec, cx: &Context) {
    let mut containers = pod.init_containers.iter_mut().flatten();
    let Some(sidecar) = containers.find(|container| container.name == NAME) else {
        return;
    };
    if cx.is_scheduled_by_gateway {
        for words in sidecar.command.iter_mut().chain(&mut sidecar.args) {
            words.retain(|word| !is_check(word) && !word.starts_with(POOL_FLAG));
        }
    } else if cx.spec().router.is_some() {
        sidecar.set_var("INFERENCE_POOL_NAME", scheduler::pool_name(cx));
    }
}
