//! What a pool has done: its load for whoever scales it, and each version's results for metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use salver_api::traffic::{self, Counters};

use crate::spec::Version;

/// The upper bounds of the durations that are counted, in seconds.
pub(crate) const BUCKETS: [f64; 15] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
];

pub(super) struct Meter {
    /// Those that wait are active too.
    pub active: u32,
    begun: u64,
    busy: Duration,
    settled: Instant,
    last_ended: Instant,
    versions: BTreeMap<Arc<str>, Results>,
    /// These two are of all versions, past ones too.
    errors: u64,
    durations: BTreeMap<u8, u64>,
}

/// The requests of one version.
#[derive(Clone, Debug, Default)]
pub(crate) struct Results {
    /// Set only in a [`Reading`].
    pub active: u32,
    /// How many ended with each status.
    pub statuses: Vec<(u16, u64)>,
    /// How many ended in each of [`BUCKETS`], and beyond.
    pub durations: [u64; BUCKETS.len() + 1],
    pub total_duration: Duration,
}

#[derive(Debug)]
pub(crate) struct Reading {
    pub begun: u64,
    pub active: u32,
    pub waiting: usize,
    /// The time that requests have spent so far, those under way included.
    pub busy: Duration,
    /// Requests that have no pod are under the empty name.
    pub versions: BTreeMap<Arc<str>, Results>,
}

impl Default for Meter {
    fn default() -> Self {
        Self {
            active: 0,
            begun: 0,
            busy: Duration::ZERO,
            settled: Instant::now(),
            last_ended: Instant::now(),
            versions: BTreeMap::new(),
            errors: 0,
            durations: BTreeMap::new(),
        }
    }
}

impl Meter {
    /// `None` while a request is under way.
    pub fn idle_time(&self) -> Option<Duration> {
        (self.active == 0).then(|| self.last_ended.elapsed())
    }

    fn settle(&mut self, now: Instant) {
        self.busy += now.saturating_duration_since(self.settled) * self.active;
        self.settled = self.settled.max(now);
    }

    /// Returns the request's number, from 1.
    pub fn begin(&mut self, now: Instant) -> u64 {
        self.settle(now);
        self.active += 1;
        self.begun += 1;
        self.begun
    }

    /// It is demand for the pool, although another has served it.
    pub fn note_diverted(&mut self, now: Instant) {
        self.begun += 1;
        self.last_ended = now;
    }

    pub fn end(&mut self, began: Instant, version: Option<&Arc<str>>, status: u16) {
        let now = Instant::now();
        self.settle(now);
        (self.active, self.last_ended) = (self.active - 1, now);
        let results = self
            .versions
            .entry(version.cloned().unwrap_or_default())
            .or_default();
        let took = now - began;
        self.errors += u64::from(status >= 500);
        *self.durations.entry(traffic::bucket(took)).or_default() += 1;
        results.total_duration += took;
        results.durations[BUCKETS.partition_point(|bound| *bound < took.as_secs_f64())] += 1;
        match results
            .statuses
            .iter_mut()
            .find(|(known, _)| *known == status)
        {
            Some((_, count)) => *count += 1,
            None => results.statuses.push((status, 1)),
        }
    }

    /// `None` before its first request.
    pub fn counters(&self) -> Option<Counters> {
        (self.begun > 0).then(|| Counters {
            active: self.active.into(),
            errors: self.errors,
            durations: self.durations.clone(),
            ..Counters::default()
        })
    }

    pub fn keep_versions(&mut self, current: &[Version]) {
        let is_current = |name: &str| name.is_empty() || current.iter().any(|it| it.name == name);
        self.versions.retain(|name, _| is_current(name));
    }

    /// `loads` has the requests at each pod, with the pod's version.
    pub fn read(&mut self, now: Instant, waiting: usize, loads: Vec<(Arc<str>, u32)>) -> Reading {
        self.settle(now);
        let (mut versions, mut elsewhere) = (self.versions.clone(), self.active);
        for (version, load) in loads {
            versions.entry(version).or_default().active += load;
            elsewhere = elsewhere.saturating_sub(load);
        }
        if elsewhere > 0 {
            versions.entry(Arc::default()).or_default().active += elsewhere;
        }
        Reading {
            begun: self.begun,
            active: self.active,
            waiting,
            busy: self.busy,
            versions,
        }
    }
}
