//! All that scheduling needs of a prompt. It has none of its text, so it can go to another gateway.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::prefix::Prefix;

/// What a request is taken to generate, unless it allows less.
const USUAL_OUTPUT: u64 = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Job {
    pub prefix: Prefix,
    /// The estimate of its prompt's.
    pub tokens: u64,
    /// Zero for work that makes no text, such as an embedding.
    pub most_output: Option<u64>,
    /// The [`name_hash`](super::name_hash) of its model or adapter.
    pub model: u64,
    /// Otherwise its first token goes unseen.
    pub is_stream: bool,
    /// The memory that it takes while it waits.
    pub bytes: usize,
    /// Stands for its caller.
    pub flow: u64,
}

impl Job {
    pub fn generates(&self) -> bool {
        self.most_output != Some(0)
    }

    /// The tokens that its caller is charged for its turn, until the true count is known.
    pub fn cost(&self) -> u64 {
        let output = self.most_output.unwrap_or(USUAL_OUTPUT).min(USUAL_OUTPUT);
        self.tokens.saturating_add(output)
    }

    /// The tokens before the end of so many of its prefix's marks.
    pub(super) fn tokens_in(&self, marks: usize) -> u64 {
        (self.tokens as f64 * self.prefix.share_in(marks)) as u64
    }
}

/// Why a pod was chosen.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pick {
    pub cached: u64,
    pub uncached: u64,
    pub running: u32,
    pub expected_ms: u64,
}

impl fmt::Display for Pick {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "cached={}, uncached={}, running={}, expected-ms={}",
            self.cached, self.uncached, self.running, self.expected_ms
        )
    }
}
