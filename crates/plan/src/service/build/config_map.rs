//! The ConfigMaps that a service's pods mount.

use k8s_openapi::api::core::v1::ConfigMap;

use salver_api::inference_service::Mode;
use salver_api::{Kind, StringMap};

use crate::inject::ca_bundle;
use crate::service::{Context, Wanted, names, resolve};
use crate::{Child, Result, trained_model};

const MODEL_LIST: &str = "models.json";

pub(in crate::service) fn config_maps(cx: &Context, wanted: &mut Wanted) -> Result<()> {
    wanted.children.extend(ca_bundle::copy(cx.service.namespace(), cx.view)?);
    if cx.mode != Mode::ModelMesh && resolve::is_multi_model(&cx.service.spec.predictor) {
        wanted.children.push(model_list(cx, live_list(cx).unwrap_or_default()));
    }
    Ok(())
}

/// For a service that is frozen or cannot be planned: its running pods still load and unload models.
pub(in crate::service) fn existing_model_list(cx: &Context) -> Vec<Child> {
    Vec::from_iter(live_list(cx).map(|live| model_list(cx, live)))
}

fn live_list(cx: &Context) -> Option<ConfigMap> {
    cx.live.child(Kind::ConfigMap, &names::model_config(cx.service.name()))
}

fn model_list(cx: &Context, live: ConfigMap) -> Child {
    let (name, live) = (cx.service.name(), live.data.unwrap_or_default().remove(MODEL_LIST).unwrap_or_default());
    let list = trained_model::list(&cx.key(Kind::InferenceService, name), &live, cx.view);
    let metadata = cx.metadata(&names::model_config(name), cx.inherited_labels(), StringMap::new());
    Child::new(Kind::ConfigMap, metadata, "data", StringMap::from([(MODEL_LIST.to_owned(), list)]))
}
