//! Arranges a service's objects along the way that a request takes: route, Service, workload, pod.

use salver_api::{Kind, StringMap};
use serde::Serialize;

use super::member::{AttachmentStatus, Body, Member};
use super::pod;

/// By these, a pod names a workload that has no selector of its own.
const WORKLOAD_LABELS: [&str; 2] = [
    "leaderworkerset.sigs.k8s.io/name",
    "serving.knative.dev/service",
];

#[derive(Serialize)]
pub struct TreeNode {
    pub kind: String,
    pub name: String,
    /// Its state, in a few words.
    pub detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<TreeNode>,
}

fn depth(member: &Member) -> u8 {
    match member.body {
        Body::Routing { .. } => 0,
        Body::Service(_) | Body::Pool(..) => 1,
        Body::Workload(_) | Body::KnativeService(..) => 2,
        Body::Scaler(_) | Body::Pod(_) | Body::ModelService(_) => 3,
    }
}

pub(super) fn build(service: &Member, family: &[&Member]) -> Vec<TreeNode> {
    let is_owned = |member: &&Member| {
        let mut owners = member.metadata.owner_references.iter();
        member.key.kind == Kind::Pod || owners.any(|owner| owner.uid == service.metadata.uid)
    };
    let mut family = Vec::from_iter(family.iter().copied().filter(is_owned));
    family.sort_by_key(|member| (depth(member), member.key.kind == Kind::Pod));
    let parent = |child: &&Member| {
        let is_parent = |it: &&Member| depth(it) + 1 == depth(child) && leads_to(it, child);
        family.iter().position(is_parent)
    };
    below(None, &family, &Vec::from_iter(family.iter().map(parent)))
}

fn below(parent: Option<usize>, family: &[&Member], parents: &[Option<usize>]) -> Vec<TreeNode> {
    let node = |index: usize| TreeNode {
        kind: family[index].key.kind.to_string(),
        name: family[index].key.name.clone(),
        detail: detail(family[index]),
        children: below(Some(index), family, parents),
    };
    let children = (0..family.len()).filter(|index| parents[*index] == parent);
    children.map(node).collect()
}

fn selects(selector: Option<&StringMap>, labels: &StringMap) -> bool {
    selector.is_some_and(|terms| {
        terms
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
    })
}

fn leads_to(parent: &Member, child: &Member) -> bool {
    let pod_labels = match &child.body {
        Body::Workload(workload) | Body::KnativeService(workload, _) => {
            &workload.spec.template.metadata.labels
        }
        _ => &child.metadata.labels,
    };
    match (&parent.body, &child.body) {
        (Body::Routing { backends, .. }, _) => backends.contains(&child.key.name),
        (Body::Service(service), _) => {
            let direct = service.direct_selector();
            selects(
                direct.as_ref().or(service.spec.selector.as_ref()),
                pod_labels,
            )
        }
        (Body::Pool(selector, _), _) => selects(selector.match_labels.as_ref(), pod_labels),
        (_, Body::Scaler(scaler)) => scaler.scale_target_ref.name == parent.key.name,
        (Body::Workload(workload), _) if parent.key.kind == Kind::Deployment => {
            selects(workload.spec.selector.match_labels.as_ref(), pod_labels)
        }
        _ => WORKLOAD_LABELS
            .iter()
            .any(|label| child.metadata.has_label((label, &parent.key.name))),
    }
}

fn detail(member: &Member) -> String {
    match &member.body {
        Body::Routing { hosts, status, .. } if member.key.kind == Kind::HttpRoute => {
            attachment(status, hosts)
        }
        Body::Routing { hosts, .. } => hosts.join(", "),
        Body::Pool(_, status) => attachment(status, &[]),
        Body::Service(service) if service.spec.is_behind_gateway() => {
            format!("{}, through the gateway", service.spec.cluster_ip)
        }
        Body::Service(service) => {
            let spec = &service.spec;
            spec.external_name
                .as_ref()
                .unwrap_or(&spec.cluster_ip)
                .clone()
        }
        Body::Workload(workload) => {
            let wanted = workload.spec.replicas.unwrap_or(0);
            format!("{}/{wanted} ready", workload.status.ready_replicas)
        }
        Body::KnativeService(_, url) => url.clone().unwrap_or_default(),
        Body::ModelService(status) => status.url.clone().unwrap_or_default(),
        Body::Scaler(scaler) => format!("{} to {}", scaler.min_replicas, scaler.max_replicas),
        Body::Pod(status) => pod::describe(&member.metadata, status),
    }
}

fn attachment(status: &AttachmentStatus, hosts: &[String]) -> String {
    let conditions = Vec::from_iter(status.parents.iter().flat_map(|it| &it.conditions.0));
    match conditions.iter().find(|condition| condition.is_false()) {
        Some(failed) => format!("refused: {}", failed.reason),
        None if conditions.is_empty() => "no gateway has answered".to_owned(),
        None => [&["accepted".to_owned()], hosts].concat().join(", "),
    }
}
