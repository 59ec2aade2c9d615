//! Extra certificate authorities for the storage initializer.

use k8s_openapi::api::core::v1::{ConfigMap, Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::config::Initializer;
use salver_api::{Kind, StringMap, keys};

use super::Site;
use super::storage::parent;
use crate::core::pod::{self, ContainerExt, PodExt};
use crate::core::resource::Body;
use crate::core::{Child, Key, PlanFailure, Result, View};

const SHARED_CA_BUNDLE: &str = "global-ca-bundle";
const BUNDLE_FILE: &str = "cabundle.crt";

/// The ConfigMap that holds extra certificate authorities, and the folder to mount it on.
pub(crate) fn source(initializer: &Container, site: &Site) -> Option<(String, String)> {
    let config = site.view.config::<Initializer>();
    let configured = match config.ca_bundle_config_map_name.as_str() {
        "" => None,
        name if site.namespace == site.view.installation().namespace => Some(name),
        _ => Some(SHARED_CA_BUNDLE),
    };
    let name = initializer.var("AWS_CA_BUNDLE_CONFIGMAP").or(configured)?;
    let folder = initializer
        .var("AWS_CA_BUNDLE")
        .map_or(config.ca_bundle_volume_mount_path.as_str(), parent);
    Some((name.to_owned(), folder.to_owned()))
}

pub(crate) fn mount(
    initializer: &mut Container,
    pod: &mut PodSpec,
    bundle: Option<(String, String)>,
) {
    let Some((name, folder)) = bundle else { return };
    initializer.default_var("CA_BUNDLE_CONFIGMAP_NAME", &name);
    initializer.default_var("CA_BUNDLE_VOLUME_MOUNT_POINT", &folder);
    initializer.mount(pod::mount("cabundle-cert", &folder, true));
    pod.add_volume(pod::config_map_volume("cabundle-cert", &name, None));
}

/// A pod can mount only from its own namespace, so the configured bundle is copied there.
pub(crate) fn copy(namespace: &str, view: &View) -> Result<Option<Child>> {
    let (name, home) = (
        &view.config::<Initializer>().ca_bundle_config_map_name,
        &view.installation().namespace,
    );
    if name.is_empty() || namespace == home {
        return Ok(None);
    }
    let source = view
        .get(&Key::new(Kind::ConfigMap, home, name))
        .map(|source| source.decode::<ConfigMap>())
        .transpose()?;
    let bundle = source
        .and_then(|source| source.data?.remove(BUNDLE_FILE))
        .ok_or_else(|| {
            PlanFailure::storage(format!(
                "caBundleConfigMapName needs a ConfigMap {name:?} in namespace {home}, with the \
                 key {BUNDLE_FILE}"
            ))
        })?;
    let mut metadata = ObjectMeta {
        name: Some(SHARED_CA_BUNDLE.to_owned()),
        namespace: Some(namespace.to_owned()),
        ..ObjectMeta::default()
    };
    // It belongs to no one service, but the operator watches only ConfigMaps that have this label.
    metadata.labels = Some(StringMap::from([(
        keys::SERVICE_LABEL.to_owned(),
        String::new(),
    )]));
    let child = Child::new(
        metadata,
        Body::ConfigMap {
            data: StringMap::from([(BUNDLE_FILE.to_owned(), bundle)]),
        },
    );
    view.get(&child.key);
    Ok(Some(Child {
        shared: true,
        ..child
    }))
}
