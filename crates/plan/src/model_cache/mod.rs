//! Models kept on the disks of nodes. Every object has one owner, so that no two plans write the
//! same thing:
//!
//! | Owner | Children | Status |
//! |---|---|---|
//! | A cache, of either scope | Volumes and claims | Its copies and consumers |
//! | A cache with a `pvcRef` | Its import Job | The same, and `Ready` |
//! | Node | Its LocalModelNode | |
//! | LocalModelNode | Download Jobs | Each model's state |
//! | LocalModelNodeGroup | The node agent's DaemonSet | The room that is left |

mod affinity;
pub(crate) mod cache;
pub(crate) mod claims;
pub(crate) mod downloads;
pub(crate) mod group;
pub(crate) mod import;
mod job;
mod matching;
pub(crate) mod node;
mod room;
pub(crate) mod validate;
mod volumes;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub(crate) use matching::note_match;
use salver_api::model_cache::ModelCache;
use salver_api::model_node::{NodeGroup, NodeModel};
use salver_api::{Kind, StringMap, keys};

use crate::core::names::MAX_LABEL;
use crate::core::{Key, Result, Tag, View};
use crate::inject::cache_layout as layout;

/// A group that is being deleted counts as gone.
fn find_group(name: &str, view: &View) -> Result<Option<Arc<NodeGroup>>> {
    let group = view.get(&Key::new(Kind::NodeGroup, "", name));
    group
        .filter(|group| !group.terminating)
        .map(|group| group.shared())
        .transpose()
}

/// The caches that name a group. A malformed one is an error, since skipping it would delete its
/// files.
fn caches_of(group: &str, view: &View) -> Result<Vec<(Key, Arc<ModelCache>)>> {
    let caches = view
        .tagged(Tag::NodeGroup(group.to_owned()))
        .into_iter()
        .filter(|cache| !cache.terminating);
    caches
        .map(|cache| Ok((cache.key.clone(), cache.shared()?)))
        .collect()
}

/// A cache as a LocalModelNode lists it.
fn entry(key: &Key, cache: &ModelCache, group: &str) -> NodeModel {
    NodeModel {
        source_model_uri: cache.spec.source_model_uri.clone(),
        model_name: key.name.clone(),
        namespace: Some(key.namespace.clone()).filter(|namespace| !namespace.is_empty()),
        node_group: Some(group.to_owned()),
        service_account_name: cache.spec.service_account_name.clone(),
        storage: cache.spec.storage.clone(),
    }
}

/// A child's metadata. The owner is named in an annotation, since its name may be too long for a
/// label.
pub(crate) fn metadata(owner: &Key, namespace: Option<&str>, name: &str) -> ObjectMeta {
    let entry =
        |key: &str, value: &str| Some(StringMap::from([(key.to_owned(), value.to_owned())]));
    ObjectMeta {
        name: Some(name.to_owned()),
        namespace: namespace.map(str::to_owned),
        labels: entry(keys::PART_OF_CACHE.0, keys::PART_OF_CACHE.1),
        annotations: entry(
            keys::MADE_FOR,
            &format!("{}/{}/{}", owner.kind.name(), owner.namespace, owner.name),
        ),
        ..ObjectMeta::default()
    }
}

/// As much of `name` as fits a label beside a digest of `identity`.
fn with_digest(name: &str, identity: &str) -> String {
    let digest = &crate::core::digest(identity)[..10];
    let start: String = name.chars().take(MAX_LABEL - digest.len() - 1).collect();
    format!("{}-{digest}", start.trim_end_matches(['-', '.']))
}

fn label_value(name: &str) -> String {
    if name.len() <= MAX_LABEL {
        name.to_owned()
    } else {
        with_digest(name, name)
    }
}
