//! Runs on each node of a LocalModelNodeGroup, and does the two things that need the disk: it deletes the models that
//! the node's LocalModelNode no longer lists, and reports those that have vanished. The operator does all the rest.

mod disk;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use disk::Disk;
use futures::StreamExt;
use kube::Client;
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, watcher};
use salver_api::Kind;
use salver_api::model_node::{ModelNode, ModelState};
use salver_plan::{Key, cache_folder};
use serde_json::json;
use tokio::task::block_in_place;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::api::{self, Api};

/// When a node leaves its group, or the group goes, the agent is told to stop at the same moment as the operator
/// learns of it. This is how long the operator gets to withdraw the node's models.
const LAST_CALL: Duration = Duration::from_secs(5);

pub struct Options {
    pub node: String,
    pub group: String,
    /// Holds a folder for each model.
    pub folder: PathBuf,
    pub check_every: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Change,
    Timer,
    Stop,
}

/// Runs until `stop` is cancelled. What fails is logged, and tried again at the next occasion.
pub async fn run(client: Client, options: Options, stop: CancellationToken) {
    let lists = Api::new(client.clone()).watchable::<DynamicObject>(Kind::ModelNode, "");
    let own = watcher::Config::default().fields(&format!("metadata.name={}", options.node));
    let mut changes = watcher(lists, own).default_backoff().boxed();
    let mut timer = tokio::time::interval(options.check_every);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (api, mut occasion) = (Api::new(client), Occasion::Change);
    while occasion != Occasion::Stop {
        occasion = tokio::select! {
            _ = changes.next() => Occasion::Change,
            _ = timer.tick() => Occasion::Timer,
            () = stop.cancelled() => Occasion::Stop,
        };
        if occasion == Occasion::Stop {
            tokio::time::sleep(LAST_CALL).await;
        }
        if let Err(error) = sweep(&api, &options, occasion).await {
            warn!(%error, folder = %options.folder.display(), "cannot look after the models");
        }
    }
}

async fn sweep(api: &Api, options: &Options, occasion: Occasion) -> Result<(), Box<dyn std::error::Error>> {
    let (disk, path) = (Disk(&options.folder), api::path(&Key::new(Kind::ModelNode, "", &options.node)));
    // The disk is read first, so that a download which starts in between is never taken for a leftover.
    let present = disk.models()?;
    let node: ModelNode = match api.read(&path).await? {
        Some(node) => serde_json::from_value(node)?,
        None if occasion == Occasion::Stop => ModelNode::default(),
        // The node is still in its group, so the list was deleted by hand or has yet to be made.
        None => return Ok(()),
    };
    // Groups may share a folder, so the models of all of them are kept.
    let wanted = Vec::from_iter(node.spec.local_models.iter().map(|model| cache_folder(&model.source_model_uri)));
    for name in present.iter().filter(|name| !wanted.contains(name)) {
        disk.discard(name)?;
        info!(folder = name, "deleting a model that no cache wants");
    }
    block_in_place(|| disk.empty_trash())?;

    // Only by the clock, so that a download which leaves nothing behind is not repeated without pause.
    if occasion != Occasion::Timer {
        return Ok(());
    }
    let mut lost = BTreeMap::new();
    for (model, name) in node.spec.local_models.iter().zip(&wanted) {
        let is_ours = model.node_group.as_ref() == Some(&options.group);
        if is_ours && node.state(model) == ModelState::ModelDownloaded && !disk.has(name)? {
            warn!(cache = model.status_key(), "the model has vanished, and will be downloaded again");
            lost.insert(model.status_key(), ModelState::ModelDownloadPending);
        }
    }
    if !lost.is_empty() {
        let metadata = json!({"resourceVersion": node.metadata.resource_version});
        api.merge(&format!("{path}/status"), &json!({"metadata": metadata, "status": {"modelStatus": lost}})).await?;
    }
    Ok(())
}
