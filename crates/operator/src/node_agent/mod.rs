//! Runs on each node of a LocalModelNodeGroup, and does what needs the disk: it publishes finished
//! downloads, deletes the models that nothing wants or uses, and reports what the disk holds. The
//! operator does all the rest.

mod disk;
mod sweep;
mod tree;
mod usage;

use std::path::PathBuf;
use std::time::Duration;

use disk::Disk;
use futures::StreamExt;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::Client;
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, watcher};
use salver_api::model_node::{ModelNode, ModelState};
use salver_api::{Kind, keys};
use salver_plan::Key;
use salver_plan::cache_layout::{DOWNLOADS, PUBLISHED};
use serde_json::json;
use sweep::Sweep;
use tokio::task::block_in_place;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tracing::warn;
use usage::Usage;

use crate::api::{self, Api};

/// When a node leaves its group, or the group goes, the agent is told to stop at the same moment as
/// the operator learns of it. This is how long the operator gets to withdraw the node's models.
const LAST_CALL: Duration = Duration::from_secs(5);

pub struct Options {
    pub node: String,
    pub group: String,
    /// The group's folder as the agent sees it, and as volumes name it.
    pub folder: PathBuf,
    pub host_path: String,
    /// Whether the volumes of services are an administrator's, and so have no label.
    pub has_foreign_volumes: bool,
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

type Error = Box<dyn std::error::Error>;

async fn sweep(api: &Api, options: &Options, occasion: Occasion) -> Result<(), Error> {
    let (disk, path) = (
        Disk(&options.folder),
        api::path(&Key::new(Kind::ModelNode, "", &options.node)),
    );
    let _turn = block_in_place(|| disk.lock())?;
    // The disk is read first, so that a download which starts in between is never taken for a
    // leftover.
    let (downloads, published) = (disk.folders(DOWNLOADS)?, disk.folders(PUBLISHED)?);
    let node: ModelNode = match api.read(&path).await? {
        Some(node) => serde_json::from_value(node)?,
        None if occasion == Occasion::Stop => ModelNode::default(),
        // The node is still in its group, so the list was deleted by hand or has yet to be made.
        None => return Ok(()),
    };
    let usage = Usage::of(
        &volumes(api, options).await?,
        &options.host_path,
        &node.spec.local_models,
    );
    let sweep = Sweep {
        disk,
        node: &node,
        usage,
    };
    let (mut states, outcome) = block_in_place(|| {
        let states = sweep.publish(&options.group);
        let sealed = sweep.seal();
        let freed = sweep
            .free(PUBLISHED, &published)
            .and(sweep.free(DOWNLOADS, &downloads));
        (states, sealed.and(freed).and(sweep.seal()))
    });
    // Only by the clock, so that a download which leaves nothing behind is not repeated without
    // pause.
    states.retain(|_, state| *state == ModelState::ModelDownloaded || occasion == Occasion::Timer);
    for (cache, _) in states
        .iter()
        .filter(|(_, state)| **state != ModelState::ModelDownloaded)
    {
        warn!(
            cache,
            "the model is not on the disk, and will be downloaded again"
        );
    }
    if !states.is_empty() {
        let patch = json!({"metadata": {"resourceVersion": node.metadata.resource_version}, "status": {"modelStatus": states}});
        match api.merge(&format!("{path}/status"), &patch).await {
            // The change that came first brings another sweep.
            Err(error) if error.is_conflict() => {}
            written => drop(written?),
        }
    }
    Ok(outcome?)
}

async fn volumes(api: &Api, options: &Options) -> Result<Vec<PersistentVolume>, Error> {
    let mut path = api::collection(Kind::PersistentVolume, "");
    if !options.has_foreign_volumes {
        path += &format!(
            "?labelSelector={}%3D{}",
            keys::PART_OF_CACHE.0,
            keys::PART_OF_CACHE.1
        );
    }
    let list: k8s_openapi::List<PersistentVolume> =
        serde_json::from_str(&api.read_text(&path).await?)?;
    Ok(list.items)
}
