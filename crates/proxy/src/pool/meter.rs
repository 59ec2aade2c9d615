//! What a pool has done, for its metrics and for whoever scales it.

use std::time::{Duration, Instant};

/// The upper bounds of the durations that are counted, in seconds.
pub const BUCKETS: [f64; 15] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
];

#[derive(Clone, Debug)]
pub struct Meter {
    pub begun: u64,
    /// Those that wait are active too.
    pub active: u32,
    pub waiting: usize,
    /// The time that requests have spent so far, those under way included.
    pub busy: Duration,
    /// How many ended with each status.
    pub statuses: Vec<(u16, u64)>,
    /// How many ended in each of [`BUCKETS`], and beyond.
    pub durations: [u64; BUCKETS.len() + 1],
    pub total_duration: Duration,
    settled: Instant,
    last_ended: Instant,
}

impl Meter {
    pub(super) fn new() -> Self {
        let (now, none) = (Instant::now(), Duration::ZERO);
        let (statuses, durations) = Default::default();
        Self {
            begun: 0,
            active: 0,
            waiting: 0,
            busy: none,
            statuses,
            durations,
            total_duration: none,
            settled: now,
            last_ended: now,
        }
    }

    /// `None` while a request is under way.
    pub fn idle_time(&self) -> Option<Duration> {
        (self.active == 0).then(|| self.last_ended.elapsed())
    }

    pub(super) fn settle(&mut self, now: Instant) {
        self.busy += now.saturating_duration_since(self.settled) * self.active;
        self.settled = self.settled.max(now);
    }

    /// Returns the request's number, from 1.
    pub(super) fn begin(&mut self, now: Instant) -> u64 {
        self.settle(now);
        self.active += 1;
        self.begun += 1;
        self.begun
    }

    pub(super) fn end(&mut self, began: Instant, status: u16) {
        let now = Instant::now();
        self.settle(now);
        (self.active, self.last_ended) = (self.active - 1, now);
        let took = now - began;
        self.total_duration += took;
        self.durations[BUCKETS.partition_point(|bound| *bound < took.as_secs_f64())] += 1;
        match self.statuses.iter_mut().find(|(known, _)| *known == status) {
            Some((_, count)) => *count += 1,
            None => self.statuses.push((status, 1)),
        }
    }
}
