//! The cache as one plan sees it.

use std::cell::RefCell;
use std::sync::Arc;

use salver_api::Kind;
use salver_api::config::{Config, ConfigError};
use salver_api::release::Assessment;
use salver_api::trained_model::Load;
use salver_plan::{Cluster, Installation, Key, Object, Store};

use super::{Cache, Fetched, State};

pub(super) struct Snapshot<'a> {
    pub cache: &'a Cache,
    pub state: &'a State,
    pub fetched: &'a Fetched,
    /// Whether the reader runs again after a change. A webhook does not, so it must not see a stale
    /// ServiceAccount.
    pub is_woken: bool,
    /// The first object asked for that has not been fetched yet.
    pub wanted: RefCell<Option<Key>>,
}

impl Cluster for Snapshot<'_> {
    fn store(&self) -> &Store {
        &self.state.store
    }

    fn fetch(&self, key: &Key) -> Option<Arc<Object>> {
        if key.kind == Kind::ServiceAccount && self.is_woken {
            return self.state.store.get(key);
        }
        if !self.fetched.contains_key(key) {
            self.wanted.borrow_mut().get_or_insert_with(|| key.clone());
        }
        self.fetched.get(key)?.clone()
    }

    fn config(&self) -> &Config {
        &self.state.config
    }

    fn config_errors(&self) -> &[ConfigError] {
        &self.state.config_errors
    }

    fn installation(&self) -> &Installation {
        &self.cache.installation
    }

    fn serves(&self, kind: Kind) -> bool {
        self.state.served.contains(&kind)
    }

    fn load(&self, model: &Key, fingerprint: &str) -> Option<Load> {
        self.state
            .loads
            .get(model)
            .filter(|(heard_of, _)| heard_of == fingerprint)
            .map(|(_, load)| load.clone())
    }

    fn assessments(&self, service: &Key) -> Vec<Assessment> {
        let heard = self.state.assessments.get(service);
        heard.cloned().unwrap_or_default()
    }

    fn minor_version(&self) -> Option<u32> {
        self.cache.minor_version
    }
}
