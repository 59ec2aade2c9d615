//! What a gateway has counted of each service, for `salver top` and the console.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Kind;

/// A GET on the gateway's admin port gives a [`Counters`] for each service that has had a request.
/// The query may have a `namespace`.
pub const PATH: &str = "/traffic";

/// How many buckets of durations there are for each doubling.
const PER_DOUBLING: f64 = 8.0;

/// The bucket of [`Counters::durations`]. One is 9% wide, where those of the metrics are 150%.
pub fn bucket(duration: Duration) -> u8 {
    ((duration.as_micros() as f64).log2() * PER_DOUBLING) as u8
}

/// The seconds in the middle of a bucket.
pub fn middle(bucket: u8) -> f64 {
    ((f64::from(bucket) + 0.5) / PER_DOUBLING).exp2() / 1e6
}

/// Since the gateway began to serve it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Counters {
    /// A [`Kind::name`].
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// The requests that are under way now.
    pub active: u64,
    /// Those that have ended with a status of 500 or more.
    pub errors: u64,
    /// How many have ended in each [`bucket`].
    pub durations: BTreeMap<u8, u64>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Counters {
    pub fn kind(&self) -> Option<Kind> {
        let mut kinds = Kind::ROUTED.iter().copied();
        kinds.find(|kind| kind.name() == self.kind)
    }
}
