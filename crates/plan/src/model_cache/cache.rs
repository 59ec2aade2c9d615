//! LocalModelCache and LocalModelNamespaceCache: volumes for the downloads and the consumers, and where the copies are.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::Kind;
use salver_api::config::LocalModel;
use salver_api::keys::internal;
use salver_api::llm::Named;
use salver_api::model_cache::{CacheStatus, Copies, ModelCache, NodeState};
use salver_api::model_node::{ModelNode, ModelState, NodeGroup};
use serde::Deserialize;

use super::volumes::{Pair, serving_claim};
use super::{affinity, entry, find_group};
use crate::family::Family;
use crate::{Failure, Key, Obstacle, Plan, Result, Tag, View};

/// The most services of one kind that a status lists.
const MOST_LISTED: usize = 1000;

/// A service that admission matched with a cache.
pub(super) struct Consumer {
    pub key: Key,
    claim: Option<String>,
}

impl Consumer {
    pub fn all(cache: &Key, view: &View) -> Vec<Consumer> {
        #[derive(Deserialize)]
        struct Head {
            metadata: ObjectMeta,
        }
        let services = view.tagged(Tag::Cache(cache.clone()));
        let consumers = services.iter().filter(|service| !service.terminating).map(|service| {
            let annotations = service.decode().ok().and_then(|head: Head| head.metadata.annotations);
            Consumer { key: service.key.clone(), claim: annotations.unwrap_or_default().remove(internal::CACHE_CLAIM) }
        });
        consumers.collect()
    }

    pub fn uses(&self, cache: &Key, group: &str) -> bool {
        self.claim == Some(serving_claim(&cache.name, group))
    }
}

pub(super) fn missing_group(name: &str) -> Failure {
    Failure::new("NodeGroupNotFound", format!("there is no LocalModelNodeGroup {name:?}"))
}

pub(crate) fn plan(
    key: &Key,
    cache: &ModelCache,
    view: &View,
    obstacle: Option<&Obstacle>,
) -> Result<Plan<CacheStatus>> {
    let (config, live) = (view.config::<LocalModel>(), Family::of(key.kind, &cache.metadata, view));
    let failure = obstacle.map(|obstacle| obstacle.failure.clone());
    let mut plan = Plan { prune: true, finalizer: true, failure, ..Plan::default() };
    let (consumers, mut nodes) = (Consumer::all(key, view), BTreeMap::new());
    for name in BTreeSet::from_iter(&cache.spec.node_groups) {
        let Some(group) = find_group(name, view)? else {
            plan.failure.get_or_insert_with(|| missing_group(name));
            continue;
        };
        let downloads = Pair::for_downloads(key, name, &config.job_namespace);
        let users = consumers.iter().filter(|consumer| consumer.uses(key, name));
        for namespace in BTreeSet::from_iter(users.map(|consumer| &consumer.key.namespace)) {
            match Pair::for_services(key, name, namespace) {
                pair if pair.claim == downloads.claim => {}
                pair if config.disable_volume_management => pair.hold(&mut plan),
                pair => pair.provide(key, &group, &live, &mut plan),
            }
        }
        downloads.provide(key, &group, &live, &mut plan);
        nodes.extend(node_states(key, cache, &group, view));
    }
    if let Some((node, _)) = nodes.iter().find(|(_, state)| **state == NodeState::NodeDownloadError) {
        let message = format!("node {node} cannot download the model; see `kubectl describe localmodelnode {node}`");
        plan.failure.get_or_insert(Failure::new("DownloadFailed", message));
    }
    Ok(Plan { status: status(nodes, &consumers), ..plan })
}

fn node_states(key: &Key, cache: &ModelCache, group: &NodeGroup, view: &View) -> Vec<(String, NodeState)> {
    let model = entry(key, cache, "");
    let state = |name: &str, node: &Node| {
        let list = view.get(&Key::new(Kind::ModelNode, "", name)).and_then(|list| list.shared::<ModelNode>().ok());
        match list.map(|list| list.state(&model)).unwrap_or_default() {
            _ if !affinity::is_ready(node) => NodeState::NodeNotReady,
            ModelState::Unknown | ModelState::ModelDownloadPending => NodeState::NodeDownloadPending,
            ModelState::ModelDownloading => NodeState::NodeDownloading,
            ModelState::ModelDownloaded => NodeState::NodeDownloaded,
            ModelState::ModelDownloadError => NodeState::NodeDownloadError,
        }
    };
    let members = view.list(Kind::Node, "").into_iter().filter_map(|object| {
        let node = object.shared().ok().filter(|node| affinity::includes(group, node))?;
        Some((object.key.name.clone(), state(&object.key.name, &node)))
    });
    members.collect()
}

fn status(nodes: BTreeMap<String, NodeState>, consumers: &[Consumer]) -> CacheStatus {
    let nonzero = |count: usize| i64::try_from(count).ok().filter(|count| *count > 0);
    let count = |wanted| nonzero(nodes.values().filter(|state| **state == wanted).count());
    let services = |kind| {
        let keys = consumers.iter().map(|consumer| &consumer.key).filter(|key| key.kind == kind).take(MOST_LISTED);
        let named = keys.map(|key| Named { name: key.name.clone(), namespace: Some(key.namespace.clone()) });
        Some(Vec::from_iter(named)).filter(|all| !all.is_empty())
    };
    CacheStatus {
        copies: Some(Copies {
            available: count(NodeState::NodeDownloaded),
            failed: count(NodeState::NodeDownloadError),
            total: nonzero(nodes.len()),
        }),
        inference_services: services(Kind::InferenceService),
        llm_inference_services: services(Kind::LlmService),
        node_status: Some(nodes).filter(|nodes| !nodes.is_empty()),
    }
}
