//! LocalModelCache and LocalModelNamespaceCache: volumes for the downloads and the consumers, and
//! where the copies are.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::Kind;
use salver_api::config::LocalModel;
use salver_api::keys::internal;
use salver_api::llm::Named;
use salver_api::model_cache::{CacheStatus, Copies, ModelCache, NodeState};
use salver_api::model_node::{ModelNode, ModelState, NodeGroup, NodeModel};
use serde::Deserialize;

use super::claims::{self, Serving};
use super::layout::{self, serving_claim};
use super::volumes::{self, Pair};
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
        let consumers = services
            .iter()
            .filter(|service| !service.terminating)
            .map(|service| {
                let annotations = service
                    .decode()
                    .ok()
                    .and_then(|head: Head| head.metadata.annotations);
                Consumer {
                    key: service.key.clone(),
                    claim: annotations
                        .unwrap_or_default()
                        .remove(internal::CACHE_CLAIM),
                }
            });
        consumers.collect()
    }

    pub fn uses(&self, cache: &Key, group: &str) -> bool {
        self.claim == Some(serving_claim(&cache.name, group))
    }
}

pub(super) fn missing_group(name: &str) -> Failure {
    Failure::new(
        "NodeGroupNotFound",
        format!("there is no LocalModelNodeGroup {name:?}"),
    )
}

pub(crate) fn plan(
    key: &Key,
    cache: &ModelCache,
    view: &View,
    obstacle: Option<&Obstacle>,
) -> Result<Plan<CacheStatus>> {
    let (config, live) = (
        view.config::<LocalModel>(),
        Family::of(key.kind, &cache.metadata, view),
    );
    let failure = obstacle.map(|obstacle| obstacle.failure.clone());
    let mut plan = Plan {
        prune: true,
        finalizer: true,
        failure,
        ..Plan::default()
    };
    let (consumers, mut nodes) = (Consumer::all(key, view), BTreeMap::new());
    // A workload may outlast its service's match, as a canary's stable version or as an orphan.
    let workloads = view.tagged(Tag::Reads(key.clone()));
    let reading = BTreeSet::from_iter(workloads.iter().map(|workload| &workload.key.namespace));
    for name in BTreeSet::from_iter(&cache.spec.node_groups) {
        let Some(group) = find_group(name, view)? else {
            plan.failure.get_or_insert_with(|| missing_group(name));
            continue;
        };
        let model = entry(key, cache, name);
        nodes.extend(node_states(key, cache, &group, view));
        let downloads = Pair::for_downloads(&model, name, &config.job_namespace);
        let users = consumers.iter().filter(|consumer| consumer.uses(key, name));
        let matched = BTreeSet::from_iter(users.map(|consumer| &consumer.key.namespace));
        for namespace in matched.union(&reading) {
            let Serving {
                first,
                successor,
                is_outdated,
            } = Serving::of(&model, &serving_claim(&key.name, name), namespace, view);
            if !matched.contains(namespace)
                && [&first, &successor]
                    .iter()
                    .all(|it| claims::user(it, view).is_none())
            {
                continue;
            }
            // An outdated claim that is someone else's is planned too, so that a takeover adopts
            // it.
            let needs_first = !is_outdated
                || claims::user(&first, view).is_some()
                || is_foreign(&first, view, &live);
            let needs_successor = is_outdated || claims::user(&successor, view).is_some();
            for (claim, _) in [(first, needs_first), (successor, needs_successor)]
                .into_iter()
                .filter(|it| it.1)
            {
                match Pair::for_services(&model, &claim.name, namespace) {
                    pair if pair.claim == downloads.claim => {}
                    pair if config.disable_volume_management && !is_outdated => {
                        pair.hold(&live, &mut plan)
                    }
                    pair => pair.provide(key, &group, &live, &mut plan),
                }
            }
        }
        if check_group(&model, &group).is_ok() {
            downloads.provide(key, &group, &live, &mut plan);
        }
    }
    // Their group may have gone.
    for claim in mounted_claims(&live, view) {
        Pair::for_services(&NodeModel::default(), &claim.name, &claim.namespace)
            .hold(&live, &mut plan);
    }
    volumes::adopt(key, &live, &mut plan);
    if let Some((node, _)) = nodes
        .iter()
        .find(|(_, state)| **state == NodeState::NodeDownloadError)
    {
        let message = format!(
            "node {node} cannot download the model; see `kubectl describe localmodelnode {node}`"
        );
        plan.failure
            .get_or_insert(Failure::new("DownloadFailed", message));
    }
    Ok(Plan {
        status: status(nodes, &consumers),
        ..plan
    })
}

fn is_foreign(claim: &Key, view: &View, live: &Family) -> bool {
    let volume = Key::new(
        Kind::PersistentVolume,
        "",
        &layout::serving_volume(&claim.name, &claim.namespace),
    );
    view.get(&volume).is_some() && !live.owns(&volume)
}

/// Those of a cache's claims that a workload names.
pub(super) fn mounted_claims(live: &Family, view: &View) -> Vec<Key> {
    let claims = live
        .children(Kind::PersistentVolumeClaim)
        .filter(|claim| !claim.terminating);
    claims
        .map(|claim| claim.key.clone())
        .filter(|claim| claims::user(claim, view).is_some())
        .collect()
}

/// Only a folder on a node can be divided, and a namespace's files must not lie where another's
/// claim reaches.
pub(super) fn check_group(model: &NodeModel, group: &NodeGroup) -> Result<()> {
    if model.namespace.is_none() || layout::host_path(&group.spec.persistent_volume_spec).is_some()
    {
        return Ok(());
    }
    let message = "a namespace's cache needs a group with a `local` or `hostPath` volume, as any \
                   other is shared whole";
    Err(Failure::new("SharedVolume", message))
}

fn node_states(
    key: &Key,
    cache: &ModelCache,
    group: &NodeGroup,
    view: &View,
) -> Vec<(String, NodeState)> {
    let model = entry(key, cache, "");
    let state = |name: &str, node: &Node| {
        let list = view
            .get(&Key::new(Kind::ModelNode, "", name))
            .and_then(|list| list.shared::<ModelNode>().ok());
        match list.map(|list| list.state(&model)).unwrap_or_default() {
            _ if !affinity::is_ready(node) => NodeState::NodeNotReady,
            ModelState::Unknown | ModelState::ModelDownloadPending => {
                NodeState::NodeDownloadPending
            }
            ModelState::ModelDownloading => NodeState::NodeDownloading,
            ModelState::ModelDownloaded => NodeState::NodeDownloaded,
            ModelState::ModelDownloadError => NodeState::NodeDownloadError,
        }
    };
    let members = view.list(Kind::Node, "").into_iter().filter_map(|object| {
        let node = object
            .shared()
            .ok()
            .filter(|node| affinity::includes(group, node))?;
        Some((object.key.name.clone(), state(&object.key.name, &node)))
    });
    members.collect()
}

fn status(nodes: BTreeMap<String, NodeState>, consumers: &[Consumer]) -> CacheStatus {
    let nonzero = |count: usize| i64::try_from(count).ok().filter(|count| *count > 0);
    let count = |wanted| nonzero(nodes.values().filter(|state| **state == wanted).count());
    let services = |kind| {
        let keys = consumers
            .iter()
            .map(|consumer| &consumer.key)
            .filter(|key| key.kind == kind)
            .take(MOST_LISTED);
        let named = keys.map(|key| Named {
            name: key.name.clone(),
            namespace: Some(key.namespace.clone()),
        });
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
