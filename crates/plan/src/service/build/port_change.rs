//! A rollout that changes the port on which pods answer, as adding a logger does.
//!
//! A Service has one target port. So until the old pods have gone, it leads to the ReplicaSet with
//! the most ready pods.

use std::collections::BTreeMap;

use salver_api::json::{each, text};
use salver_api::keys::{self, internal};
use salver_api::{Kind, gateway};
use serde_json::{Value, json};

use crate::Child;
use crate::service::{Context, names};

/// The field of a cached pod that holds its [`front_port`].
pub const FRONT_PORT: &str = "salverFrontPort";
const REPLICA_SET: &str = "pod-template-hash";

/// The port to which a Service's port 80 must lead for this pod.
pub fn front_port(pod: &Value) -> i64 {
    if [internal::LOGGER, internal::BATCHER]
        .iter()
        .any(|key| pod["metadata"]["annotations"][key].is_string())
    {
        return keys::AGENT_PORT.into();
    }
    let named =
        |name: &str| each(&pod["spec"]["containers"]).find(|container| container["name"] == name);
    let front = named(keys::TRANSFORMER_CONTAINER).or(named(keys::MAIN_CONTAINER));
    front.unwrap_or(&pod["spec"]["containers"][0])["ports"][0]["containerPort"]
        .as_i64()
        .unwrap_or(keys::HTTP_PORT.into())
}

/// Points `service`, and the component that the gateway has for it, at the pods that answer.
pub(super) fn follow(
    cx: &Context,
    service: &mut Child,
    old: Option<u16>,
    routed: Option<&mut gateway::Component>,
) {
    let Some(live) = cx.live.child::<Value>(Kind::Service, &service.key.name) else {
        return;
    };
    let target = |service: &Value| service["spec"]["ports"][0]["targetPort"].as_i64();
    let (planned, current) = (target(&service.body), old.map(i64::from).or(target(&live)));
    if planned == current && live["spec"]["selector"][REPLICA_SET].is_null() {
        return;
    }
    let (app, mut ready) = (names::app(&service.key.name), BTreeMap::<_, usize>::new());
    for pod in cx
        .live
        .pods()
        .filter(|pod| !pod.terminating)
        .filter_map(|pod| pod.decode::<Value>().ok())
    {
        let is_ready = each(&pod["status"]["conditions"])
            .any(|it| it["type"] == "Ready" && it["status"] == "True");
        let labels = &pod["metadata"]["labels"];
        if is_ready && labels[keys::APP_LABEL] == app && labels[REPLICA_SET].is_string() {
            *ready
                .entry((
                    pod[FRONT_PORT].as_i64(),
                    text(&labels[REPLICA_SET]).to_owned(),
                ))
                .or_default() += 1;
        }
    }
    let is_mixed = ready.keys().any(|(port, _)| *port != planned);
    let known = ready
        .into_iter()
        .filter(|((port, _), _)| is_mixed && [planned, current].contains(port));
    let Some(((Some(port), replica_set), _)) =
        known.max_by_key(|((port, _), count)| (*count, *port == planned))
    else {
        return;
    };
    let spec = &mut service.body["spec"];
    if spec["selector"][keys::APP_LABEL].is_string() {
        (
            spec["selector"][REPLICA_SET],
            spec["ports"][0]["targetPort"],
        ) = (json!(replica_set), json!(port));
    }
    // The gateway tries another pod when one refuses a connection.
    if let Some(routed) =
        routed.and_then(|component| component.versions.first_mut()?.ports.first_mut())
    {
        *routed = port.try_into().unwrap_or(*routed);
    }
}
