//! Which pod has which response of the Responses API. A request for one names no model, and an
//! engine keeps its responses in its own memory.

use std::collections::HashMap;

use memchr::memmem;
use parking_lot::Mutex;
use salver_http::{Body, BodyError};

use crate::peers::Placement;

/// A gateway knows at least this many of the latest, and at most twice as many.
const GENERATION: usize = 32_768;
const LONGEST_ID: usize = 128;
/// An ID comes first in a response, and in the first event of a stream.
const SEARCHED: usize = 16 << 10;

/// The newer generation first.
#[derive(Default)]
pub(crate) struct StoredResponses(Mutex<[HashMap<String, Placement>; 2]>);

impl StoredResponses {
    pub fn find(&self, id: &str) -> Option<Placement> {
        self.0
            .lock()
            .iter()
            .find_map(|known| known.get(id).cloned())
    }

    /// The first pod to give an ID keeps it, so that no model can draw another's requests.
    pub fn add(&self, id: String, placement: Placement) {
        let [newer, older] = &mut *self.0.lock();
        if newer.len() >= GENERATION {
            *older = std::mem::take(newer);
        }
        if !older.contains_key(&id) {
            newer.entry(id).or_insert(placement);
        }
    }
}

/// The ID in the beginning of an engine's response, which stays whole.
pub(crate) async fn response_id(body: &mut Body) -> Result<Option<String>, BodyError> {
    let is_enough = |data: &[u8]| {
        data.len() >= SEARCHED || find_id(data).is_some() || memmem::find(data, b"\n\n").is_some()
    };
    Ok(find_id(&body.peek(is_enough).await?))
}

fn find_id(json: &[u8]) -> Option<String> {
    const KEY: &[u8] = br#""id""#;
    memmem::find_iter(&json[..json.len().min(SEARCHED)], KEY).find_map(|at| {
        let value = json[at + KEY.len()..]
            .trim_ascii_start()
            .strip_prefix(b":")?;
        let id: String = serde_json::Deserializer::from_slice(value)
            .into_iter()
            .next()?
            .ok()?;
        (id.starts_with("resp") && id.len() <= LONGEST_ID).then_some(id)
    })
}
