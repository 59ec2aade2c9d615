//! Runs on each node of a LocalModelNodeGroup, and does what needs the disk: it publishes finished
//! downloads, deletes the models that nothing wants or uses, and reports what the disk holds. The
//! operator does all the rest.

mod disk;
mod sweep;
mod tree;
mod usage;

use std::future::ready;
use std::path::PathBuf;
use std::time::Duration;

use disk::Disk;
use futures::StreamExt;
use k8s_openapi::api::core::v1::PersistentVolume;
use salver_api::model_node::{ModelNode, ModelState};
use salver_api::{Kind, keys};
use salver_cluster::watch::{Event, Watch};
use salver_cluster::{ApiError, Client, Collection, Locate};
use salver_plan::Key;
use salver_plan::cache_layout::{DOWNLOADS, PUBLISHED};
use serde_json::json;
use sweep::Sweep;
use tokio::task::block_in_place;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tracing::warn;
use usage::Usage;

/// When a node leaves its group, or the group goes, the agent is told to stop at the same moment as
/// the operator learns of it. This is how long the operator gets to withdraw the node's models.
const STOP_DELAY: Duration = Duration::from_secs(5);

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
enum Trigger {
    Change,
    Timer,
    Stop,
}

/// Runs until `stop` is cancelled. What fails is logged, and tried again at the next sweep.
pub async fn run(client: Client, options: Options, stop: CancellationToken) {
    let own =
        Collection::of(Kind::ModelNode, "").fields(&format!("metadata.name={}", options.node));
    let events = Watch::new(&client, own).into_stream();
    let mut changes = events.filter(|event| ready(!matches!(event, Event::Stale(_))));
    let mut timer = tokio::time::interval(options.check_every);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut trigger = Trigger::Change;
    while trigger != Trigger::Stop {
        trigger = tokio::select! {
            _ = changes.next() => Trigger::Change,
            _ = timer.tick() => Trigger::Timer,
            () = stop.cancelled() => Trigger::Stop,
        };
        if trigger == Trigger::Stop {
            tokio::time::sleep(STOP_DELAY).await;
        }
        if let Err(error) = sweep(&client, &options, trigger).await {
            warn!(%error, folder = %options.folder.display(), "cannot look after the models");
        }
    }
}

type Error = Box<dyn std::error::Error>;

async fn sweep(client: &Client, options: &Options, trigger: Trigger) -> Result<(), Error> {
    let disk = Disk(&options.folder);
    let key = Key::new(Kind::ModelNode, "", &options.node);
    let _lock = block_in_place(|| disk.lock())?;
    // The disk is read first, so that a download which starts in between is never taken for a
    // leftover.
    let downloads = disk.folders(DOWNLOADS)?;
    let published = disk.folders(PUBLISHED)?;
    let node: ModelNode = match client.get(&key).await? {
        Some(node) => node,
        None if trigger == Trigger::Stop => ModelNode::default(),
        // The node is still in its group, so the list was deleted by hand or has yet to be made.
        None => return Ok(()),
    };
    let usage = Usage::of(
        &volumes(client, options).await?,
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
    states.retain(|_, state| *state == ModelState::ModelDownloaded || trigger == Trigger::Timer);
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
        let patch = json!({
            "metadata": {"resourceVersion": node.metadata.resource_version},
            "status": {"modelStatus": states},
        });
        match client.merge(&key.status(), &patch).await {
            // The change that came first brings another sweep.
            Err(error) if error.is_conflict() => {}
            written => drop(written?),
        }
    }
    Ok(outcome?)
}

async fn volumes(client: &Client, options: &Options) -> Result<Vec<PersistentVolume>, ApiError> {
    let mut volumes = Collection::of(Kind::PersistentVolume, "");
    if !options.has_foreign_volumes {
        let (label, value) = keys::PART_OF_CACHE;
        volumes = volumes.labels(&format!("{label}={value}"));
    }
    client.list(&volumes).await
}
