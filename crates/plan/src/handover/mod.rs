//! What the planner knows about moving services between KServe and Salver.

pub(crate) mod adoption;
mod forecast;
mod inputs;

pub use adoption::{UNTOUCHED, is_adopted, is_untouched, mark};
pub use forecast::{Effect, Risk, forecast};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::{Kind, StringMap, keys};

pub use crate::core::Deferred;
use crate::core::Key;
use crate::model_cache;

/// The labels and annotations by which the operator finds a child of `owner`. KServe leaves them
/// off some children.
pub fn identifying_metadata(owner: &Key) -> ObjectMeta {
    let labelled = |pairs: &[(&str, &str)]| ObjectMeta {
        labels: Some(StringMap::from_iter(
            pairs
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string())),
        )),
        ..ObjectMeta::default()
    };
    match owner.kind {
        Kind::InferenceService => labelled(&[(keys::SERVICE_LABEL, &owner.name)]),
        Kind::Graph => labelled(&[(keys::GRAPH_LABEL, &owner.name)]),
        Kind::LlmService => labelled(&[keys::PART_OF_LLM, (keys::NAME_LABEL, &owner.name)]),
        _ => model_cache::metadata(owner, None, ""),
    }
}
