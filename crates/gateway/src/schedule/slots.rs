//! How many requests an engine runs at once. No metric says, so it is found as TCP finds a window:
//! the engine gets more until some of them wait there.

use std::time::{Duration, Instant};

use super::engine::Engine;
use super::metrics::Sample;

/// What an engine gets before its metrics have been read, and at least until it has been full.
const FIRST_WINDOW: u32 = 16;
/// Heavy callers leave one slot in this many free.
const RESERVE: u32 = 4;
/// After so long with no request waiting at an engine, they too may try whether it takes more.
const PROBE_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Slots {
    /// The most that an engine has run.
    peak: u32,
    /// When requests last waited at an engine that ran so many.
    last_full: Option<Instant>,
}

impl Slots {
    pub fn observe(&mut self, sample: &Sample, now: Instant) {
        if sample.running > self.peak {
            (self.peak, self.last_full) = (sample.running, None);
        }
        if sample.running == self.peak && sample.running > 0 && sample.waiting > 0 {
            self.last_full = Some(now);
        }
    }

    /// The load at which a request would wait at this engine, if that is known. While some wait, it
    /// is full at any count, for lack of memory or of time for prompts.
    pub fn known(&self, engine: &Engine, now: Instant) -> Option<u32> {
        match engine.fresh_sample(now) {
            Some(sample) if sample.waiting > 0 => Some(sample.running.max(1)),
            _ if engine.has_metrics() => self.last_full.map(|_| self.peak),
            _ => None,
        }
    }

    /// The load up to which the engine gets requests.
    pub fn limit(&self, engine: &Engine, is_heavy: bool, now: Instant) -> u32 {
        let may_probe = self.last_full.is_some_and(|at| now - at > PROBE_AFTER);
        match self.known(engine, now) {
            Some(slots) if is_heavy && !may_probe => slots - slots.div_ceil(RESERVE),
            // The one that waits there starts with no delay, and shows if there is room for more.
            Some(slots) => slots + 1,
            None if engine.lacks_metrics() => u32::MAX,
            None => FIRST_WINDOW.max(2 * self.peak.max(engine.steady_active())),
        }
    }

    /// About what fills an engine.
    pub fn typical(&self) -> u32 {
        match self.last_full {
            Some(_) => self.peak,
            None => self.peak.max(FIRST_WINDOW),
        }
    }
}
