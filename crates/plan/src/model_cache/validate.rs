//! Admission of caches and node groups.

use salver_api::Kind;
use salver_api::config::LocalModel;
use salver_api::field::Path;
use salver_api::model_cache::ModelCache;
use salver_api::model_node::NodeGroup;
use salver_api::quantity::Amount;
use salver_api::storage_uri::{Scheme, StorageUri};

use super::cache::{Consumer, check_group, mounted_claims};
use super::room::Room;
use super::{affinity, caches_of, claims, entry, find_group, import, layout};
use crate::core::names::{MAX_LABEL, is_subdomain};
use crate::core::{Findings, Key, LiveChildren, View};

pub(crate) fn cache(
    kind: Kind,
    cache: &ModelCache,
    old: Option<&ModelCache>,
    view: &View,
    findings: &mut Findings,
) {
    let key = Key::of(kind, &cache.metadata);
    if key.name.len() > MAX_LABEL {
        let message =
            format!("may have at most {MAX_LABEL} characters, since services carry it in a label");
        findings.reject(&Path::of("metadata.name"), message);
    }
    findings.check(
        &Path::of("spec.sourceModelUri"),
        source(&key, cache, old, view),
    );
    findings.check_amount(&Path::of("spec.modelSize"), &cache.spec.model_size);
    findings.check(&Path::of("spec.pvcRef"), claim(&key, cache, old, view));
    let path = Path::of("spec.nodeGroups");
    if cache.spec.node_groups.is_empty() && cache.spec.pvc_ref.is_none() {
        findings.reject(
            &path,
            "is required, unless a namespace's cache has a pvcRef",
        );
    }
    for (index, name) in cache.spec.node_groups.iter().enumerate() {
        let is_as_before = old.is_some_and(|old| {
            old.spec.node_groups.contains(name) && old.spec.model_size == cache.spec.model_size
        });
        match find_group(name, view) {
            _ if !is_subdomain(name) => {
                findings.reject(&path.index(index), "is not the name of an object")
            }
            // It may come later in the same `kubectl apply`.
            Ok(None) => findings.warn(
                &path.index(index),
                format!("there is no LocalModelNodeGroup {name:?} yet"),
            ),
            Ok(Some(group)) if !is_as_before => {
                findings.check(&path.index(index), fit(&key, cache, &group, view))
            }
            _ => {}
        }
    }
    let old_groups = old.iter().flat_map(|old| &old.spec.node_groups);
    for dropped in old_groups.filter(|name| !cache.spec.node_groups.contains(name)) {
        if let Some(user) = Consumer::all(&key, view)
            .iter()
            .find(|consumer| consumer.uses(&key, dropped))
        {
            findings.reject(&path, format!("the group {dropped} is {}", used_by(user)));
        }
    }
    if !view.config::<LocalModel>().enabled {
        findings.warn(
            &Path::default(),
            "no service uses a cache until the configuration sets localModel.enabled",
        );
    }
}

fn claim(
    key: &Key,
    cache: &ModelCache,
    old: Option<&ModelCache>,
    view: &View,
) -> Result<(), String> {
    let cause = match &cache.spec.pvc_ref {
        new if old.is_some_and(|old| old.spec.pvc_ref != *new) => "cannot be changed",
        None => return Ok(()),
        Some(_) if key.kind == Kind::ModelCache => "is only for a LocalModelNamespaceCache",
        Some(_) if !cache.spec.node_groups.is_empty() => "cannot be set together with nodeGroups",
        Some(name) if !is_subdomain(name) => "is not the name of an object",
        Some(_) if old.is_some() => return Ok(()),
        Some(_) => return import::check_destination(key, cache, view).map_err(|it| it.message),
    };
    Err(cause.to_owned())
}

