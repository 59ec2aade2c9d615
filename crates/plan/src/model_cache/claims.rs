//! Which claim a service's pods mount, and which claims are in use.
//!
//! KServe's volumes, and those of earlier releases, cover their group's whole path. A volume cannot
//! be edited, and a claim cannot be replaced while pods mount it. So new pod templates name a
//! successor, and the outdated claim goes with the last template that names it.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::Kind;
use salver_api::keys::internal;
use salver_api::model_node::NodeModel;

use super::layout::{self, serving_volume};
use crate::core::live::PersistentVolume;
use crate::core::metadata::set;
use crate::core::{Key, Object, Tag, View};
use crate::inject::cached::noted;

/// The claim `CACHE-GROUP` of one namespace.
pub(super) struct Serving {
    pub first: Key,
    pub successor: Key,
    /// Whether the volume of `first` shows anything but this model.
    pub is_outdated: bool,
}

impl Serving {
    pub fn of(model: &NodeModel, claim: &str, namespace: &str, view: &View) -> Serving {
        let folder = layout::folder(model);
        let volume = view.get(&Key::new(
            Kind::PersistentVolume,
            "",
            &serving_volume(claim, namespace),
        ));
        let spec = volume
            .and_then(|volume| volume.decode::<PersistentVolume>().ok())
            .map(|volume| volume.spec)
            .unwrap_or_default();
        Serving {
            first: Key::new(Kind::PersistentVolumeClaim, namespace, claim),
            successor: Key::new(
                Kind::PersistentVolumeClaim,
                namespace,
                &format!("{claim}-{}", &folder[..8]),
            ),
            is_outdated: layout::host_path(&spec).is_some()
                && layout::published_folder(&spec) != Some(&folder),
        }
    }
}

/// Switches a service to the successor of its claim, if the first claim is outdated or a workload
/// already mounts the successor.
pub(crate) fn choose(service: &mut ObjectMeta, view: &View) {
    let Some((model, claim)) = noted(service) else {
        return;
    };
    let serving = Serving::of(
        &model,
        &claim,
        service.namespace.as_deref().unwrap_or_default(),
        view,
    );
    if serving.is_outdated
        || view
            .peek(&Tag::Mounts(serving.successor.clone()))
            .next()
            .is_some()
    {
        set(
            &mut service.annotations,
            internal::CACHE_CLAIM,
            Some(serving.successor.name),
        );
    }
}

/// A workload whose pods mount `claim`.
pub(super) fn user(claim: &Key, view: &View) -> Option<Arc<Object>> {
    view.tagged(Tag::Mounts(claim.clone()))
        .into_iter()
        .find(|workload| !workload.terminating)
}
