//! llm-d's routing sidecar, which has a prefill pod read a prompt for its own decode pod.
//!
//! It calls the host that a header names, and is safe only with an InferencePool to check that
//! against. A gateway that schedules calls the prefill pods itself, so a plain proxy then stands in
//! for the sidecar. That keeps one port for every pod of a service, with or without prefill and
//! under either scheduler, so a Service, a pool or a route is right for old and new pods alike.

use k8s_openapi::api::core::v1::{Container, PodSpec, Probe, TCPSocketAction};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::extended::Extended;
use salver_api::json::each;
use salver_api::{Kind, keys};
use serde_json::Value;

use crate::core::live;
use crate::core::pod::{ContainerExt, PodExt};
use crate::llm::{Context, names, scheduler};

const NAME: &str = "llm-d-routing-sidecar";
const PROXY_NAME: &str = "salver-proxy";
/// Where the presets have a decode pod's engine listen.
const ENGINE_PORT: i32 = 8001;
/// The sidecar's name for the protocol of vLLM's NixlConnector, which is its default.
const NIXL: &str = "nixlv2";

/// A shell's script is one argument with many words.
fn words(sidecar: &Container) -> impl Iterator<Item = &str> {
    let arguments = sidecar.command.iter().chain(&sidecar.args).flatten();
    arguments.flat_map(|it| it.split_whitespace())
}

/// The last value that a flag is given.
fn value<'a>(sidecar: &'a Container, flag: &str) -> Option<&'a str> {
    let words = Vec::from_iter(words(sidecar));
    let value_at = |index: usize| match words[index].strip_prefix(flag)? {
        "" => words.get(index + 1).copied(),
        rest => rest.strip_prefix('='),
    };
    (0..words.len()).rev().find_map(value_at)
}

fn is_on(sidecar: &Container, switch: &str) -> bool {
    let last = words(sidecar)
        .filter_map(|it| it.strip_prefix(switch))
        .last();
    last.is_some_and(|value| value != "=false")
}

/// Those of the merged spec.
fn sidecars<'a>(cx: &'a Context) -> impl Iterator<Item = &'a Container> {
    let workload = &cx.spec().workload;
    let pods = workload.template.iter().chain(&workload.worker);
    pods.filter_map(|pod| pod.init_container(NAME))
}

pub(in crate::llm) fn is_present(cx: &Context) -> bool {
    sidecars(cx).next().is_some()
}

/// Whether it would not start on a cluster with no InferencePool.
pub(in crate::llm) fn wants_pool(cx: &Context) -> bool {
    sidecars(cx).any(|it| is_on(it, "--enable-ssrf-protection"))
}

/// The flag by which it has, or may have, another protocol with the engines than the gateway's.
pub(in crate::llm) fn other_protocol(cx: &Context) -> Option<String> {
    sidecars(cx).find_map(|sidecar| {
        let connector = ["--kv-connector", "--connector"]
            .into_iter()
            .find_map(|flag| {
                let name = value(sidecar, flag).filter(|it| *it != NIXL)?;
                Some(format!("{flag}={name}"))
            });
        let mut others = [
            "--moriio-write-mode",
            "--configuration-file",
            "--configuration",
        ]
        .into_iter();
        connector.or(others.find(|flag| is_on(sidecar, flag)).map(str::to_owned))
    })
}

/// Whether a pod that runs has it, or the next one would. A rollout takes a while, and an upgrade or
/// a takeover keeps the live template.
fn still_runs(cx: &Context) -> bool {
    let is_in = |pod: &Value| each(&pod["spec"]["initContainers"]).any(|it| it["name"] == NAME);
    let has_started = |pod: live::Pod| {
        let mut containers = pod.status.init_container_statuses.into_iter().flatten();
        containers.any(|it| it.name == NAME)
    };
    let kinds = [Kind::Deployment, Kind::LeaderWorkerSet].into_iter();
    let workloads = kinds.flat_map(|kind| cx.live.children(kind));
    let mut workloads = workloads.filter_map(|it| it.decode::<live::Workload>().ok());
    workloads.any(|it| it.spec.template.pods().any(|(_, pod)| is_in(pod)))
        || cx.live.running_pods().any(has_started)
}

/// Whether its ServiceAccount must be allowed to read pools and pods.
pub(super) fn needs_role(cx: &Context) -> bool {
    is_present(cx) && (!cx.is_scheduled_by_gateway || still_runs(cx))
}

pub(super) fn is_in(pod: &Option<Extended<PodSpec>>) -> bool {
    pod.as_ref()
        .is_some_and(|pod| pod.init_container(NAME).is_some())
}

/// For a pod of the main workload.
pub(super) fn configure(pod: &mut PodSpec, cx: &Context) {
    let engine = pod.container(keys::ENGINE_CONTAINER);
    let declared_port = engine.and_then(Container::first_port);
    let mut containers = pod.init_containers.iter_mut().flatten();
    let Some(sidecar) = containers.find(|container| container.name == NAME) else {
        return;
    };
    if cx.is_scheduled_by_gateway {
        *sidecar = proxy(sidecar, declared_port, cx);
    } else if cx.spec().router.is_some() {
        sidecar.set_var("INFERENCE_POOL_NAME", scheduler::pool_name(cx));
    }
}

/// Salver's agent with nothing turned on, which calls only its own pod's engine.
fn proxy(sidecar: &Container, declared_port: Option<i32>, cx: &Context) -> Container {
    let number = |flag| value(sidecar, flag)?.parse::<i32>().ok();
    let port = number("--port").unwrap_or(names::PORT);
    let engine_port = (number("--model-server-port").or(number("--vllm-port")))
        .or(declared_port)
        .unwrap_or(ENGINE_PORT);
    // The engine has probes of its own.
    let is_open = Probe {
        tcp_socket: Some(TCPSocketAction {
            port: IntOrString::Int(port),
            host: None,
        }),
        period_seconds: Some(2),
        ..Probe::default()
    };
    Container {
        name: PROXY_NAME.to_owned(),
        image: Some(cx.view.installation().image.clone()),
        args: Some(vec![
            "agent".to_owned(),
            format!("--port={port}"),
            format!("--component-port={engine_port}"),
            // It is told to stop only once the engine has.
            "--drain-period=0s".to_owned(),
        ]),
        restart_policy: Some("Always".to_owned()),
        readiness_probe: Some(is_open),
        ports: sidecar.ports.clone(),
        resources: sidecar.resources.clone(),
        security_context: sidecar.security_context.clone(),
        termination_message_policy: sidecar.termination_message_policy.clone(),
        ..Container::default()
    }
}
