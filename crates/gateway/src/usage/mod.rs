//! Counts the tokens that a language model reads and writes, while its response streams past.
//!
//! The counts are the engine's own, from the `usage` in its response. What a caller's leaving or an
//! engine's silence leaves unknown is estimated, so that hanging up makes nothing free.

mod body;
mod estimate;
mod meter;
mod reported;
mod scanner;
mod tally;

pub(crate) use body::metered;
pub(crate) use estimate::{prompt_tokens, text_tokens};
pub(crate) use meter::{Series, TokenMeter};
pub(crate) use reported::cached_tokens;
pub(crate) use tally::{Follower, Tally};
