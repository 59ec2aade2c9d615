//! Cuts an object down to what plans and drift checks read. A change to the rest then wakes nobody.

use std::net::IpAddr;
use std::sync::Arc;

use salver_api::json::each;
use salver_api::{Kind, keys};
use salver_plan::{IN_MESH, Object, SERVING_PORT, inject, is_in_mesh, serving_port};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What the cache keeps of a ready pod that has a puller.
#[derive(Serialize, Deserialize)]
pub struct Puller {
    pub address: IpAddr,
    pub server_port: u16,
    /// Whether the puller is Salver's.
    pub may_report: bool,
}

/// The field of a cached pod that holds its [`Puller`].
const PULLER: &str = "salverPuller";

impl Puller {
    pub fn of(pod: &Object) -> Option<Puller> {
        Puller::deserialize(pod.decode::<Value>().ok()?.get(PULLER)?).ok()
    }
}

/// Marks a pod that lacks what the pod webhook gives, and that a controller would replace.
pub const MISSED_INJECTION: &str = "salverMissedInjection";

pub fn trimmed(kind: Kind, mut value: Value) -> Arc<Object> {
    // The items of a list do not repeat their type, so no cached object has one.
    take(Some(&mut value), "apiVersion");
    take(Some(&mut value), "kind");
    take(value.get_mut("metadata"), "managedFields");
    take(
        value.pointer_mut("/metadata/annotations"),
        keys::LAST_APPLIED,
    );
    match kind {
        Kind::Deployment
        | Kind::LeaderWorkerSet
        | Kind::KnativeService
        | Kind::HttpRoute
        | Kind::InferencePool
        | Kind::AlphaInferencePool => {}
        Kind::Node => trim_node(&mut value),
        Kind::Pod => trim_pod(&mut value),
        Kind::Job => keep(value.get_mut("status"), &["succeeded", "failed", "ready"]),
        Kind::PersistentVolume => keep(value.get_mut("status"), &["phase"]),
        _ if Kind::OWNERS.contains(&kind) => {}
        // A listener's status counts its routes, and so changes with every service.
        Kind::Gateway => keep(value.get_mut("status"), &["addresses", "conditions"]),
        _ if kind.is_scaler() && is_of_an_llm(&value) => {
            keep(value.get_mut("status"), &["conditions"])
        }
        _ => drop(take(Some(&mut value), "status")),
    }
    Arc::new(Object::new(kind, value))
}

fn is_of_an_llm(object: &Value) -> bool {
    object["metadata"]["labels"][keys::PART_OF_LLM.0] == keys::PART_OF_LLM.1
}

fn is_ready(object: &Value) -> bool {
    each(&object["status"]["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// All but its labels and readiness changes with every heartbeat.
fn trim_node(node: &mut Value) {
    let is_ready = is_ready(node);
    keep(Some(node), &["metadata"]);
    let metadata = [
        "name",
        "uid",
        "resourceVersion",
        "labels",
        "deletionTimestamp",
    ];
    keep(node.get_mut("metadata"), &metadata);
    if is_ready {
        node["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    }
}

/// The few facts that are needed of a pod's spec become fields of their own.
fn trim_pod(pod: &mut Value) {
    let has_missed =
        pod["metadata"]["ownerReferences"].is_array() && inject::has_missed_injection(pod);
    let port = serving_port(pod);
    let puller = puller(pod);
    let mut volumes = take(pod.get_mut("spec"), "volumes");
    keep(Some(pod), &["metadata", "status"]);
    pod[SERVING_PORT] = json!(port);
    if is_in_mesh(pod) {
        pod[IN_MESH] = json!(true);
    }
    if has_missed {
        pod[MISSED_INJECTION] = json!(true);
    }
    if let Some(puller) = puller {
        pod[PULLER] = json!(puller);
    }
    // A pending pod may be waiting for a Secret.
    if let Some(volumes) = volumes.as_array_mut()
        && pod["status"]["phase"] == "Pending"
    {
        volumes.retain(|volume| volume["secret"].is_object());
        pod["spec"] = json!({"containers": [], "volumes": volumes});
    }
    let metadata = [
        "name",
        "namespace",
        "uid",
        "resourceVersion",
        "labels",
        "creationTimestamp",
        "deletionTimestamp",
    ];
    keep(pod.get_mut("metadata"), &metadata);
    // Only an LLM's certificate names the addresses of its pods.
    if !is_of_an_llm(pod) {
        take(pod.get_mut("status"), "podIPs");
    }
    trim_pod_status(&mut pod["status"]);
}

fn trim_pod_status(status: &mut Value) {
    let [init, main] = ["initContainerStatuses", "containerStatuses"];
    keep(Some(status), &["podIPs", "phase", "conditions", init, main]);
    for list in [init, main] {
        let fields = [
            "name",
            "image",
            "ready",
            "started",
            "restartCount",
            "state",
            "lastState",
        ];
        each_mut(status, list).for_each(|container| keep(Some(container), &fields));
    }
    let fields = ["type", "status", "reason", "message"];
    each_mut(status, "conditions").for_each(|condition| keep(Some(condition), &fields));
}

fn puller(pod: &Value) -> Option<Puller> {
    pod["metadata"]["annotations"].get(keys::internal::PULLER)?;
    if !is_ready(pod) {
        return None;
    }
    let agent = each(&pod["spec"]["containers"]).find(|container| container["name"] == "agent")?;
    let port = each(&agent["args"])
        .skip_while(|argument| *argument != "--component-port")
        .nth(1)?;
    Some(Puller {
        address: pod["status"]["podIP"].as_str()?.parse().ok()?,
        server_port: port.as_str()?.parse().ok()?,
        may_report: each(&agent["ports"])
            .any(|port| port["containerPort"] == keys::AGENT_METRICS_PORT),
    })
}

fn take(object: Option<&mut Value>, field: &str) -> Value {
    object
        .and_then(|object| object.as_object_mut()?.remove(field))
        .unwrap_or_default()
}

fn each_mut<'a>(
    object: &'a mut Value,
    list: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object
        .get_mut(list)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

fn keep(object: Option<&mut Value>, fields: &[&str]) {
    if let Some(Value::Object(object)) = object {
        object.retain(|field, _| fields.contains(&field.as_str()));
    }
}
