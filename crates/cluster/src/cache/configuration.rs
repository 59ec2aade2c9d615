//! Keeps the parsed configuration in step with its ConfigMap.

use std::collections::BTreeSet;

use salver_api::Kind;
use salver_api::config::{self, ConfigError, LastValid};
use salver_plan::{Key, Read};

use super::{Cache, State};
use crate::objects::Data;

impl Cache {
    /// Returns once the last valid configuration may have changed. It has one listener.
    pub async fn reconfigured(&self) {
        self.configured.notified().await;
    }

    pub fn config_errors(&self) -> Vec<ConfigError> {
        self.state.read().config_errors.clone()
    }

    pub fn last_valid_config(&self) -> LastValid {
        self.state.read().last_valid.clone()
    }

    /// Lays the ConfigMap, once that has been listed, over what an earlier operator had.
    pub fn fall_back_on(&self, stored: LastValid) {
        let mut state = self.state.write();
        state.last_valid = stored;
        self.configure(&mut state);
    }

    pub(super) fn config_key(&self) -> Key {
        Key::new(Kind::ConfigMap, &self.installation.namespace, config::NAME)
    }

    pub(super) fn configure(&self, state: &mut State) {
        let map = state
            .store
            .get(&self.config_key())
            .and_then(|object| object.decode::<Data>().ok());
        let (config, errors) = state.last_valid.update(map.map(|map| map.data).as_ref());
        let new = Vec::from_iter(
            errors
                .iter()
                .filter(|error| !state.config_errors.contains(error)),
        );
        for error in BTreeSet::from_iter(new.iter().map(ToString::to_string)) {
            tracing::error!("{error}");
        }
        let fixed = state
            .config_errors
            .iter()
            .filter(|error| !errors.contains(error));
        let keys = new
            .into_iter()
            .chain(fixed)
            .map(|error| error.key)
            .chain(config.changed_keys(&state.config));
        self.wake(keys.map(Read::Config));
        state.config = config;
        state.config_errors = errors;
        self.configured.notify_one();
    }
}
