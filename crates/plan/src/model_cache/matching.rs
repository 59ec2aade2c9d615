//! Which cache holds a service's model. Admission notes the match on the service, and
//! plans read that.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::Kind;
use salver_api::config::LocalModel;
use salver_api::keys::{self, internal};
use salver_api::model_cache::ModelCache;

use super::import;
use super::layout::serving_claim;
use crate::core::metadata::set;
use crate::core::{Key, View};
use crate::inject::cached::{below, noted};

/// Sets the labels and annotations that name the cache for `uri`, or removes them if there is none.
pub(crate) fn note_match(metadata: &mut ObjectMeta, uri: &str, view: &View) {
    if awaits_cache(metadata, uri, view) {
        return;
    }
    let found = find(metadata, uri, view);
    let cache = found.as_ref().map(|(cache, _)| cache);
    let name = cache.and_then(|cache| cache.metadata.name.clone());
    let claim = found.as_ref().map(|(_, claim)| claim.clone());
    set(&mut metadata.labels, internal::CACHE_LABEL, name);
    set(
        &mut metadata.labels,
        internal::CACHE_NAMESPACE_LABEL,
        cache.and_then(|c| c.metadata.namespace.clone()),
    );
    set(
        &mut metadata.annotations,
        internal::CACHE_URI,
        cache.map(|cache| cache.spec.source_model_uri.clone()),
    );
    set(&mut metadata.annotations, internal::CACHE_CLAIM, claim);
}

/// Whether the service has been restored ahead of the cache that it was matched with.
fn awaits_cache(metadata: &ObjectMeta, uri: &str, view: &View) -> bool {
    let Some((model, claim)) = noted(metadata) else {
        return false;
    };
    let annotation = |key| metadata.annotations.as_ref().and_then(|all| all.get(key));
    let kind = if model.namespace.is_some() {
        Kind::NamespaceModelCache
    } else {
        Kind::ModelCache
    };
    annotation(keys::DISABLE_CACHE).is_none()
        && annotation(keys::NODE_GROUP)
            .is_none_or(|group| serving_claim(&model.model_name, group) == claim)
        && below(&model.source_model_uri, uri).is_some()
        && view
            .get(&Key::new(
                kind,
                model.namespace.as_deref().unwrap_or_default(),
                &model.model_name,
            ))
            .is_none()
}

/// The cache and the claim to mount: the longest match in the service's namespace, or else in the
/// cluster.
fn find(metadata: &ObjectMeta, uri: &str, view: &View) -> Option<(Arc<ModelCache>, String)> {
    let annotation = |key| metadata.annotations.as_ref().and_then(|all| all.get(key));
    if uri.is_empty()
        || annotation(keys::DISABLE_CACHE).is_some()
        || !view.config::<LocalModel>().enabled
    {
        return None;
    }
    let fit = |cache: Arc<ModelCache>| {
        below(&cache.spec.source_model_uri, uri)?;
        let name = cache.metadata.name.as_deref().unwrap_or_default();
        // Nothing makes a pod wait for a user's own claim to be filled.
        if let Some(claim) = cache.spec.pvc_ref.clone() {
            let is_matched = noted(metadata).is_some_and(|(model, _)| model.model_name == name);
            return (import::is_ready(&cache) || is_matched).then_some((cache, claim));
        }
        let is_wanted =
            |group: &&String| annotation(keys::NODE_GROUP).is_none_or(|wanted| wanted == *group);
        let claim = serving_claim(name, cache.spec.node_groups.iter().find(is_wanted)?);
        Some((cache, claim))
    };
    [Kind::NamespaceModelCache, Kind::ModelCache]
        .into_iter()
        .find_map(|kind| {
            let all = view.list(kind, metadata.namespace.as_deref().unwrap_or_default());
            let fitting = all
                .iter()
                .filter(|cache| !cache.terminating)
                .filter_map(|cache| fit(cache.shared().ok()?));
            fitting
                .rev()
                .max_by_key(|(cache, _)| cache.spec.source_model_uri.trim_end_matches('/').len())
        })
}
