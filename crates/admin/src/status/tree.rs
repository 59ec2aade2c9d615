//! Arranges a service's objects along the way that a request takes: route, Service, workload, pod.

use salver_api::{Kind, gateway};
use serde::Serialize;
use serde_json::Value;

use crate::{each, name_of, text};

#[derive(Serialize)]
pub struct Node {
    pub kind: String,
    pub name: String,
    /// Its state, in a few words.
    pub detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Node>,
}

type Member<'a> = (Kind, &'a Value);

fn depth(kind: Kind) -> u8 {
    match kind {
        Kind::Ingress | Kind::HttpRoute | Kind::VirtualService => 0,
        Kind::Service | Kind::InferencePool => 1,
        Kind::Deployment | Kind::LeaderWorkerSet | Kind::KnativeService => 2,
        _ => 3,
    }
}

pub(super) fn grow(service: &Value, family: &[Member]) -> Vec<Node> {
    let is_ours = |(kind, it): &&Member| {
        *kind == Kind::Pod
            || each(&it["metadata"]["ownerReferences"])
                .any(|owner| owner["uid"] == service["metadata"]["uid"])
    };
    let mut family = Vec::from_iter(family.iter().filter(is_ours).copied());
    family.sort_by_key(|(kind, _)| (depth(*kind), *kind == Kind::Pod));
    let parent = |child: &Member| {
        family
            .iter()
            .position(|it| depth(it.0) + 1 == depth(child.0) && leads(it, child))
    };
    below(None, &family, &Vec::from_iter(family.iter().map(parent)))
}

fn below(parent: Option<usize>, family: &[Member], parents: &[Option<usize>]) -> Vec<Node> {
    let node = |(index, (kind, object)): (usize, &Member)| Node {
        kind: kind.to_string(),
        name: name_of(object).to_owned(),
        detail: detail(*kind, object),
        children: below(Some(index), family, parents),
    };
    family
        .iter()
        .enumerate()
        .filter(|(index, _)| parents[*index] == parent)
        .map(node)
        .collect()
}

fn selects(selector: &Value, labels: &Value) -> bool {
    selector
        .as_object()
        .is_some_and(|terms| terms.iter().all(|(key, value)| labels[key] == *value))
}

fn leads((parent_kind, parent): &Member, (kind, child): &Member) -> bool {
    let (spec, labels) = (&parent["spec"], &child["metadata"]["labels"]);
    let own_selector = || {
        serde_json::from_str(parent["metadata"]["annotations"][gateway::SELECTOR].as_str()?).ok()
    };
    match (parent_kind, kind) {
        (Kind::Service, _) => selects(
            &own_selector().unwrap_or_else(|| spec["selector"].clone()),
            &child["spec"]["template"]["metadata"]["labels"],
        ),
        (Kind::InferencePool, _) => selects(
            &spec["selector"]["matchLabels"],
            &child["spec"]["template"]["metadata"]["labels"],
        ),
        (Kind::Deployment, Kind::Pod) => selects(&spec["selector"]["matchLabels"], labels),
        (_, Kind::Pod) => [
            "leaderworkerset.sigs.k8s.io/name",
            "serving.knative.dev/service",
        ]
        .iter()
        .any(|it| labels[it] == name_of(parent)),
        _ if kind.is_scaler() => child["spec"]["scaleTargetRef"]["name"] == name_of(parent),
        // Each kind of route nests its backends in another way.
        _ => spec
            .to_string()
            .contains(&format!("\"name\":\"{}\"", name_of(child))),
    }
}

