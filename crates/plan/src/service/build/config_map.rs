//! The ConfigMaps that a service's pods mount.

use salver_api::inference_service::Mode;
use salver_api::{Kind, StringMap};

use crate::inject::ca_bundle;
use crate::service::{Context, Wanted, names, resolve};
use crate::{Child, Result, trained_model};

pub(in crate::service) fn config_maps(cx: &Context, wanted: &mut Wanted) -> Result<()> {
    wanted
        .children
        .extend(ca_bundle::copy(cx.service.namespace(), cx.view)?);
    if cx.mode != Mode::ModelMesh && resolve::is_multi_model(&cx.service.spec.predictor) {
        wanted.children.push(model_list(cx));
    }
    Ok(())
}

/// For a service that is frozen or cannot be planned: its running pods still load and unload
/// models.
pub(in crate::service) fn existing_model_list(cx: &Context) -> Vec<Child> {
    let exists = cx
        .live
        .owns(&cx.key(Kind::ConfigMap, &names::model_config(cx.service.name())));
    Vec::from_iter(exists.then(|| model_list(cx)))
}

fn model_list(cx: &Context) -> Child {
    let (name, list) = (cx.service.name(), trained_model::list(&cx.service, cx.view));
    let metadata = cx.metadata(
        &names::model_config(name),
        cx.inherited_labels(),
        StringMap::new(),
    );
    Child::new(
        Kind::ConfigMap,
        metadata,
        "data",
        StringMap::from([(trained_model::LIST.to_owned(), list)]),
    )
}
