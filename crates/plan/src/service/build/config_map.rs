//! The ConfigMaps that a service's pods mount.

use k8s_openapi::api::core::v1::ConfigMap;

use salver_api::inference_service::Mode;
use salver_api::{Kind, StringMap};

use crate::inject::ca_bundle;
use crate::service::{Context, Wanted, names, resolve};
use crate::{Child, Result};

pub(in crate::service) fn config_maps(cx: &Context, wanted: &mut Wanted) -> Result<()> {
    wanted.children.extend(ca_bundle::copy(cx.service.namespace(), cx.view)?);
    if cx.mode != Mode::ModelMesh && resolve::is_multi_model(&cx.service.spec.predictor) {
        let name = names::model_config(cx.service.name());
        // The list of models is not this plan's to write.
        let live = cx.live.child::<ConfigMap>(Kind::ConfigMap, &name).and_then(|live| live.data);
        let data = live.unwrap_or_else(|| StringMap::from([("models.json".to_owned(), "[]".to_owned())]));
        let metadata = cx.metadata(&name, cx.service.metadata.labels.clone().unwrap_or_default(), StringMap::new());
        wanted.children.push(Child::new(Kind::ConfigMap, metadata, "data", data));
    }
    Ok(())
}
