//! What a gateway has counted of each service, for `salver top` and the console.

use serde::{Deserialize, Serialize};

use crate::Kind;

/// A GET on the gateway's admin port gives a [`Counters`] for each service that has had a request.
/// The query may have a `namespace`.
pub const PATH: &str = "/traffic";

/// The upper bounds of the durations that are counted, in seconds.
pub const BUCKETS: [f64; 15] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
];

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
    /// How many have ended in each of [`BUCKETS`], and beyond.
    pub durations: [u64; BUCKETS.len() + 1],
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Counters {
    pub fn kind(&self) -> Option<Kind> {
        let mut kinds = Kind::ROUTED.iter().copied();
        kinds.find(|kind| kind.name() == self.kind)
    }
}
