//! Finds a model in a cache on the nodes, from the match that admission recorded on its service.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::keys::internal;
use salver_api::model_node::NodeModel;
use salver_api::storage_uri::Scheme;

use super::cache_layout::in_claim;

/// The cache that a service or its pod was matched with, and the claim.
pub(crate) fn noted(metadata: &ObjectMeta) -> Option<(NodeModel, String)> {
    let (labels, annotations) = (metadata.labels.as_ref()?, metadata.annotations.as_ref()?);
    let model = NodeModel {
        model_name: labels.get(internal::CACHE_LABEL)?.clone(),
        namespace: labels
            .get(internal::CACHE_NAMESPACE_LABEL)
            .and(metadata.namespace.clone()),
        source_model_uri: annotations.get(internal::CACHE_URI)?.clone(),
        ..NodeModel::default()
    };
    Some((model, annotations.get(internal::CACHE_CLAIM)?.clone()))
}

/// The `pvc://` URI of the cached copy of `uri`, if admission found one.
pub(crate) fn cached_uri(metadata: &ObjectMeta, uri: &str) -> Option<String> {
    let (
        NodeModel {
            source_model_uri: source,
            ..
        },
        claim,
    ) = noted(metadata)?;
    Some(format!(
        "{}{claim}/{}/{}",
        Scheme::Pvc,
        in_claim(&source),
        below(&source, uri)?
    ))
}

/// The rest of `uri`, if it is `source` or lies below it.
pub(crate) fn below<'a>(source: &str, uri: &'a str) -> Option<&'a str> {
    let rest = uri.strip_prefix(source.strip_suffix('/').unwrap_or(source))?;
    if rest.is_empty() {
        Some(rest)
    } else {
        rest.strip_prefix('/')
    }
}
