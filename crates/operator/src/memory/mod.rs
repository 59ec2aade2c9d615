//! What the leader remembers between passes. Losing it costs only a few needless writes.

mod contest;
mod verified;

use std::collections::HashMap;

pub(crate) use contest::{Contest, Contests, last_writer};
use parking_lot::Mutex;
use salver_plan::{Key, PlanFailure};
use verified::Verified;

#[derive(Default)]
pub(crate) struct Memory {
    /// How each owner's children looked right after we wrote them, where that was not what we asked
    /// for. Without this, a child that someone's webhook rewrites would be written again on every
    /// pass.
    pub rewritten: Mutex<HashMap<Key, HashMap<Key, String>>>,
    /// The failure that each owner was last given an event for.
    reported: Mutex<HashMap<Key, PlanFailure>>,
    pub contests: Mutex<Contests>,
    pub verified: Mutex<Verified>,
}

impl Memory {
    pub fn forget(&self, owner: &Key) {
        self.rewritten.lock().remove(owner);
        self.reported.lock().remove(owner);
        self.verified.lock().forget(owner);
    }

    /// Returns `failure` unless the last pass ended with the same.
    pub fn if_new<'a>(
        &self,
        owner: &Key,
        failure: Option<&'a PlanFailure>,
    ) -> Option<&'a PlanFailure> {
        let last = match failure {
            Some(failure) => self.reported.lock().insert(owner.clone(), failure.clone()),
            None => self.reported.lock().remove(owner),
        };
        failure.filter(|_| last.as_ref() != failure)
    }
}
