//! A cache's volumes and claims. A volume binds to one claim, so each namespace gets its own onto
//! the same folder.

use k8s_openapi::api::core::v1::{
    ObjectReference, PersistentVolumeClaimSpec, PersistentVolumeSpec,
};
use salver_api::Kind;
use salver_api::model_node::{NodeGroup, NodeModel};
use serde_json::Value;

use super::layout::{self, serving_claim, serving_volume};
use super::{metadata, with_digest};
use crate::core::live::PersistentVolume;
use crate::core::pod::given;
use crate::core::resource::Body;
use crate::core::{Child, Desired, Key, LiveChildren};

/// What a volume shows of its group's path.
enum Extent {
    Whole,
    Download(String),
    Published(String),
}

/// A volume, and the claim that it is for.
pub(super) struct Pair {
    volume: Key,
    pub claim: Key,
    extent: Extent,
}

impl Pair {
    /// The claim is where the Jobs run. For a namespace's cache that is the tenant's namespace, so
    /// the volume shows only this model's folder.
    pub fn for_downloads(model: &NodeModel, group: &str, job_namespace: &str) -> Pair {
        let claim = serving_claim(&model.model_name, group);
        let download = format!("{claim}-download");
        let Some(namespace) = given(&model.namespace) else {
            return Pair::new(&download, job_namespace, &claim, Extent::Whole);
        };
        let volume = with_digest(&download, &format!("{group} {}", layout::folder(model)));
        Pair::new(
            &volume,
            namespace,
            &download,
            Extent::Download(layout::folder(model)),
        )
    }

    pub fn for_services(model: &NodeModel, claim: &str, namespace: &str) -> Pair {
        Pair::new(
            &serving_volume(claim, namespace),
            namespace,
            claim,
            Extent::Published(layout::folder(model)),
        )
    }

    fn new(volume: &str, namespace: &str, claim: &str, extent: Extent) -> Pair {
        Pair {
            volume: Key::new(Kind::PersistentVolume, "", volume),
            claim: Key::new(Kind::PersistentVolumeClaim, namespace, claim),
            extent,
        }
    }

    /// Keeps those of the two that exist.
    pub fn keep(self, live: &LiveChildren) -> Desired {
        let volume = (self.is_usable(live) == Some(true)).then_some(self.volume);
        Desired::kept(volume.into_iter().chain([self.claim]))
    }

    /// A volume whose claim was deleted will never bind again. It is pruned, and then made anew.
    fn is_usable(&self, live: &LiveChildren) -> Option<bool> {
        let volume = live.child::<PersistentVolume>(Kind::PersistentVolume, &self.volume.name)?;
        Some(!matches!(
            volume.status.phase.as_str(),
            "Released" | "Failed"
        ))
    }

    /// Plans whichever of the two is missing. Neither can be edited once it is bound.
    pub fn provide(self, cache: &Key, group: &NodeGroup, live: &LiveChildren) -> Desired {
        let volume = match self.is_usable(live) {
            None => Desired::children([self.build_volume(cache, group)]),
            Some(is_usable) => Desired::kept(is_usable.then(|| self.volume.clone())),
        };
        volume.and(if live.owns(&self.claim) {
            Desired::kept([self.claim])
        } else {
            Desired::children([self.build_claim(cache, group)])
        })
    }

    fn build_volume(&self, cache: &Key, group: &NodeGroup) -> Child {
        let mut spec = PersistentVolumeSpec {
            // Otherwise any waiting claim of its class could bind it.
            claim_ref: Some(ObjectReference {
                namespace: Some(self.claim.namespace.clone()),
                name: Some(self.claim.name.clone()),
                ..ObjectReference::default()
            }),
            // Reclaiming one volume would erase the folder that others share.
            persistent_volume_reclaim_policy: Some("Retain".to_owned()),
            ..group.spec.persistent_volume_spec.clone()
        };
        match &self.extent {
            Extent::Whole => {}
            Extent::Download(folder) => narrow(&mut spec, layout::DOWNLOADS, folder),
            Extent::Published(folder) => {
                narrow(&mut spec, layout::PUBLISHED, folder);
                // A hostPath takes no options.
                if spec.host_path.is_none() {
                    let options = spec.mount_options.get_or_insert_default();
                    options.retain(|option| option != "rw" && option != "ro");
                    options.push("ro".to_owned());
                }
            }
        }
        Child::new(metadata(cache, None, &self.volume.name), spec)
    }

    fn build_claim(&self, cache: &Key, group: &NodeGroup) -> Child {
        let spec = PersistentVolumeClaimSpec {
            volume_name: Some(self.volume.name.clone()),
            ..group.spec.persistent_volume_claim_spec.clone()
        };
        let metadata = metadata(cache, Some(&self.claim.namespace), &self.claim.name);
        Child::new(metadata, spec)
    }
}

/// The kubelet starts no pod on such a volume until the node agent has made its folder.
fn narrow(volume: &mut PersistentVolumeSpec, area: &str, folder: &str) {
    let Some(path) = layout::host_path(volume).map(|root| format!("{root}/{area}/{folder}")) else {
        return;
    };
    if let Some(local) = &mut volume.local {
        local.path = path;
    } else if let Some(host) = &mut volume.host_path {
        host.path = path;
        host.type_ = Some("Directory".to_owned());
    }
}

/// Takes back, as they are, the volumes and claims that have lost their owner. Only then can they
/// be pruned.
pub(super) fn adopt(cache: &Key, live: &LiveChildren) -> Desired {
    let all = cache
        .kind
        .children()
        .iter()
        .flat_map(|kind| live.children(*kind));
    let orphans = all.filter(|child| !child.terminating && !live.controls(&child.key));
    Desired::children(orphans.map(|orphan| {
        let Key {
            kind,
            namespace,
            name,
        } = &orphan.key;
        let spec = orphan.decode::<Value>().unwrap_or_default()["spec"].take();
        let metadata = metadata(cache, kind.is_namespaced().then_some(namespace), name);
        Child::new(metadata, Body::Unchanged { kind: *kind, spec })
    }))
}