fn detail(kind: Kind, object: &Value) -> String {
    let (spec, status) = (&object["spec"], &object["status"]);
    let count = |number: &Value| number.as_i64().unwrap_or(0);
    let joined = |names: Vec<&str>| names.join(", ");
    match kind {
        Kind::Ingress => joined(
            each(&spec["rules"])
                .filter_map(|rule| rule["host"].as_str())
                .collect(),
        ),
        Kind::VirtualService => joined(each(&spec["hosts"]).map(text).collect()),
        Kind::HttpRoute | Kind::InferencePool => {
            let reports = Vec::from_iter(
                each(&status["parents"]).flat_map(|parent| each(&parent["conditions"])),
            );
            match reports.iter().find(|it| it["status"] == "False") {
                Some(refusal) => format!("refused: {}", text(&refusal["reason"])),
                None if reports.is_empty() => "no gateway has answered".to_owned(),
                None => joined(
                    ["accepted"]
                        .into_iter()
                        .chain(each(&spec["hostnames"]).map(text))
                        .collect(),
                ),
            }
        }
        Kind::Service if spec["selector"][gateway::BEHIND].is_string() => {
            format!("{}, through the gateway", text(&spec["clusterIP"]))
        }
        Kind::Service => text(spec.get("externalName").unwrap_or(&spec["clusterIP"])).to_owned(),
        Kind::Deployment | Kind::LeaderWorkerSet => {
            format!(
                "{}/{} ready",
                count(&status["readyReplicas"]),
                count(&spec["replicas"])
            )
        }
        Kind::HorizontalPodAutoscaler => format!(
            "{} to {}",
            count(&spec["minReplicas"]),
            count(&spec["maxReplicas"])
        ),
        Kind::ScaledObject => format!(
            "{} to {}",
            count(&spec["minReplicaCount"]),
            count(&spec["maxReplicaCount"])
        ),
        Kind::Pod => pod(object),
        _ => text(&status["url"]).to_owned(),
    }
}

pub(super) fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    each(&pod["status"]["initContainerStatuses"]).chain(each(&pod["status"]["containerStatuses"]))
}

/// How a container that is not ready last failed. A server that has ended has failed, whatever its
/// exit code.
pub(super) fn death<'a>(pod: &Value, container: &'a Value) -> Option<&'a Value> {
    let ended = container["state"]
        .get("terminated")
        .or(container["lastState"].get("terminated"))?;
    (container["ready"] != true && (ended["exitCode"] != 0 || is_server(pod, container)))
        .then_some(ended)
}

fn is_server(pod: &Value, container: &Value) -> bool {
    each(&pod["status"]["containerStatuses"]).any(|it| it["name"] == container["name"])
}

fn pod(pod: &Value) -> String {
    let condition = |name: &str| each(&pod["status"]["conditions"]).find(|it| it["type"] == name);
    let state = |container: &Value| {
        let name = text(&container["name"]);
        match (
            death(pod, container),
            container["state"]["waiting"]["reason"].as_str(),
        ) {
            (Some(ended), _) => Some(format!(
                "{name}: {}, exit code {}",
                text(&ended["reason"]),
                ended["exitCode"]
            )),
            (None, Some("PodInitializing")) => None,
            (None, Some(reason)) => Some(format!("{name}: {reason}")),
            _ => (container["state"]["running"].is_object() && container["ready"] != true)
                .then(|| format!("{name}: running, not ready")),
        }
    };
    let state = match condition("PodScheduled").and_then(|it| it["reason"].as_str()) {
        _ if pod["metadata"]["deletionTimestamp"].is_string() => "terminating".to_owned(),
        _ if condition("Ready").is_some_and(|it| it["status"] == "True") => "ready".to_owned(),
        Some(reason) => reason.to_owned(),
        None => containers(pod)
            .find_map(state)
            .unwrap_or_else(|| text(&pod["status"]["phase"]).to_owned()),
    };
    match containers(pod)
        .filter_map(|it| it["restartCount"].as_i64())
        .sum()
    {
        0 => state,
        restarts => format!("{state}; restarts: {restarts}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_server_that_exits_with_zero_has_died_and_an_initializer_has_not() {
        let ended = |name| json!([{"name": name, "ready": false, "state": {"terminated": {"exitCode": 0}}}]);
        let pod = json!({"status": {"initContainerStatuses": ended("init"), "containerStatuses": ended("server")}});
        assert_eq!(
            Vec::from_iter(containers(&pod).map(|it| death(&pod, it).is_some())),
            [false, true]
        );
    }
}
