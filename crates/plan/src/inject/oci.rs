//! Models that are packaged as OCI images, with their files under `/models`.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{
    Container, ImageVolumeSource, KeyToPath, PodSpec, SecretVolumeSource, SecurityContext, Volume,
    VolumeMount,
};
use salver_api::config::{Initializer, OciMode};
use salver_api::keys;
use salver_api::storage_uri::{Scheme, StorageUri};

use super::storage::{self, parent, readers, volume_name};
use super::{Site, ca_bundle};
use crate::core::pod::{self, ContainerExt, PodExt};
use crate::core::{PlanFailure, Result, View};

const MAX_IMAGES: usize = 10;

pub(crate) struct Image {
    reference: String,
    pub mode: OciMode,
}

pub(super) fn attach_all(pod: &mut PodSpec, images: &[(Image, &str)], site: &Site) -> Result<()> {
    if images.len() > MAX_IMAGES {
        return Err(PlanFailure::storage(format!(
            "storageUris holds more than the limit of {MAX_IMAGES} OCI images"
        )));
    }
    let mut taken = BTreeSet::new();
    for (index, (image, path)) in images.iter().enumerate() {
        let folder = if image.mode == OciMode::Modelcar {
            parent(path)
        } else {
            path
        };
        if !taken.insert(folder) {
            return Err(PlanFailure::storage(format!(
                "two OCI images would both be mounted on {folder}; give each a parent folder of \
                 its own"
            )));
        }
        image.attach(pod, path, index, site)?;
    }
    Ok(())
}

