//! LocalModelCache and LocalModelNamespaceCache: volumes for the downloads and the consumers, and
//! where the copies are.

use std::collections::{BTreeMap, BTreeSet};

use salver_api::config::LocalModel;
use salver_api::keys::internal;
use salver_api::llm::Named;
use salver_api::model_cache::{CacheStatus, Copies, ModelCache, NodeState};
use salver_api::model_node::{ModelNode, ModelState, NodeGroup, NodeModel};
use salver_api::{Kind, Reason};

use super::claims::{self, Serving};
use super::layout::{self, serving_claim};
use super::volumes::{self, Pair};
use super::{affinity, entry, find_group};
use crate::core::live::{Metadata, Node};
use crate::core::{Desired, Key, LiveChildren, Obstacle, Plan, PlanFailure, Result, Tag, View};

/// The most services of one kind that a status lists.
const MOST_LISTED: usize = 1000;

/// A service that admission matched with a cache.
pub(super) struct Consumer {
    pub key: Key,
    claim: Option<String>,
}

impl Consumer {
    pub fn all(cache: &Key, view: &View) -> Vec<Consumer> {
        let services = view.tagged(Tag::Cache(cache.clone()));
        let consumers = services
            .iter()
            .filter(|service| !service.terminating)
            .map(|service| {
                let annotations = service
                    .decode()
                    .ok()
                    .and_then(|head: Metadata| head.metadata.annotations);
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

pub(super) fn missing_group(name: &str) -> PlanFailure {
    PlanFailure::new(
        Reason::NodeGroupNotFound,
        format!("there is no LocalModelNodeGroup {name:?}"),
    )
}

pub(crate) fn plan(
    key: &Key,
    cache: &ModelCache,
    view: &View,
    obstacle: Option<&Obstacle>,
) -> Result<Plan<CacheStatus>> {
    let live = LiveChildren::of(key.kind, &cache.metadata, view);
    let consumers = Consumer::all(key, view);
    let volumes = Volumes {
        cache: key,
        consumers: &consumers,
        live: &live,
        view,
    };
    let mut failure = obstacle.map(|obstacle| obstacle.failure.clone());
    let mut desired = Desired::default();
    let mut nodes = BTreeMap::new();
    for name in BTreeSet::from_iter(&cache.spec.node_groups) {
        let Some(group) = find_group(name, view)? else {
            failure.get_or_insert_with(|| missing_group(name));
            continue;
        };
        nodes.extend(node_states(key, cache, &group, view));
        desired = desired.and(volumes.in_group(&entry(key, cache, name), name, &group));
    }
    let desired = desired
        .and(volumes.mounted())
        .and(volumes::adopt(key, &live));
    Ok(Plan {
        finalizer: true,
        failure: failure.or_else(|| download_failure(&nodes)),
        status: status(nodes, &consumers),
        ..desired.into_plan()
    })
}

/// Builds the volumes and claims of one cache.
struct Volumes<'a> {
    cache: &'a Key,
    consumers: &'a [Consumer],
    live: &'a LiveChildren,
    view: &'a View<'a>,
}

impl Volumes<'_> {
    /// The volumes and claims for each namespace that uses the model, and for its downloads.
    fn in_group(&self, model: &NodeModel, name: &str, group: &NodeGroup) -> Desired {
        let Volumes {
            cache, live, view, ..
        } = *self;
        let config = view.config::<LocalModel>();
        let downloads = Pair::for_downloads(model, name, &config.job_namespace);
        let users = self
            .consumers
            .iter()
            .filter(|consumer| consumer.uses(cache, name));
        let matched = BTreeSet::from_iter(users.map(|consumer| &consumer.key.namespace));
        // A workload may outlast its service's match, as a canary's stable version or as an orphan.
        let workloads = view.tagged(Tag::Reads(cache.clone()));
        let reading = BTreeSet::from_iter(workloads.iter().map(|workload| &workload.key.namespace));
        let in_namespace = |namespace: &&String| {
            let serving = Serving::of(model, &serving_claim(&cache.name, name), namespace, view);
            let needed = self.needed_claims(&serving, matched.contains(namespace));
            let pairs = needed
                .iter()
                .map(|claim| Pair::for_services(model, &claim.name, namespace));
            Desired::from_iter(
                pairs
                    .filter(|pair| pair.claim != downloads.claim)
                    .map(|pair| {
                        if config.disable_volume_management && !serving.is_outdated {
                            pair.keep(live)
                        } else {
                            pair.provide(cache, group, live)
                        }
                    }),
            )
        };
        let serving = Desired::from_iter(matched.union(&reading).map(in_namespace));
        match check_group(model, group) {
            Ok(()) => serving.and(downloads.provide(cache, group, live)),
            Err(_) => serving,
        }
    }

    /// `is_matched` says whether a service of that namespace was matched with the cache.
    fn needed_claims<'s>(&self, serving: &'s Serving, is_matched: bool) -> Vec<&'s Key> {
        let Serving {
            first,
            successor,
            is_outdated,
        } = serving;
        let is_mounted = |claim| claims::user(claim, self.view).is_some();
        if !is_matched && !is_mounted(first) && !is_mounted(successor) {
            return Vec::new();
        }
        // An outdated claim that is someone else's is planned too, so that a takeover adopts it.
        let needs_first =
            !is_outdated || is_mounted(first) || is_foreign(first, self.view, self.live);
        let needs_successor = *is_outdated || is_mounted(successor);
        let needed = [
            needs_first.then_some(first),
            needs_successor.then_some(successor),
        ];
        needed.into_iter().flatten().collect()
    }

