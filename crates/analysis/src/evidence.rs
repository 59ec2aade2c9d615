//! What a gateway counts of a component's versions. It has no request, and no text of an output.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agreement::Tolerance;
use crate::histogram::{Bucket, Histogram};
use crate::output::Output;
use crate::parts::{self, MOST_PARTS};

/// A release's versions, by their place among the component's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Stable,
    Candidate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// In the order of the component's versions.
    pub(crate) versions: Vec<Outcomes>,
    /// How many responses of each side were read for `parts`.
    pub(crate) samples: [u64; 2],
    pub(crate) parts: BTreeMap<String, [Histogram; 2]>,
    pub(crate) pairs: Pairs,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outcomes {
    pub requests: u64,
    pub errors: u64,
    /// In seconds, of pods that have warmed up.
    pub latencies: Histogram,
}

/// The sums of [`Pair`]s.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pairs {
    pub count: u64,
    pub disagreement: f64,
    /// How many were of generated text, and so had a second run.
    pub generated: u64,
    pub own_disagreement: f64,
    /// How many could not be compared, by the cause.
    pub skipped: BTreeMap<String, u64>,
}

/// How the responses to a request and to its copy compare.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    /// The share of their rows that differ.
    pub disagreement: f64,
    /// The same for two runs of one version, if it generates text.
    pub own_disagreement: Option<f64>,
}

impl Pair {
    /// `second` is another run of the version that gave `first`.
    pub fn of(
        first: &[Output],
        other: &[Output],
        second: Option<&[Output]>,
        tolerance: &Tolerance,
    ) -> Self {
        let share = |compared: &[Output], rivals: Option<&[Output]>| {
            let rows = first.len().max(compared.len());
            let agrees = |(row, (one, two)): &(usize, (&Output, &Output))| {
                match rivals.and_then(|all| all.get(*row)) {
                    Some(rival) => tolerance.difference_beside(one, two, rival),
                    None => tolerance.difference(one, two),
                }
                .is_none()
            };
            let agreeing = first.iter().zip(compared).enumerate().filter(agrees);
            (rows - agreeing.count()) as f64 / rows.max(1) as f64
        };
        Self {
            disagreement: share(other, second),
            own_disagreement: second.map(|second| share(second, Some(other))),
        }
    }
}

impl Evidence {
    fn version(&mut self, index: usize) -> &mut Outcomes {
        if self.versions.len() <= index {
            self.versions.resize_with(index + 1, Outcomes::default);
        }
        &mut self.versions[index]
    }

    pub fn add_request(&mut self, version: usize, is_error: bool) {
        let outcomes = self.version(version);
        outcomes.requests += 1;
        outcomes.errors += u64::from(is_error);
    }

    pub fn add_latency(&mut self, version: usize, latency: Duration) {
        let bucket = Bucket::of_number(latency.as_secs_f64());
        self.version(version).latencies.add(bucket);
    }

    /// One row of a response, since its rows are seldom independent. A response that could not be
    /// read has none.
    pub fn add_output(&mut self, side: Side, row: Option<&Output>, tolerance: &Tolerance) {
        self.samples[side as usize] += 1;
        let Some(row) = row else { return };
        parts::visit(row, tolerance, &mut |name, value| {
            if self.parts.len() < MOST_PARTS || self.parts.contains_key(name) {
                let both = self.parts.entry(name.to_owned()).or_default();
                both[side as usize].add(Bucket::of(value));
            }
        });
    }

    pub fn add_pair(&mut self, pair: Pair) {
        self.pairs.count += 1;
        self.pairs.disagreement += pair.disagreement;
        self.pairs.generated += u64::from(pair.own_disagreement.is_some());
        self.pairs.own_disagreement += pair.own_disagreement.unwrap_or_default();
    }

    /// `cause` must be one of a few fixed texts.
    pub fn skip_pair(&mut self, cause: &'static str) {
        *self.pairs.skipped.entry(cause.to_owned()).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        for (index, theirs) in other.versions.iter().enumerate() {
            let ours = self.version(index);
            ours.requests += theirs.requests;
            ours.errors += theirs.errors;
            ours.latencies.merge(&theirs.latencies);
        }
        for side in [0, 1] {
            self.samples[side] += other.samples[side];
            for (name, theirs) in &other.parts {
                self.parts.entry(name.clone()).or_default()[side].merge(&theirs[side]);
            }
        }
        self.pairs.count += other.pairs.count;
        self.pairs.disagreement += other.pairs.disagreement;
        self.pairs.generated += other.pairs.generated;
        self.pairs.own_disagreement += other.pairs.own_disagreement;
        for (cause, count) in &other.pairs.skipped {
            *self.pairs.skipped.entry(cause.clone()).or_default() += count;
        }
    }
}
