//! What has become of each model, for the operator to put into its TrainedModel's status.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use salver_api::trained_model::{Load, fingerprint};
use serde_json::json;

/// By name, the fingerprint of the version that was last worked on, and its state.
#[derive(Default)]
pub(crate) struct Report(Mutex<BTreeMap<String, (String, Load)>>);

impl Report {
    pub(super) fn begin(&self, name: &str, uri: &str) {
        self.0
            .lock()
            .insert(name.to_owned(), (fingerprint(name, uri), Load::Waiting));
    }

    pub(super) fn note(&self, name: &str, load: Load) {
        if let Some((_, state)) = self.0.lock().get_mut(name) {
            *state = load;
        }
    }

    pub(super) fn forget(&self, name: &str) {
        self.0.lock().remove(name);
    }

    pub fn json(&self) -> String {
        json!(BTreeMap::from_iter(
            self.0.lock().values().map(|(model, load)| (model, load))
        ))
        .to_string()
    }
}