impl Image {
    /// `None` for another kind of URI, and for `oci://` where the configuration leaves it to the
    /// initializer.
    pub fn parse(uri: &str, view: &View) -> Result<Option<Image>> {
        let StorageUri::Known(scheme, reference) = StorageUri::parse(uri) else {
            return Ok(None);
        };
        let mode = match scheme {
            Scheme::Oci => view.config::<Initializer>().oci_mode(),
            Scheme::OciModelcar => Some(OciMode::Modelcar),
            Scheme::OciNative => Some(OciMode::Native),
            Scheme::OciFetch => Some(OciMode::Fetch),
            _ => None,
        };
        // The reference ends up in a shell command.
        if mode.is_some()
            && !reference
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "./:@_-[]".contains(c))
        {
            return Err(PlanFailure::storage(
                "the OCI storageUri is not an image reference",
            ));
        }
        Ok(mode.map(|mode| Image {
            reference: reference.to_owned(),
            mode,
        }))
    }

    pub fn attach(&self, pod: &mut PodSpec, path: &str, index: usize, site: &Site) -> Result<()> {
        match self.mode {
            OciMode::Modelcar => self.as_sidecar(pod, path, index, site),
            OciMode::Native => self.as_volume(pod, path, site),
            OciMode::Fetch => self.as_download(pod, path, site),
        }
    }

    fn as_volume(&self, pod: &mut PodSpec, path: &str, site: &Site) -> Result<()> {
        let name = volume_name(path);
        for reader in readers(pod, site)? {
            if let Some(other) = reader
                .volume_mounts
                .iter()
                .flatten()
                .find(|m| m.mount_path == path && m.name != name)
            {
                return Err(PlanFailure::storage(format!(
                    "the volume {:?} is already mounted on {path}",
                    other.name
                )));
            }
            reader.mount(VolumeMount {
                sub_path: Some("models".to_owned()),
                ..pod::mount(&name, path, true)
            });
        }
        let source = ImageVolumeSource {
            reference: Some(self.reference.clone()),
            pull_policy: Some("IfNotPresent".to_owned()),
        };
        pod.add_volume(Volume {
            image: Some(source),
            ..pod::volume(&name)
        });
        Ok(())
    }

    fn as_sidecar(&self, pod: &mut PodSpec, path: &str, index: usize, site: &Site) -> Result<()> {
        let config = site.view.config::<Initializer>();
        let numbered = |name: &str| {
            if index == 0 {
                name.to_owned()
            } else {
                format!("{name}-{index}")
            }
        };
        let mount = pod::mount(&numbered(storage::MODEL_VOLUME), parent(path), false);
        for reader in readers(pod, site)? {
            reader.set_var("MODEL_INIT_MODE", "async");
            reader.mount(mount.clone());
            if config.uid_modelcar.is_some() {
                reader.security_context.get_or_insert_default().run_as_user = config.uid_modelcar;
            }
        }
        pod.add_volume(pod::empty_dir(&mount.name));
        pod.share_process_namespace = Some(true);
        if pod.container(&numbered("modelcar")).is_some() {
            return Ok(());
        }
        // With `storageUris` these commands are in the pod template, where any difference from
        // KServe's is a restart.
        let make_parent = if path == keys::MODEL_DIR {
            String::new()
        } else {
            format!("mkdir -p {} && ", quote(parent(path)))
        };
        let link = format!(
            "{make_parent}ln -sf /proc/$$$$/root/models {} && sleep infinity",
            quote(path)
        );
        let verify = format!(
            "echo 'Pre-fetching modelcar {}: ' && [ -d /models ] && [ \"$$(ls -A /models)\" ] && \
             echo 'OK ... Prefetched and valid (/models exists)' || (echo 'NOK ... Prefetched but \
             modelcar is invalid (/models does not exist or is empty)' && exit 1)",
            self.reference
        );
        let shell = |name: &str, script: &str| Container {
            name: numbered(name),
            image: Some(self.reference.clone()),
            args: Some(pod::strings(["sh", "-c", script])),
            resources: Some(config.modelcar_resources().requirements()),
            termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
            ..Container::default()
        };
        let security_context = config.uid_modelcar.map(|user| SecurityContext {
            run_as_user: Some(user),
            ..Default::default()
        });
        pod.containers.push(Container {
            volume_mounts: Some(vec![mount]),
            security_context,
            ..shell("modelcar", &link)
        });
        pod.init_containers
            .get_or_insert_default()
            .push(shell("modelcar-init", &verify));
        Ok(())
    }

    fn as_download(&self, pod: &mut PodSpec, path: &str, site: &Site) -> Result<()> {
        if pod.init_container(keys::INITIALIZER_CONTAINER).is_none() {
            let fetcher = fetcher(pod, site);
            pod.init_containers.get_or_insert_default().push(fetcher);
        }
        let mount = pod::mount(&volume_name(path), path, false);
        let pair = [
            format!("{}{}", Scheme::Oci, self.reference),
            path.to_owned(),
        ];
        for initializer in pod
            .init_containers
            .iter_mut()
            .flatten()
            .filter(|c| c.name == keys::INITIALIZER_CONTAINER)
        {
            let arguments = initializer.args.get_or_insert_default();
            if !arguments.as_chunks().0.contains(&pair) {
                arguments.extend_from_slice(&pair);
            }
            initializer.mount(mount.clone());
        }
        readers(pod, site)?.for_each(|reader| reader.mount(mount.clone()));
        pod.add_volume(pod::empty_dir(&mount.name));
        Ok(())
    }
}

/// An initializer that logs in to registries with the pod's first image pull Secret.
fn fetcher(pod: &mut PodSpec, site: &Site) -> Container {
    const VOLUME: &str = "kserve-oci-fetch-docker-config";
    let mut initializer = storage::initializer(Vec::new(), site.view);
    if let Some(secret) = pod.image_pull_secrets.iter().flatten().next() {
        let item = KeyToPath {
            key: ".dockerconfigjson".to_owned(),
            path: "config.json".to_owned(),
            mode: None,
        };
        let source = SecretVolumeSource {
            secret_name: Some(secret.name.clone()),
            default_mode: Some(0o400),
            items: Some(vec![item]),
            optional: None,
        };
        pod.add_volume(Volume {
            secret: Some(source),
            ..pod::volume(VOLUME)
        });
        initializer.mount(pod::mount(VOLUME, "/mnt/oci-fetch-auth", true));
        initializer.set_var(
            "KSERVE_OCI_DOCKER_CONFIG",
            "/mnt/oci-fetch-auth/config.json",
        );
    }
    let bundle = ca_bundle::source(&initializer, site);
    ca_bundle::mount(&mut initializer, pod, bundle);
    if site.view.config::<Initializer>().oci_insecure_registry {
        initializer.set_var("KSERVE_OCI_INSECURE_REGISTRY", true);
    }
    initializer
}

fn quote(word: &str) -> String {
    if word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
