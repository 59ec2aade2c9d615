//! Brings the model and its adapters into a pod. Here all of it is in the pod template: there is no
//! webhook.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use salver_api::config::OciMode;
use salver_api::keys;
use salver_api::storage_uri::{Scheme, StorageUri};

use crate::core::pod::{self, ContainerExt, PodExt, given};
use crate::core::{PlanFailure, Result, merge};
use crate::inject::oci::Image;
use crate::inject::storage::{self, MODEL_VOLUME};
use crate::inject::{ca_bundle, cached, credentials, storage_container};
use crate::llm::Context;
use crate::llm::rbac::Account;

/// A URI, and the folder to download it to.
pub type Download<'a> = (&'a str, &'a str);

/// Whether the initializer may be asked for this URI.
pub(super) fn is_downloadable(uri: &str, cx: &Context) -> Result<bool> {
    let is_known = StorageUri::parse(uri).is_any_of(&Scheme::DOWNLOADED);
    Ok(is_known
        || cx.view.installation().is_local
        || storage_container::find(uri, None, cx.view)?.is_some())
}

fn is_standard(uri: &str) -> bool {
    StorageUri::parse(uri).is_any_of(&[Scheme::HuggingFace, Scheme::S3])
}

/// Gives the container `main` the model at `path`, and `adapters` where they say. `live` is the pod
/// that runs now.
pub fn attach(
    pod: &mut PodSpec,
    live: Option<&PodSpec>,
    path: &str,
    adapters: &[Download],
    account: &Account,
    cx: &Context,
) -> Result<()> {
    if !cx.spec().mounts_model() {
        return Ok(());
    }
    let (site, written) = (cx.site(), &cx.spec().model.uri);
    let cached = cached::cached_uri(&cx.service.metadata, written)
        .filter(|_| !cx.view.installation().is_local);
    let uri = cached.as_ref().unwrap_or(written);
    let containers = pod.init_containers.get_or_insert_default();
    let overrides = containers
        .extract_if(.., |container| {
            container.name == keys::INITIALIZER_CONTAINER
        })
        .last();
    let mut downloads = Vec::new();
    match (StorageUri::parse(uri).claim(), Image::parse(uri, cx.view)?) {
        (Some(claim), _) => storage::mount_claim(pod, claim, "kserve-pvc-source", path, &site)?,
        (_, Some(image)) if image.mode != OciMode::Fetch => image.attach(pod, path, 0, &site)?,
        _ if uri.is_empty() => {
            return Err(PlanFailure::storage(
                "model.uri is set neither here nor in a config",
            ));
        }
        _ if is_downloadable(uri, cx)? => downloads.push((uri.as_str(), keys::MODEL_DIR)),
        _ => {
            return Err(PlanFailure::storage(format!(
                "model.uri must start with {}://, pvc://, oci+native:// or, with modelcars \
                 enabled, oci://; for any other scheme, add a ClusterStorageContainer",
                Scheme::DOWNLOADED.map(Scheme::name).join("://, ")
            )));
        }
    }
    downloads.extend(adapters);
    if !downloads.is_empty() {
        let folder = storage::common_parent(downloads.iter().map(|(_, folder)| *folder));
        let mount = pod::mount(
            MODEL_VOLUME,
            if adapters.is_empty() { path } else { &folder },
            true,
        );
        storage::readers(pod, &site)?.for_each(|reader| reader.mount(mount.clone()));
        pod.add_volume(pod::empty_dir(MODEL_VOLUME));
        let live = live.and_then(|live| live.init_container(keys::INITIALIZER_CONTAINER));
        let mut initializer = initializer(&downloads, live, overrides, cx)?;
        initializer.mount(pod::mount(MODEL_VOLUME, &folder, false));
        credentials::from_account(&mut initializer, &account.object, pod, &site)?;
        // Each of these is added exactly where KServe adds it, since any difference would restart
        // the pod.
        let uses_hub =
            |(uri, _): &Download| StorageUri::parse(uri).scheme() == Some(Scheme::HuggingFace);
        let is_tuned = |live: &Container| {
            live.env
                .iter()
                .flatten()
                .any(|variable| variable.name.starts_with("HF_"))
        };
        if downloads.iter().any(uses_hub)
            && live
                .filter(|live| live.args == initializer.args)
                .is_none_or(is_tuned)
        {
            storage::tune_hub(&mut initializer);
        }
        if !adapters.is_empty() || !downloads.iter().any(uses_hub) {
            let bundle = ca_bundle::source(&initializer, &site);
            ca_bundle::mount(&mut initializer, pod, bundle);
        }
        pod.init_containers
            .get_or_insert_default()
            .push(initializer);
    }
    pod.init_containers
        .take_if(|containers| containers.is_empty());
    Ok(())
}

fn initializer(
    downloads: &[Download],
    live: Option<&Container>,
    overrides: Option<Container>,
    cx: &Context,
) -> Result<Container> {
    let arguments = downloads
        .iter()
        .flat_map(|(uri, folder)| [uri.to_string(), folder.to_string()])
        .collect();
    let mut initializer = storage::initializer(arguments, cx.view);
    // As in KServe, a newly configured image waits until there is something else to download.
    let is_configured = initializer.image.as_ref() != Some(&cx.view.installation().image);
    if let Some(live) = live.filter(|live| is_configured && live.args == initializer.args) {
        initializer.image.clone_from(&live.image);
    }
    if let Some(confidential) = cx
        .spec()
        .model
        .confidential
        .as_ref()
        .filter(|confidential| confidential.enabled)
    {
        storage::decrypt(&mut initializer, given(&confidential.resource_id));
    }
    let odd = downloads.iter().find(|(uri, _)| !is_standard(uri));
    match storage_container::find(odd.unwrap_or(&downloads[0]).0, None, cx.view)? {
        Some(custom)
            if downloads.len() == 1 || custom.spec.supports_multi_model_download == Some(true) =>
        {
            initializer = merge::over(&initializer, &custom.spec.container)?;
        }
        Some(custom) if odd.is_some() => {
            let name = custom.metadata.name.as_deref().unwrap_or_default();
            let message = format!(
                "ClusterStorageContainer {name} lacks supportsMultiModelDownload, which adapters \
                 need"
            );
            return Err(PlanFailure::storage(message));
        }
        _ => {}
    }
    if let Some(overrides) = overrides {
        initializer = merge::over(
            &initializer,
            &Container {
                command: None,
                args: None,
                ..overrides
            },
        )?;
    }
    Ok(Container {
        name: keys::INITIALIZER_CONTAINER.to_owned(),
        ..initializer
    })
}
