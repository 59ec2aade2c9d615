//! A cache's volumes and claims. A volume binds to one claim, so each namespace gets its own onto the same folder.

use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaimSpec, PersistentVolumeSpec};
use salver_api::Kind;
use salver_api::model_node::NodeGroup;

use super::metadata;
use crate::family::Family;
use crate::{Child, Key, Plan};

/// The claim that services mount, in their own namespace.
pub(super) fn serving_claim(cache: &str, group: &str) -> String {
    format!("{cache}-{group}")
}

/// The claim that Jobs mount, in the job namespace. `namespace` is the cache's.
pub(super) fn download_claim(cache: &str, namespace: Option<&str>, group: &str) -> String {
    match namespace {
        Some(namespace) => format!("{cache}-{group}-{namespace}-download"),
        None => serving_claim(cache, group),
    }
}

/// A volume, and the claim that it is for.
pub(super) struct Pair {
    volume: Key,
    pub claim: Key,
}

impl Pair {
    pub fn for_downloads(cache: &Key, group: &str, job_namespace: &str) -> Pair {
        let namespace = Some(cache.namespace.as_str()).filter(|namespace| !namespace.is_empty());
        let claim = download_claim(&cache.name, namespace, group);
        let volume = if namespace.is_some() { claim.clone() } else { format!("{claim}-download") };
        Pair::new(&volume, job_namespace, &claim)
    }

    pub fn for_services(cache: &Key, group: &str, namespace: &str) -> Pair {
        let claim = serving_claim(&cache.name, group);
        Pair::new(&format!("{claim}-{namespace}"), namespace, &claim)
    }

    fn new(volume: &str, namespace: &str, claim: &str) -> Pair {
        Pair {
            volume: Key::new(Kind::PersistentVolume, "", volume),
            claim: Key::new(Kind::PersistentVolumeClaim, namespace, claim),
        }
    }

    pub fn hold<S>(self, plan: &mut Plan<S>) {
        plan.held.extend([self.volume, self.claim]);
    }

    /// Plans whichever of the two is missing. Neither can be edited once it is bound.
    pub fn provide<S>(self, cache: &Key, group: &NodeGroup, live: &Family, plan: &mut Plan<S>) {
        let volume = live.child::<PersistentVolume>(Kind::PersistentVolume, &self.volume.name);
        match volume.map(|volume| volume.status.unwrap_or_default().phase.unwrap_or_default()).as_deref() {
            None => plan.children.push(self.build_volume(cache, group)),
            // Its claim was deleted, and it will never bind again. It is pruned, and then made anew.
            Some("Released" | "Failed") => {}
            Some(_) => plan.held.push(self.volume.clone()),
        }
        if live.owns(&self.claim) {
            plan.held.push(self.claim);
        } else {
            plan.children.push(self.build_claim(cache, group));
        }
    }

    fn build_volume(&self, cache: &Key, group: &NodeGroup) -> Child {
        let spec = PersistentVolumeSpec {
            // Or any waiting claim of its class could take it.
            claim_ref: Some(ObjectReference {
                namespace: Some(self.claim.namespace.clone()),
                name: Some(self.claim.name.clone()),
                ..ObjectReference::default()
            }),
            // Reclaiming one volume would erase the folder that all of them share.
            persistent_volume_reclaim_policy: Some("Retain".to_owned()),
            ..group.spec.persistent_volume_spec.clone()
        };
        Child::new(Kind::PersistentVolume, metadata(cache, None, &self.volume.name), "spec", spec)
    }

    fn build_claim(&self, cache: &Key, group: &NodeGroup) -> Child {
        let spec = PersistentVolumeClaimSpec {
            volume_name: Some(self.volume.name.clone()),
            ..group.spec.persistent_volume_claim_spec.clone()
        };
        let metadata = metadata(cache, Some(&self.claim.namespace), &self.claim.name);
        Child::new(Kind::PersistentVolumeClaim, metadata, "spec", spec)
    }
}
