//! Cuts an object down to what plans and drift checks read. A change to the rest then wakes nobody.

use std::net::IpAddr;
use std::sync::Arc;

use salver_api::json::each;
use salver_api::{Kind, keys};
use salver_plan::{Object, SERVING_PORT, inject, serving_port};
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
    let is_llm = value["metadata"]["labels"][keys::PART_OF_LLM.0] == keys::PART_OF_LLM.1;
    match kind {
        Kind::Deployment | Kind::LeaderWorkerSet => {}
        Kind::KnativeService | Kind::HttpRoute | Kind::InferencePool | Kind::AlphaInferencePool => {
        }
        // The rest changes with every heartbeat.
        Kind::Node => {
            let mut conditions = each(&value["status"]["conditions"]);
            let is_ready = conditions
                .any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
            keep(Some(&mut value), &["metadata"]);
            keep(
                value.get_mut("metadata"),
                &[
                    "name",
                    "uid",
                    "resourceVersion",
                    "labels",
                    "deletionTimestamp",
                ],
            );
            if is_ready {
                value["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            }
        }
        Kind::Job => keep(value.get_mut("status"), &["succeeded", "failed", "ready"]),
        Kind::PersistentVolume => keep(value.get_mut("status"), &["phase"]),
        _ if Kind::OWNERS.contains(&kind) => {}
        // A listener's status counts its routes, and so changes with every service.
        Kind::Gateway => keep(value.get_mut("status"), &["addresses", "conditions"]),
        _ if kind.is_scaler() && is_llm => keep(value.get_mut("status"), &["conditions"]),
        Kind::Pod => {
            let has_missed = value["metadata"]["ownerReferences"].is_array()
                && inject::has_missed_injection(&value);
            let port = serving_port(&value);
            let puller = puller(&value);
            let mut volumes = take(value.get_mut("spec"), "volumes");
            keep(Some(&mut value), &["metadata", "status"]);
            value[SERVING_PORT] = json!(port);
            if has_missed {
                value[MISSED_INJECTION] = json!(true);
            }
            if let Some(puller) = puller {
                value[PULLER] = json!(puller);
            }
            // It may be waiting for a Secret.
            if let Some(volumes) = volumes
                .as_array_mut()
                .filter(|_| value["status"]["phase"] == "Pending")
            {
                volumes.retain(|volume| volume["secret"].is_object());
                value["spec"] = json!({"containers": [], "volumes": volumes});
            }
            keep(
                value.get_mut("metadata"),
                &[
                    "name",
                    "namespace",
                    "uid",
                    "resourceVersion",
                    "labels",
                    "creationTimestamp",
                    "deletionTimestamp",
                ],
            );
            let fields = [
                "podIPs",
                "phase",
                "conditions",
                "initContainerStatuses",
                "containerStatuses",
            ];
            // Only an LLM's certificate names the addresses of its pods.
            keep(value.get_mut("status"), &fields[usize::from(!is_llm)..]);
            for list in &fields[3..] {
                let fields = [
                    "name",
                    "image",
                    "ready",
                    "restartCount",
                    "state",
                    "lastState",
                ];
                each_mut(&mut value["status"], list)
                    .for_each(|container| keep(Some(container), &fields));
            }
            let fields = ["type", "status", "reason", "message"];
            each_mut(&mut value["status"], "conditions")
                .for_each(|condition| keep(Some(condition), &fields));
        }
        _ => drop(take(Some(&mut value), "status")),
    }
    Arc::new(Object::new(kind, value))
}

fn puller(pod: &Value) -> Option<Puller> {
    pod["metadata"]["annotations"].get(keys::internal::PULLER)?;
    each(&pod["status"]["conditions"])
        .find(|it| it["type"] == "Ready" && it["status"] == "True")?;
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
