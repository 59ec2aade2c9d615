//! What a group's `storageLimit` has room for, going by the sizes that its caches declare.

use std::collections::BTreeSet;

use salver_api::model_node::{NodeGroup, NodeModel};
use salver_api::quantity::Amount;

use super::{caches_of, entry, layout};
use crate::core::{Key, Result, View};

pub(super) struct Room {
    pub used: Amount,
    pub available: Amount,
    /// The folders that fit.
    folders: BTreeSet<String>,
}

impl Room {
    /// Older caches come first. `without` leaves one out.
    pub fn of(group: &NodeGroup, without: Option<&Key>, view: &View) -> Result<Room> {
        let mut caches = caches_of(group.metadata.name.as_deref().unwrap_or_default(), view)?;
        caches.sort_by_key(|(_, cache)| cache.metadata.creation_timestamp.clone());
        let mut room = Room {
            used: Amount::ZERO,
            available: Amount::of(&group.spec.storage_limit),
            folders: BTreeSet::new(),
        };
        for (key, cache) in caches.iter().filter(|(key, _)| Some(key) != without) {
            let size = Amount::of(&cache.spec.model_size);
            if size.fits(room.available)
                && room.folders.insert(layout::folder(&entry(key, cache, "")))
            {
                (room.used, room.available) = (room.used.plus(size), room.available.minus(size));
            }
        }
        Ok(room)
    }

    pub fn includes(&self, model: &NodeModel) -> bool {
        self.folders.contains(&layout::folder(model))
    }
}
