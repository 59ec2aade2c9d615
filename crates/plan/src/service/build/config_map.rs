//! The ConfigMaps that a service's pods mount.

use k8s_openapi::api::core::v1::ConfigMap;
use salver_api::config::Initializer;
use salver_api::inference_service::Mode;
use salver_api::{Kind, StringMap, keys};

use crate::inject::storage::SHARED_CA_BUNDLE;
use crate::service::{Context, Wanted, names, resolve};
use crate::{Child, Failure, Key, Result};

const BUNDLE_FILE: &str = "cabundle.crt";

pub(in crate::service) fn config_maps(cx: &Context, wanted: &mut Wanted) -> Result<()> {
    wanted.children.extend(ca_bundle(cx)?);
    if cx.mode != Mode::ModelMesh && resolve::is_multi_model(&cx.service.spec.predictor) {
        let name = names::model_config(cx.service.name());
        // The list of models is not this plan's to write.
        let live = cx.child::<ConfigMap>(Kind::ConfigMap, &name).and_then(|live| live.data);
        let data = live.unwrap_or_else(|| StringMap::from([("models.json".to_owned(), "[]".to_owned())]));
        let metadata = cx.metadata(&name, cx.service.metadata.labels.clone().unwrap_or_default(), StringMap::new());
        wanted.children.push(Child::new(Kind::ConfigMap, metadata, "data", data));
    }
    Ok(())
}

/// A pod can mount only from its own namespace, so the configured bundle is copied there.
fn ca_bundle(cx: &Context) -> Result<Option<Child>> {
    let (name, home) = (&cx.view.config::<Initializer>().ca_bundle_config_map_name, &cx.view.installation().namespace);
    if name.is_empty() || cx.service.namespace() == home {
        return Ok(None);
    }
    let source =
        cx.view.get(&Key::new(Kind::ConfigMap, home, name)).map(|source| source.decode::<ConfigMap>()).transpose()?;
    let bundle = source.and_then(|source| source.data?.remove(BUNDLE_FILE)).ok_or_else(|| {
        Failure::storage(format!(
            "caBundleConfigMapName needs a ConfigMap {name:?} in namespace {home}, with the key {BUNDLE_FILE}"
        ))
    })?;
    let mut metadata = cx.metadata(SHARED_CA_BUNDLE, StringMap::new(), StringMap::new());
    // It belongs to no one service, but the label's presence is what has it watched.
    metadata.labels = Some(StringMap::from([(keys::SERVICE_LABEL.to_owned(), String::new())]));
    let child = Child::new(Kind::ConfigMap, metadata, "data", StringMap::from([(BUNDLE_FILE.to_owned(), bundle)]));
    cx.view.get(&child.key);
    Ok(Some(Child { shared: true, ..child }))
}
