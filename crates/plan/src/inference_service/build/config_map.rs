//! The ConfigMaps that a service's pods mount.

use salver_api::inference_service::Mode;
use salver_api::trained_model::MODEL_LIST;
use salver_api::{Kind, StringMap};

use crate::core::resource::Body;
use crate::core::{Child, Result};
use crate::inference_service::{Context, names};
use crate::inject::ca_bundle;
use crate::trained_model;

pub(in crate::inference_service) fn config_maps(cx: &Context) -> Result<Vec<Child>> {
    let bundle = ca_bundle::copy(cx.service.namespace(), cx.view)?;
    let has_list = cx.mode != Mode::ModelMesh && cx.service.spec.predictor.is_multi_model();
    Ok(bundle
        .into_iter()
        .chain(has_list.then(|| model_list(cx)))
        .collect())
}

/// For a service that is frozen or cannot be planned: its running pods still load and unload
/// models.
pub(in crate::inference_service) fn existing_model_list(cx: &Context) -> Vec<Child> {
    let exists = cx
        .live
        .owns(&cx.key(Kind::ConfigMap, &names::model_config(cx.service.name())));
    Vec::from_iter(exists.then(|| model_list(cx)))
}

fn model_list(cx: &Context) -> Child {
    let (name, list) = (cx.service.name(), trained_model::list(&cx.service, cx.view));
    let metadata = cx.owner().child_metadata(
        &names::model_config(name),
        cx.inherited_labels(),
        StringMap::new(),
    );
    Child::new(
        metadata,
        Body::ConfigMap {
            data: StringMap::from([(MODEL_LIST.to_owned(), list)]),
        },
    )
}
