//! LocalModelNode: a Job for each model that the node lacks, and the state of each.
//!
//! A Job goes once the status says that it has succeeded, and the node agent then publishes its
//! files. The agent also corrects the status: if the files have vanished a new Job follows, and if
//! they are published none is needed.

use std::collections::BTreeMap;

use salver_api::model_node::{ModelNode, ModelNodeStatus, ModelState, NodeModel};
use salver_api::{Kind, Reason};

use super::room::Room;
use super::{cache, find_group, job, layout};
use crate::core::live::Job;
use crate::core::{Child, Desired, Key, LiveChildren, Obstacle, Plan, PlanFailure, Result, View};
use crate::inject::ca_bundle;

pub(crate) fn plan(
    key: &Key,
    node: &ModelNode,
    view: &View,
    obstacle: Option<&Obstacle>,
) -> Plan<ModelNodeStatus> {
    let live = LiveChildren::of(Kind::ModelNode, &node.metadata, view);
    let mut children = Vec::new();
    let mut model_status = BTreeMap::new();
    let mut first_failure = None;
    for models in sharing_a_download(node) {
        let is_downloaded = models
            .iter()
            .any(|model| node.state(model) == ModelState::ModelDownloaded);
        let (state, failure) = match (!is_downloaded).then(|| download(key, models[0], view)) {
            None => (ModelState::ModelDownloaded, None),
            Some(Err(failure)) => (ModelState::ModelDownloadError, Some(failure)),
            Some(Ok(Download { job, ca_bundle })) => {
                let observed = observe(&job.key, &live, obstacle);
                children.extend(ca_bundle.filter(|bundle| !children.contains(bundle)));
                children.push(job);
                observed
            }
        };
        model_status.extend(models.iter().map(|model| (model.status_key(), state)));
        let named = |failure: PlanFailure| {
            PlanFailure::new(
                failure.reason,
                format!("{}: {failure}", models[0].status_key()),
            )
        };
        first_failure = first_failure.or(failure.map(named));
    }
    Plan {
        status: ModelNodeStatus { model_status },
        failure: first_failure.or(obstacle.map(|obstacle| obstacle.failure.clone())),
        ..Desired::children(children).into_plan()
    }
}

/// A cluster's caches of one URI share a folder, and so a download.
fn sharing_a_download(node: &ModelNode) -> impl Iterator<Item = Vec<&NodeModel>> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for model in &node.spec.local_models {
        let folder = (
            &model.node_group,
            &model.source_model_uri,
            layout::folder(model),
        );
        folders.entry(folder).or_default().push(model);
    }
    folders.into_values()
}

struct Download {
    job: Child,
    ca_bundle: Option<Child>,
}

fn download(owner: &Key, model: &NodeModel, view: &View) -> Result<Download> {
    let name = model.node_group.as_deref().unwrap_or_default();
    let group = find_group(name, view)?.ok_or_else(|| cache::missing_group(name))?;
    cache::check_group(model, &group)?;
    // The limit blocks downloads and evicts nothing, so lowering it takes no model from a running
    // service.
    if !Room::of(&group, None, view)?.includes(model) {
        let message = format!("it does not fit in the storageLimit of LocalModelNodeGroup {name}");
        return Err(PlanFailure::new(Reason::StorageLimitExceeded, message));
    }
    let job = job::for_node(owner, model, name, view)?;
    let ca_bundle = ca_bundle::copy(&job.key.namespace, view)?;
    Ok(Download { job, ca_bundle })
}

pub(super) fn observe(
    job: &Key,
    live: &LiveChildren,
    obstacle: Option<&Obstacle>,
) -> (ModelState, Option<PlanFailure>) {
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
        .and_then(|job| job.decode::<Job>().ok())
        .unwrap_or_default()
        .status;
    match [status.succeeded, status.ready, status.failed].map(|count| count > 0) {
        [true, ..] => (ModelState::ModelDownloaded, None),
        [_, true, _] => (ModelState::ModelDownloading, None),
        [.., true] => {
            let message = format!(
                "the download failed; see `kubectl logs -n {} job/{}`",
                job.namespace, job.name
            );
            (
                ModelState::ModelDownloadError,
                Some(PlanFailure::new(Reason::DownloadFailed, message)),
            )
        }
        _ => (ModelState::ModelDownloadPending, None),
    }
}
