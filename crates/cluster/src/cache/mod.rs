//! The watched objects, and which service read which of them.

mod configuration;
mod readers;
mod snapshot;
mod trim;
mod update;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use readers::Readers;
use salver_api::Kind;
use salver_api::config::{Config, ConfigError, LastValid};
use salver_api::release::Assessment;
use salver_api::trained_model::Load;
use salver_plan::{Installation, Key, Object, Store, Tag, View};
use snapshot::Snapshot;
use tokio::sync::Notify;
pub use trim::{MISSED_INJECTION, Puller, trimmed};

use crate::client::Client;
use crate::error::ApiError;

/// The kinds of which a service may refer to any object, so that all are cached.
pub const REFERRED_TO: [Kind; 8] = [
    Kind::NetworkPolicy,
    Kind::PeerAuthentication,
    Kind::AuthorizationPolicy,
    Kind::SecurityContextConstraints,
    Kind::Gateway,
    Kind::HttpRoute,
    Kind::InferencePool,
    Kind::ServiceAccount,
];

/// Where the cache sends the owners that a change affects.
pub trait WorkQueue: Send + Sync {
    fn add(&self, owner: &Key);
    /// For an owner that its user has edited, which goes ahead of the rest.
    fn add_urgent(&self, owner: &Key);
}

struct NoQueue;

impl WorkQueue for NoQueue {
    fn add(&self, _: &Key) {}
    fn add_urgent(&self, _: &Key) {}
}

/// An object that a plan asked for by name could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {key}: {cause}")]
pub struct FetchError {
    pub key: Key,
    pub cause: ApiError,
}

pub struct Cache {
    state: RwLock<State>,
    /// Locked only while `state` is, so that no change can fall between a plan and the record of
    /// what it read.
    readers: Mutex<Readers>,
    queue: Arc<dyn WorkQueue>,
    installation: Installation,
    minor_version: Option<u32>,
    /// Told of each change to the last valid configuration.
    configured: Notify,
}

#[derive(Default)]
struct State {
    store: Store,
    config: Config,
    config_errors: Vec<ConfigError>,
    last_valid: LastValid,
    served: HashSet<Kind>,
    /// The newest resource version that each kind's watch has delivered.
    watched_up_to: HashMap<Kind, u64>,
    /// For each kind, the object against which the next ones are compressed.
    dictionaries: HashMap<Kind, Arc<Object>>,
    /// What pods last reported of each TrainedModel, with the fingerprint that they meant.
    loads: HashMap<Key, (String, Load)>,
    /// What the gateways have seen of each service that runs several versions.
    assessments: HashMap<Key, Vec<Assessment>>,
}

/// The objects that one pass has read by name, with `None` for those that do not exist.
pub type Fetched = HashMap<Key, Option<Arc<Object>>>;

impl Cache {
    /// One that is filled by its caller, and wakes nobody.
    pub fn detached(installation: Installation, minor_version: Option<u32>) -> Cache {
        Cache::new(installation, minor_version, Arc::new(NoQueue))
    }

    pub fn new(
        installation: Installation,
        minor_version: Option<u32>,
        queue: Arc<dyn WorkQueue>,
    ) -> Cache {
        Cache {
            state: RwLock::default(),
            readers: Mutex::default(),
            queue,
            installation,
            minor_version,
            configured: Notify::new(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.state.read().store.get(key)
    }

    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        self.state
            .read()
            .store
            .all(kind)
            .map(|object| object.key.clone())
            .collect()
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.state.read().store.all(kind).count()
    }

    /// In the order in which they are written.
    pub fn children(&self, owner: &Object, fetched: &Fetched) -> Vec<Arc<Object>> {
        let state = self.state.read();
        // Secrets are not watched, so only a pass that has read one knows of it.
        let secrets = fetched
            .values()
            .flatten()
            .filter(|object| object.key.kind == Kind::Secret);
        let is_child = |child: &&Arc<Object>| {
            child.belongs_to(&owner.key, &owner.uid)
                && owner.key.kind.children().contains(&child.key.kind)
        };
        secrets
            .chain(state.store.tagged(&Tag::For(owner.key.clone())))
            .filter(is_child)
            .cloned()
            .collect()
    }

    /// What was made for a service of this name, and has lost its owner. ConfigMaps that services
    /// share have none either.
    pub fn orphans(&self, owner: &Key) -> Vec<Arc<Object>> {
        let is_its = |child: &&Arc<Object>| {
            // The children of an LLM that joins another's pool bear that one's name.
            let is_named = owner.kind != Kind::LlmService
                || child
                    .key
                    .name
                    .starts_with(&format!("{}-kserve", owner.name));
            let kind = child.key.kind;
            let is_child = owner.kind.children().contains(&kind)
                && kind.is_namespaced()
                && kind != Kind::ConfigMap;
            Kind::ROUTED.contains(&owner.kind)
                && is_child
                && is_named
                && child.tags.contains(&Tag::Orphan)
        };
        self.state
            .read()
            .store
            .tagged(&Tag::For(owner.clone()))
            .filter(is_its)
            .cloned()
            .collect()
    }

    /// Runs a planner function. When it asks for an object that is read by name, that is fetched
    /// and it runs again. What it read is recorded for `reader`, if there is one.
    pub async fn consult<T>(
        &self,
        client: &Client,
        fetched: &mut Fetched,
        reader: Option<&Key>,
        plan: impl Fn(&View) -> T,
    ) -> Result<T, FetchError> {
        loop {
            let wanted = {
                // It does not queue behind a writer, which may itself be waiting for a slow plan on
                // another thread.
                let state = self.state.read_recursive();
                let is_woken = reader.is_some();
                let snapshot = Snapshot {
                    cache: self,
                    state: &state,
                    fetched,
                    is_woken,
                    wanted: RefCell::default(),
                };
                let view = View::new(&snapshot);
                let result = plan(&view);
                if let Some(reader) = reader {
                    self.readers.lock().set(reader, &view.into_reads());
                }
                let Some(wanted) = snapshot.wanted.take() else {
                    return Ok(result);
                };
                wanted
            };
            let found = client
                .get_unmanaged(&wanted)
                .await
                .map_err(|cause| FetchError {
                    key: wanted.clone(),
                    cause,
                })?;
            fetched.insert(
                wanted.clone(),
                found.map(|value| trimmed(wanted.kind, value)),
            );
        }
    }

    /// Runs a planner function that reads only what is watched, and wakes nobody.
    pub fn look<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        let state = self.state.read();
        let fetched = Fetched::new();
        let wanted = RefCell::default();
        read(&View::new(&Snapshot {
            cache: self,
            state: &state,
            fetched: &fetched,
            is_woken: true,
            wanted,
        }))
    }

    pub fn forget(&self, reader: &Key) {
        self.readers.lock().set(reader, &[]);
    }
}
