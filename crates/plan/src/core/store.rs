//! An indexed set of objects: the operator's cache, and the whole world of an offline command.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use salver_api::Kind;

use crate::core::{Key, Object, Tag};

#[derive(Clone, Default)]
pub struct Store {
    objects: BTreeMap<Key, Arc<Object>>,
    tagged: HashMap<Tag, BTreeSet<Key>>,
}

impl Store {
    /// Returns the object that it replaces.
    pub fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let old = self.remove(&object.key);
        for tag in &object.tags {
            self.tagged
                .entry(tag.clone())
                .or_default()
                .insert(object.key.clone());
        }
        self.objects.insert(object.key.clone(), object);
        old
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Object>> {
        let object = self.objects.remove(key)?;
        for tag in &object.tags {
            if self
                .tagged
                .get_mut(tag)
                .is_some_and(|keys| keys.remove(key) && keys.is_empty())
            {
                self.tagged.remove(tag);
            }
        }
        Some(object)
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.objects.get(key).cloned()
    }

    /// In order of name.
    pub fn list(&self, kind: Kind, namespace: &str) -> Vec<Arc<Object>> {
        let first = Key::new(kind, namespace, "");
        let within = |(key, _): &(&Key, _)| key.kind == kind && key.namespace == first.namespace;
        self.objects
            .range(&first..)
            .take_while(within)
            .map(|(_, object)| object.clone())
            .collect()
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Object>> {
        self.objects
            .range(Key::new(kind, "", "")..)
            .map(|(_, object)| object)
            .take_while(move |o| o.key.kind == kind)
    }

    /// In order of kind and name.
    pub fn tagged(&self, tag: &Tag) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.tagged
            .get(tag)
            .into_iter()
            .flatten()
            .filter_map(|key| self.objects.get(key))
    }
}
