//! Labels and annotations, whose maps may be absent.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::StringMap;

pub(crate) trait MetadataExt {
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn set_label(&mut self, key: &str, value: impl Into<String>);
    fn set_annotation(&mut self, key: &str, value: impl Into<String>);
}

impl MetadataExt for ObjectMeta {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }

    fn set_label(&mut self, key: &str, value: impl Into<String>) {
        set(&mut self.labels, key, Some(value.into()));
    }

    fn set_annotation(&mut self, key: &str, value: impl Into<String>) {
        set(&mut self.annotations, key, Some(value.into()));
    }
}

/// Sets an entry or, with no value, removes it.
pub(crate) fn set(map: &mut Option<StringMap>, key: &str, value: Option<String>) {
    match value {
        Some(value) => map.get_or_insert_default().insert(key.to_owned(), value),
        None => map.as_mut().and_then(|map| map.remove(key)),
    };
}

pub(crate) fn string_map<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> StringMap {
    pairs
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}
