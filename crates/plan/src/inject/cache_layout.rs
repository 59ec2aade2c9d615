//! Where a model lies under its group's path on a node.
//!
//! | Folder | Written by | Mounted by |
//! |---|---|---|
//! | `models/FOLDER` | A download Job | That Job |
//! | `claims/FOLDER/models/DIGEST` | The node agent, as hard links, once the download is whole | Services |
//!
//! A service's volume is `claims/FOLDER`. So it shows one model, cannot be mounted before that is
//! whole, and has the model at the path by which KServe's pods ask for it.

use k8s_openapi::api::core::v1::PersistentVolumeSpec;
use salver_api::model_node::NodeModel;

use crate::core::digest;
use crate::core::pod::given;

pub const DOWNLOADS: &str = "models";
pub const PUBLISHED: &str = "claims";

/// One URI may mean other files to each namespace, which brings its own endpoint and credentials.
pub fn folder(model: &NodeModel) -> String {
    match given(&model.namespace) {
        Some(namespace) => digest(format!(
            "{namespace}/{} {}",
            model.model_name, model.source_model_uri
        )),
        None => digest(&model.source_model_uri),
    }
}

/// Where a claim shows the model.
pub fn in_claim(source: &str) -> String {
    format!("{DOWNLOADS}/{}", digest(source))
}

/// The folder on each node, if the volume is of a kind that has one.
pub fn host_path(volume: &PersistentVolumeSpec) -> Option<&str> {
    let path = volume
        .local
        .as_ref()
        .map(|local| &*local.path)
        .or(volume.host_path.as_ref().map(|host| &*host.path));
    path.map(|path| path.trim_end_matches('/'))
}

/// The `FOLDER` of a volume that shows one published model.
pub fn published_folder(volume: &PersistentVolumeSpec) -> Option<&str> {
    let (parent, folder) = host_path(volume)?.rsplit_once('/')?;
    (parent.rsplit('/').next() == Some(PUBLISHED) && is_folder(folder)).then_some(folder)
}

pub fn is_folder(name: &str) -> bool {
    name.len() == 16 && name.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
}

/// The claim that services mount, in their own namespace.
pub fn serving_claim(cache: &str, group: &str) -> String {
    format!("{cache}-{group}")
}

/// The volume behind such a claim.
pub fn serving_volume(claim: &str, namespace: &str) -> String {
    format!("{claim}-{namespace}")
}
