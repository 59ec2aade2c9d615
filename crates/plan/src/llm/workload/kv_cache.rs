//! The memory and the disks that an engine offloads its KV cache to.

use k8s_openapi::api::core::v1::{
    Container, EmptyDirVolumeSource, EphemeralVolumeSource, PersistentVolumeClaimTemplate,
    PersistentVolumeClaimVolumeSource, PodSpec, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use salver_api::keys;
use salver_api::llm::Tier;
use salver_api::quantity::Amount;

use crate::core::Result;
use crate::core::pod::{self, ContainerExt, PodExt, given};
use crate::inject::storage::readers;
use crate::llm::Context;

pub fn tier_path(index: usize) -> String {
    format!("/mnt/kv-cache-{index}")
}

pub(super) fn attach(pod: &mut PodSpec, tiers: &[Tier], cx: &Context) -> Result<()> {
    for (index, disk) in tiers
        .iter()
        .enumerate()
        .filter_map(|(index, tier)| Some((index, tier.file_system.as_ref()?)))
    {
        let mut volume = pod::volume(&format!("kv-cache-secondary-{index}"));
        let (size, claim) = (
            disk.empty_dir.as_ref().map(|scratch| &scratch.size),
            disk.pvc.clone().unwrap_or_default(),
        );
        let sub_path = claim
            .r#ref
            .as_ref()
            .and_then(|claim| given(&claim.path))
            .map(str::to_owned);
        for engine in readers(pod, &cx.site())? {
            engine.mount(VolumeMount {
                sub_path: sub_path.clone(),
                ..pod::mount(&volume.name, &tier_path(index), false)
            });
            size.into_iter().for_each(|size| reserve(engine, size));
        }
        volume.empty_dir = size.map(|size| EmptyDirVolumeSource {
            size_limit: Some(size.clone()),
            medium: None,
        });
        volume.persistent_volume_claim =
            claim.r#ref.map(|claim| PersistentVolumeClaimVolumeSource {
                claim_name: claim.name,
                read_only: None,
            });
        let template = claim.spec.map(|spec| PersistentVolumeClaimTemplate {
            metadata: None,
            spec,
        });
        volume.ephemeral = template.map(|template| EphemeralVolumeSource {
            volume_claim_template: Some(template),
        });
        pod.add_volume(volume);
    }
    Ok(())
}

/// vLLM keeps the offloaded cache in /dev/shm, which its processes also need to talk to each other.
/// A limit that is above the cache's size has allowed for it.
pub(super) fn make_room(pod: &mut PodSpec, cache: &Quantity) {
    let engine = pod.container(keys::ENGINE_CONTAINER).into_iter();
    let mut mounts = engine.flat_map(|it| it.volume_mounts.iter().flatten());
    let name = mounts
        .find(|it| it.mount_path == "/dev/shm")
        .map(|it| it.name.clone());
    let volumes = pod.volumes.iter_mut().flatten();
    let volumes = volumes.filter(|volume| Some(&volume.name) == name.as_ref());
    for limit in volumes.filter_map(|it| it.empty_dir.as_mut()?.size_limit.as_mut()) {
        let (room, cache) = (Amount::of(limit), Amount::of(cache));
        if room.fits(cache) {
            limit.0 = room.plus(cache).to_string();
        }
    }
}

/// Requests the disk space, so that the pod is scheduled to a node that has it.
fn reserve(engine: &mut Container, size: &Quantity) {
    let requests = engine
        .resources
        .get_or_insert_default()
        .requests
        .get_or_insert_default();
    let request = requests
        .entry("ephemeral-storage".to_owned())
        .or_insert(Quantity("0".to_owned()));
    if let (Ok(before), Ok(size)) = (request.0.parse::<Amount>(), size.0.parse()) {
        request.0 = before.plus(size).to_string();
    }
}
