//! LocalModelNode: a Job for each model that the node lacks, and the state of each.
//!
//! A Job goes once the status says that it has succeeded, and the node agent then publishes its
//! files. The agent also corrects the status: if the files have vanished a new Job follows, and if
//! they are published none is needed.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::Job;
use salver_api::Kind;
use salver_api::model_node::{ModelNode, ModelNodeStatus, ModelState, NodeModel};

use super::room::Room;
use super::{cache, find_group, job, layout};
use crate::family::Family;
use crate::inject::ca_bundle;
use crate::{Child, Failure, Key, Obstacle, Plan, Result, View};

pub(crate) fn plan(
    key: &Key,
    node: &ModelNode,
    view: &View,
    obstacle: Option<&Obstacle>,
) -> Plan<ModelNodeStatus> {
    let live = Family::of(Kind::ModelNode, &node.metadata, view);
    let mut plan = Plan::<ModelNodeStatus> {
        prune: true,
        ..Plan::default()
    };
    // A cluster's caches of one URI share a folder, and so a download.
    let mut folders = BTreeMap::<_, Vec<&NodeModel>>::new();
    for model in &node.spec.local_models {
        folders
            .entry((
                &model.node_group,
                &model.source_model_uri,
                layout::folder(model),
            ))
            .or_default()
            .push(model);
    }
    for models in folders.values() {
        let (state, failure) = if models
            .iter()
            .any(|model| node.state(model) == ModelState::ModelDownloaded)
        {
            (ModelState::ModelDownloaded, None)
        } else {
            match download(key, models[0], view, &mut plan.children) {
                Ok(job) => observe(&job, &live, obstacle),
                Err(failure) => (ModelState::ModelDownloadError, Some(failure)),
            }
        };
        plan.status
            .model_status
            .extend(models.iter().map(|model| (model.status_key(), state)));
        let named = |failure: Failure| {
            Failure::new(
                failure.reason,
                format!("{}: {failure}", models[0].status_key()),
            )
        };
        plan.failure = plan.failure.or(failure.map(named));
    }
    plan.failure = plan
        .failure
        .or(obstacle.map(|obstacle| obstacle.failure.clone()));
    plan
}

/// Adds the Job and what it needs to `children`, and returns the Job's key.
fn download(owner: &Key, model: &NodeModel, view: &View, children: &mut Vec<Child>) -> Result<Key> {
    let name = model.node_group.as_deref().unwrap_or_default();
    let group = find_group(name, view)?.ok_or_else(|| cache::missing_group(name))?;
    cache::check_group(model, &group)?;
    // The limit holds back downloads and evicts nothing, so lowering it takes no model from a
    // running service.
    if !Room::of(&group, None, view)?.holds(model) {
        let message = format!("it does not fit in the storageLimit of LocalModelNodeGroup {name}");
        return Err(Failure::new("StorageLimitExceeded", message));
    }
    let job = job::build(owner, model, name, view)?;
    let bundle = ca_bundle::copy(&job.key.namespace, view)?;
    let key = job.key.clone();
    children.extend(bundle.filter(|bundle| !children.contains(bundle)));
    children.push(job);
    Ok(key)
}

fn observe(job: &Key, live: &Family, obstacle: Option<&Obstacle>) -> (ModelState, Option<Failure>) {
    if let Some(obstacle) = obstacle.filter(|obstacle| obstacle.key == *job) {
        return (
            ModelState::ModelDownloadError,
            Some(obstacle.failure.clone()),
        );
    }
    // A tenant can make a Job of any name in its own namespace.
    let found = live
        .children(Kind::Job)
        .find(|it| it.key == *job && !it.terminating);
    let status = found
        .and_then(|job| job.decode::<Job>().ok()?.status)
        .unwrap_or_default();
    match [status.succeeded, status.ready, status.failed].map(|count| count > Some(0)) {
        [true, ..] => (ModelState::ModelDownloaded, None),
        [_, true, _] => (ModelState::ModelDownloading, None),
        [.., true] => {
            let message = format!(
                "the download failed; see `kubectl logs -n {} job/{}`",
                job.namespace, job.name
            );
            (
                ModelState::ModelDownloadError,
                Some(Failure::new("DownloadFailed", message)),
            )
        }
        _ => (ModelState::ModelDownloadPending, None),
    }
}
