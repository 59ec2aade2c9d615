//! The service or graph whose objects are being built.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::config::ServiceRules;
use salver_api::{StringMap, keys};

use crate::core::{LiveChildren, View};

#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub metadata: &'a ObjectMeta,
    pub live: &'a LiveChildren,
    pub view: &'a View<'a>,
}

impl Owner<'_> {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or("default")
    }

    /// Every child has these, since children are watched by them.
    pub fn child_labels(&self) -> StringMap {
        StringMap::from([(self.live.label().to_owned(), self.name().to_owned())])
    }

    pub fn child_metadata(
        &self,
        name: &str,
        mut labels: StringMap,
        annotations: StringMap,
    ) -> ObjectMeta {
        labels.extend(self.child_labels());
        ObjectMeta {
            name: Some(name.to_owned()),
            namespace: Some(self.namespace().to_owned()),
            labels: Some(labels),
            annotations: Some(annotations).filter(|annotations| !annotations.is_empty()),
            ..ObjectMeta::default()
        }
    }

    /// A Service's name in the cluster's DNS.
    pub fn local_host(&self, name: &str) -> String {
        format!(
            "{name}.{}.svc.{}",
            self.namespace(),
            self.view.installation().cluster_domain
        )
    }

    pub fn allowed_labels(&self, mut labels: StringMap) -> StringMap {
        let disallowed = &self
            .view
            .config::<ServiceRules>()
            .service_label_disallowed_list;
        labels.retain(|key, _| !disallowed.contains(key));
        labels
    }

    pub fn allowed_annotations(&self, mut annotations: StringMap) -> StringMap {
        let disallowed = &self
            .view
            .config::<ServiceRules>()
            .service_annotation_disallowed_list;
        annotations
            .retain(|key, _| !disallowed.contains(key) && !key.starts_with(keys::SALVER_PREFIX));
        annotations
    }
}

/// An owner's labels or annotations without its tools' bookkeeping, which would restart its pods
/// with each release.
pub(crate) fn inherited(map: &Option<StringMap>) -> StringMap {
    let kept = map
        .iter()
        .flatten()
        .filter(|(key, _)| !keys::is_bookkeeping(key));
    kept.map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