    /// A claim that a workload mounts stays even when its group has gone.
    fn mounted(&self) -> Desired {
        let pair =
            |claim: Key| Pair::for_services(&NodeModel::default(), &claim.name, &claim.namespace);
        let claims = mounted_claims(self.live, self.view).into_iter();
        claims.map(|claim| pair(claim).keep(self.live)).collect()
    }
}

fn download_failure(nodes: &BTreeMap<String, NodeState>) -> Option<PlanFailure> {
    let (node, _) = nodes
        .iter()
        .find(|(_, state)| **state == NodeState::NodeDownloadError)?;
    let message = format!(
        "node {node} cannot download the model; see `kubectl describe localmodelnode {node}`"
    );
    Some(PlanFailure::new(Reason::DownloadFailed, message))
}

fn is_foreign(claim: &Key, view: &View, live: &LiveChildren) -> bool {
    let volume = Key::new(
        Kind::PersistentVolume,
        "",
        &layout::serving_volume(&claim.name, &claim.namespace),
    );
    view.get(&volume).is_some() && !live.owns(&volume)
}

/// Those of a cache's claims that a workload names.
pub(super) fn mounted_claims(live: &LiveChildren, view: &View) -> Vec<Key> {
    let claims = live
        .children(Kind::PersistentVolumeClaim)
        .filter(|claim| !claim.terminating);
    claims
        .map(|claim| claim.key.clone())
        .filter(|claim| claims::user(claim, view).is_some())
        .collect()
}

/// A namespace's files must be out of reach of other namespaces' claims. Only a `local` or
/// `hostPath` volume can be narrowed to one folder.
pub(super) fn check_group(model: &NodeModel, group: &NodeGroup) -> Result<()> {
    if model.namespace.is_none() || layout::host_path(&group.spec.persistent_volume_spec).is_some()
    {
        return Ok(());
    }
    let message = "a namespace's cache needs a group with a `local` or `hostPath` volume, as any \
                   other is shared whole";
    Err(PlanFailure::new(Reason::SharedVolume, message))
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
            _ if !node.is_ready() => NodeState::NodeNotReady,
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

pub(super) fn status(nodes: BTreeMap<String, NodeState>, consumers: &[Consumer]) -> CacheStatus {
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
        conditions: Vec::new(),
    }
}
