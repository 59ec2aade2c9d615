//! Takes changes into the cache, and queues the owners whose plans read what changed.

use std::collections::HashMap;
use std::sync::Arc;

use salver_api::Kind;
use salver_api::release::Assessment;
use salver_api::trained_model::Load;
use salver_plan::{Key, Object, Read};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Cache, State, trimmed};
use crate::parse::without_managed_fields;
use crate::watch::RawObject;

impl State {
    fn packed(&mut self, object: &Arc<Object>) -> Arc<Object> {
        let dictionary = self
            .dictionaries
            .entry(object.key.kind)
            .or_insert_with(|| object.clone());
        object
            .packed_against(dictionary)
            .map(Arc::new)
            .unwrap_or_else(|| {
                *dictionary = object.clone();
                object.clone()
            })
    }

    fn watched(&mut self, object: &Object) {
        let seen = self.watched_up_to.entry(object.key.kind).or_default();
        *seen = version(object).max(*seen);
    }
}

/// Resource versions of one kind are ordered, as etcd's revisions are.
fn version(object: &Object) -> u64 {
    object.resource_version.parse().unwrap_or_default()
}

impl Cache {
    /// Stores an object, whatever its version.
    pub fn insert(&self, kind: Kind, value: Value) -> Arc<Object> {
        let object = trimmed(kind, value);
        let mut state = self.state.write();
        state.store.remove(&object.key);
        self.put(&mut state, object.clone());
        object
    }

    pub fn note_served(&self, kind: Kind) {
        self.state.write().served.insert(kind);
    }

    /// Takes the response to one of our own writes, so that the next plan need not wait for the
    /// watch.
    pub fn note_written(&self, kind: Kind, value: Value) -> Arc<Object> {
        let object = trimmed(kind, value);
        let mut state = self.state.write();
        // A watch that is further on may have seen the object deleted already.
        if kind != Kind::Secret
            && state
                .watched_up_to
                .get(&kind)
                .is_none_or(|seen| *seen < version(&object))
        {
            self.put(&mut state, object.clone());
        }
        object
    }

    pub fn note_load(&self, model: Key, fingerprint: String, load: Load) {
        let reported = (fingerprint, load);
        let mut state = self.state.write();
        if state.store.get(&model).is_some() && state.loads.get(&model) != Some(&reported) {
            self.queue.add(&model);
            state.loads.insert(model, reported);
        }
    }

    /// Replaces all that it has. Nothing is woken, so that the caller can choose how often.
    pub fn set_assessments(&self, all: HashMap<Key, Vec<Assessment>>) {
        self.state.write().assessments = all;
    }

    pub fn forget_loads(&self) {
        self.state.write().loads.clear();
    }

    pub fn note_deleted(&self, object: &Object) {
        self.remove(&mut self.state.write(), object);
    }

    /// Takes an object from a watch: its new state, or else its last one.
    pub fn note_watched(&self, kind: Kind, raw: &RawObject, exists: bool) {
        let key = Key::new(kind, raw.name.namespace(), raw.name.name());
        if exists && self.note_known(&key, &raw.resource_version) {
            return;
        }
        match without_managed_fields(raw.json().as_bytes()) {
            Ok(value) => self.note_parsed(trimmed(kind, value), exists),
            Err(error) => tracing::warn!(%error, "cannot read {key}"),
        }
    }

    /// Whether this version is cached already, as that of our own write is. It need not be parsed
    /// again.
    fn note_known(&self, key: &Key, resource_version: &str) -> bool {
        let mut state = self.state.write();
        let Some(known) = state
            .store
            .get(key)
            .filter(|known| known.resource_version == resource_version)
        else {
            return false;
        };
        state.watched(&known);
        true
    }

    fn note_parsed(&self, object: Arc<Object>, exists: bool) {
        let mut state = self.state.write();
        state.watched(&object);
        match exists {
            true => self.put(&mut state, object),
            // We forgot it when we deleted it, and a finalizer has kept its name taken until now.
            false if object.terminating && state.store.get(&object.key).is_none() => {
                self.changed(&mut state, &object)
            }
            false => self.remove(&mut state, &object),
        }
    }

    /// Ends a list of `kind`. The objects that `is_gone` were deleted while no watch ran. They may
    /// be ones that only our own writes have brought here, and that no watch has seen.
    pub fn note_listed(&self, kind: Kind, is_served: bool, is_gone: impl Fn(&Object) -> bool) {
        let mut state = self.state.write();
        let gone = Vec::from_iter(state.store.all(kind).filter(|old| is_gone(old)).cloned());
        for object in gone {
            self.remove(&mut state, &object);
        }
        let has_changed = if is_served {
            state.served.insert(kind)
        } else {
            state.served.remove(&kind)
        };
        if has_changed {
            self.wake([Read::Served(kind)]);
        }
    }

    fn put(&self, state: &mut State, object: Arc<Object>) {
        if state
            .store
            .get(&object.key)
            .is_some_and(|old| version(&old) > version(&object) && old.uid == object.uid)
        {
            return;
        }
        let packed = state.packed(&object);
        let Some(old) = state.store.insert(packed) else {
            return self.came_or_went(state, &object);
        };
        // Unpacked once, for all the comparisons.
        let (before, after) = (old.json(), object.json());
        let kind = object.key.kind;
        if before == after {
            return;
        }
        // A preset's status changes with every new service, and all the others read only its spec.
        if kind == Kind::LlmConfig && has_same_spec(&before, &after) {
            return self.queue.add(&object.key);
        }
        if Kind::ROUTED.contains(&kind) && written(&before) != written(&after) {
            self.queue.add_urgent(&object.key);
        }
        self.wake(Read::listing(&old, Some(&object)));
        self.wake(Read::seeing(&old));
        self.changed(state, &object);
    }

    fn remove(&self, state: &mut State, object: &Object) {
        if state
            .store
            .get(&object.key)
            .is_some_and(|old| old.uid == object.uid)
            && let Some(old) = state.store.remove(&object.key)
        {
            self.came_or_went(state, &old);
        }
    }

    fn came_or_went(&self, state: &mut State, object: &Object) {
        self.wake(
            Read::listing(object, None)
                .into_iter()
                .chain([Read::Names(object.key.kind)]),
        );
        state.loads.remove(&object.key);
        self.changed(state, object);
    }

    fn changed(&self, state: &mut State, object: &Object) {
        self.wake(Read::seeing(object));
        match &object.key {
            key if Kind::OWNERS.contains(&key.kind) => self.queue.add(key),
            key if *key == self.config_key() => self.configure(state),
            _ => {}
        }
    }

    pub(super) fn wake(&self, reads: impl IntoIterator<Item = Read>) {
        let readers = self.readers.lock();
        for reader in reads.into_iter().flat_map(|read| readers.of(&read)) {
            self.queue.add(reader);
        }
    }
}

/// The text of the parts of an object that its user writes.
#[derive(Deserialize)]
struct Written<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
}

fn written(json: &str) -> Option<(&str, Option<&str>)> {
    let Written { metadata, spec } = serde_json::from_str(json).ok()?;
    Some((metadata.get(), spec.map(RawValue::get)))
}

fn has_same_spec(old: &str, new: &str) -> bool {
    written(old).map(|(_, spec)| spec) == written(new).map(|(_, spec)| spec)
}
