//! An indexed set of objects: the operator's cache, and the whole world of an offline command.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use salver_api::Kind;

use crate::{Key, Object};

#[derive(Clone, Default)]
pub struct Store {
    objects: BTreeMap<Key, Arc<Object>>,
    /// By namespace and service label.
    labelled: HashMap<(String, String), BTreeSet<Key>>,
}

impl Store {
    /// Returns the object that it replaces.
    pub fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let old = self.remove(&object.key);
        if let Some(service) = &object.service {
            self.labelled
                .entry((object.key.namespace.clone(), service.clone()))
                .or_default()
                .insert(object.key.clone());
        }
        self.objects.insert(object.key.clone(), object);
        old
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Object>> {
        let object = self.objects.remove(key)?;
        if let Some(service) = &object.service {
            let group = (key.namespace.clone(), service.clone());
            if self.labelled.get_mut(&group).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.labelled.remove(&group);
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
        self.objects.range(&first..).take_while(within).map(|(_, object)| object.clone()).collect()
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.range(Key::new(kind, "", "")..).map(|(_, object)| object).take_while(move |o| o.key.kind == kind)
    }

    pub fn labelled(&self, namespace: &str, service: &str) -> Vec<Arc<Object>> {
        let keys = self.labelled.get(&(namespace.to_owned(), service.to_owned()));
        keys.into_iter().flatten().filter_map(|key| self.get(key)).collect()
    }
}
