//! How many requests an engine runs at once. No metric says, so it is found as TCP finds a window:
//! the engine gets more until some of them wait there.

use std::time::{Duration, Instant};

use super::engine::Engine;
use super::metrics::Sample;

/// What an engine gets before its metrics have been read, and at least until it has been full.
const FIRST_WINDOW: u32 = 16;
/// Heavy callers leave one slot in this many free, since a first token is late at a full engine too.
const RESERVE: u32 = 3;
/// After so long with no request waiting at an engine, they too may try whether it takes more.
const PROBE_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Slots {
    /// The most that an engine has run.
    peak: u32,
    /// When requests last waited at an engine that ran so many.
    last_full: Option<Instant>,
    has_had_metrics: bool,
}

impl Slots {
    pub fn observe(&mut self, sample: &Sample, now: Instant) {
        self.has_had_metrics = true;
        if sample.running > self.peak {
            (self.peak, self.last_full) = (sample.running, None);
        }
        if sample.running == self.peak && sample.running > 0 && sample.is_full {
            self.last_full = Some(now);
        }
    }

    /// The load at which a request would wait at this engine, if that is known. While some wait, it
    /// is full at any count, for lack of memory or of time for prompts.
    pub fn known(&self, engine: &Engine, now: Instant) -> Option<u32> {
        match engine.fresh_sample(now) {
            Some(sample) if engine.stays_full() => Some(sample.running.max(1)),
            _ if engine.has_metrics() => self.last_full.map(|_| self.peak),
            _ => None,
        }
    }

    /// The load up to which the engine gets requests.
    pub fn limit(&self, engine: &Engine, is_heavy: bool, now: Instant) -> u32 {
        let may_probe = self.last_full.is_some_and(|at| now - at > PROBE_AFTER);
        match self.known(engine, now) {
            Some(slots) if is_heavy && !may_probe => slots - slots.div_ceil(RESERVE),
            // The few that wait there start with no delay, and show if there is room for more.
            Some(slots) => slots + 1 + slots / 16,
            // Beside engines that have metrics, one that gives none has more likely just started.
            None if engine.lacks_metrics(if self.has_had_metrics { 7 } else { 2 }) => u32::MAX,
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
