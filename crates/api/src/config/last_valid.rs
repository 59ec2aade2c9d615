//! The configuration that applies while the ConfigMap is broken or missing. Stock values could
//! publish a private service.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Config, ConfigError};
use crate::StringMap;

/// The text that each key last had while it was valid, with `None` for a key that was absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LastValid(BTreeMap<String, Option<String>>);

impl LastValid {
    /// Where the operator stores it: on the InferenceService CRD, which outlasts its namespace and
    /// an uninstall.
    pub const ANNOTATION: &str = "salver.dev/last-valid-config";

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As the data of a ConfigMap.
    pub fn data(&self) -> StringMap {
        self.0
            .iter()
            .filter_map(|(key, text)| Some((key.clone(), text.clone()?)))
            .collect()
    }

    /// Takes the ConfigMap's data, or `None` if it does not exist. Returns the configuration that
    /// now holds.
    pub fn update(&mut self, data: Option<&StringMap>) -> (Config, Vec<ConfigError>) {
        let missing = |key: &&'static str| ConfigError {
            key,
            cause: None,
            has_fallback: true,
        };
        let mut errors = match data {
            Some(data) => Config::read(data).1,
            // It has yet to be created.
            None if self.is_empty() => return (Config::default(), Vec::new()),
            None => Config::KEYS.iter().map(missing).collect(),
        };
        for key in Config::KEYS
            .iter()
            .filter(|key| errors.iter().all(|error| error.key != **key))
        {
            self.0.insert(
                (*key).to_owned(),
                data.and_then(|data| data.get(*key).cloned()),
            );
        }
        let (config, unusable) = Config::read(&self.data());
        for error in &mut errors {
            error.has_fallback =
                self.0.contains_key(error.key) && unusable.iter().all(|it| it.key != error.key);
        }
        (config, errors)
    }
}
