//! Brings a node's disk in line with its LocalModelNode.

use std::collections::BTreeMap;
use std::io::Result;
use std::sync::Once;

use salver_api::model_node::{ModelNode, ModelState, NodeModel};
use salver_plan::cache_layout::{self as layout, DOWNLOADS, PUBLISHED};
use salver_plan::digest;
use tracing::{info, warn};

use crate::disk::Disk;
use crate::usage::Usage;

pub(crate) struct Sweep<'a> {
    pub disk: Disk<'a>,
    pub node: &'a ModelNode,
    pub usage: Usage,
}

impl Sweep<'_> {
    /// Deletes those of the `present` folders that nothing wants or uses. Groups may share a disk,
    /// so the models of all of them are kept.
    pub fn free(&self, area: &str, present: &[String]) -> Result<()> {
        let wanted = Vec::from_iter(self.node.spec.local_models.iter().map(layout::folder));
        let is_used = |name: &String| {
            self.usage.has_unknown
                || self.usage.published.contains(name)
                || (area == DOWNLOADS && self.usage.at_root.contains(name))
        };
        for name in present
            .iter()
            .filter(|name| !wanted.contains(name) && !is_used(name))
        {
            self.disk.discard(area, name)?;
            info!(
                folder = format!("{area}/{name}"),
                "deleting a model that no cache wants"
            );
        }
        self.disk.empty_trash(area)
    }

    /// Publishes the group's finished downloads. Returns the states that the disk proves wrong, as
    /// they should be.
    pub fn publish(&self, group: &str) -> BTreeMap<String, ModelState> {
        let ours = self
            .node
            .spec
            .local_models
            .iter()
            .filter(|model| model.node_group.as_deref() == Some(group));
        let corrected = ours.filter_map(|model| {
            let cache = model.status_key();
            let is_there = self
                .provide(model)
                .inspect_err(|error| warn!(cache, %error, "cannot publish the model"));
            match (
                is_there.ok()?,
                self.node.state(model) == ModelState::ModelDownloaded,
            ) {
                (true, false) => Some((cache, ModelState::ModelDownloaded)),
                (false, true) => Some((cache, ModelState::ModelDownloadPending)),
                _ => None,
            }
        });
        corrected.collect()
    }

    /// Returns whether the model is published.
    fn provide(&self, model: &NodeModel) -> Result<bool> {
        let disk = &self.disk;
        let folder = layout::folder(model);
        let in_claim = layout::in_claim(&model.source_model_uri);
        if !disk.has(PUBLISHED, &folder)? {
            if self.node.state(model) != ModelState::ModelDownloaded
                || !disk.has(DOWNLOADS, &folder)?
            {
                // The volume of a namespace's download is this folder itself.
                return model
                    .namespace
                    .iter()
                    .try_for_each(|_| disk.prepare(&folder))
                    .map(|()| false);
            }
            disk.publish(&folder, &in_claim)?;
            info!(cache = model.status_key(), "published");
        }
        let shared = digest(&model.source_model_uri);
        let is_for_a_job = |other: &NodeModel| other != model && layout::folder(other) == shared;
        if self.usage.at_root.contains(&shared)
            && !disk.has(DOWNLOADS, &shared)?
            && !self.node.spec.local_models.iter().any(is_for_a_job)
        {
            disk.publish_at_root(&folder, &in_claim)?;
        }
        Ok(true)
    }

    /// All of them each time, since linking or deleting one name of a file has unsealed its others.
    pub fn seal(&self) -> Result<()> {
        static WARNING: Once = Once::new();
        let seal = |folder: &String| {
            if !self.disk.seal(folder)? {
                WARNING.call_once(|| {
                    warn!("files cannot be made immutable here, so only mount options protect them")
                });
            }
            Ok(())
        };
        self.disk
            .folders(PUBLISHED)?
            .iter()
            .map(seal)
            .fold(Ok(()), Result::and)
    }
}
