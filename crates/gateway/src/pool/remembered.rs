//! What a component's pods have said of their models, so that it need not wake to say it again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

/// Callers choose the names, so both their number and their length are bounded.
const MOST_NAMES: usize = 256;
const LONGEST_NAME: usize = 256;
const CARDS_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Remembered {
    state: Mutex<State>,
    /// Locked while the engine is asked for its cards, so that it is asked once for many listings.
    pub asking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    has_model: HashMap<String, bool>,
    cards: Arc<[Value]>,
    cards_asked: Option<Instant>,
}

impl Remembered {
    pub fn has_model(&self, name: &str) -> Option<bool> {
        self.state.lock().has_model.get(name).copied()
    }

    pub fn set_has_model(&self, name: String, has_model: bool) {
        let names = &mut self.state.lock().has_model;
        if names.len() >= MOST_NAMES && !names.contains_key(&name) {
            names.retain(|_, has_model| *has_model);
        }
        if (names.len() < MOST_NAMES || names.contains_key(&name)) && name.len() <= LONGEST_NAME {
            names.insert(name, has_model);
        }
    }

    pub fn forget_models(&self) {
        self.state.lock().has_model.clear();
    }

    /// The entries of the engine's own `/v1/models`.
    pub fn cards(&self) -> Arc<[Value]> {
        Arc::clone(&self.state.lock().cards)
    }

    pub fn are_cards_due(&self) -> bool {
        let asked = self.state.lock().cards_asked;
        asked.is_none_or(|asked| asked.elapsed() >= CARDS_LIFETIME)
    }

    /// With `None`, the engine did not say, and the last ones stand.
    pub fn set_cards(&self, cards: Option<Vec<Value>>) {
        let mut state = self.state.lock();
        state.cards_asked = Some(Instant::now());
        if let Some(cards) = cards {
            state.cards = cards.into();
        }
    }
}