fn source(
    key: &Key,
    cache: &ModelCache,
    old: Option<&ModelCache>,
    view: &View,
) -> Result<(), String> {
    let uri = &cache.spec.source_model_uri;
    if let Some(old) = old {
        return if old.spec.source_model_uri == *uri {
            Ok(())
        } else {
            Err("cannot be changed".to_owned())
        };
    }
    let is_downloadable = match StorageUri::parse(uri) {
        StorageUri::Known(Scheme::Pvc | Scheme::File, _) | StorageUri::Path => false,
        StorageUri::Known(..) => true,
        StorageUri::Custom { scheme } => scheme.starts_with(|c: char| c.is_ascii_alphabetic()),
    };
    if !is_downloadable {
        return Err(
            "must be a URI that can be downloaded, such as s3://bucket/path or hf://org/model"
                .to_owned(),
        );
    }
    let rivals = if key.kind == Kind::ModelCache {
        view.list(Kind::ModelCache, "")
    } else {
        Vec::new()
    };
    let mut rivals = rivals
        .iter()
        .filter(|other| other.key != *key && !other.terminating);
    let same = rivals.find(|other| {
        other
            .shared::<ModelCache>()
            .is_ok_and(|other| other.spec.source_model_uri == *uri)
    });
    same.map_or(Ok(()), |other| {
        Err(format!("{} has this URI already", other.key))
    })
}

fn fit(key: &Key, cache: &ModelCache, group: &NodeGroup, view: &View) -> Result<(), String> {
    let model = entry(key, cache, "");
    check_group(&model, group).map_err(|failure| failure.message)?;
    let room = Room::of(group, Some(key), view).map_err(|failure| failure.message)?;
    let size = Amount::of(&cache.spec.model_size);
    if size.fits(room.available) || room.includes(&model) {
        return Ok(());
    }
    Err(format!(
        "the model needs {size}, and the group's storageLimit leaves {}",
        room.available
    ))
}

pub(crate) fn deletion(cache: &Key, view: &View, findings: &mut Findings) {
    let live = view
        .get(cache)
        .and_then(|cache| cache.shared::<ModelCache>().ok());
    let mounted =
        live.map(|live| mounted_claims(&LiveChildren::of(cache.kind, &live.metadata, view), view));
    if let Some(user) = Consumer::all(cache, view).first() {
        findings.reject(&Path::default(), format!("{cache} is {}", used_by(user)));
    } else if let Some(user) = mounted
        .iter()
        .flatten()
        .find_map(|claim| claims::user(claim, view))
    {
        let message = format!(
            "{cache} is in use by {} in namespace {}",
            user.key, user.key.namespace
        );
        findings.reject(&Path::default(), message);
    }
}

/// A group that is in use cannot be deleted. Its agent would go with it, and nothing would ever
/// remove the files from the disks.
pub(crate) fn group_deletion(group: &Key, view: &View, findings: &mut Findings) {
    let users = caches_of(&group.name, view)
        .unwrap_or_default()
        .into_iter()
        .find_map(|(cache, _)| {
            Consumer::all(&cache, view)
                .into_iter()
                .find(|consumer| consumer.uses(&cache, &group.name))
        });
    if let Some(user) = users {
        findings.reject(&Path::default(), format!("{group} is {}", used_by(&user)));
    }
}

fn used_by(Consumer { key, .. }: &Consumer) -> String {
    format!(
        "in use by {key} in namespace {}; delete that service, or annotate it with {}",
        key.namespace,
        salver_api::keys::DISABLE_CACHE
    )
}

pub(crate) fn node_group(group: &NodeGroup, findings: &mut Findings) {
    findings.check_amount(&Path::of("spec.storageLimit"), &group.spec.storage_limit);
    let path = Path::of("spec.persistentVolumeSpec");
    if affinity::selector(group).is_none() {
        findings.warn(
            &path.key("nodeAffinity"),
            "has no `required` terms, so the group has no nodes",
        );
    }
    if layout::host_path(&group.spec.persistent_volume_spec).is_none() {
        let message = "is neither `local` nor `hostPath`, so each claim covers all of it, no pod \
                       waits for a download, and nothing deletes the files of a deleted cache";
        findings.warn(&path, message);
    }
}
