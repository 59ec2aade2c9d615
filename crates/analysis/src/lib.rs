//! Judges a version of a model against another. It has no I/O, no clock and no randomness.
//!
//! `output` reads a response as one output for each row, `agreement` judges a pair of those, and
//! `parts` takes one apart. For a release, each gateway counts `evidence`, and `assess` weighs the
//! sum of it with a `sequential` test.

pub mod agreement;
mod assess;
mod evidence;
mod histogram;
pub mod output;
pub mod parts;
mod sequential;
#[cfg(test)]
mod simulation;

pub use assess::assess;
pub use evidence::{Evidence, Pair, Side};

/// At most so many characters of a user's or a model's text, on one line.
pub fn excerpt(text: &str, most: usize) -> String {
    let mut characters = text
        .chars()
        .map(|it| if it.is_control() { ' ' } else { it });
    let start = String::from_iter(characters.by_ref().take(most));
    start + characters.next().map_or("", |_| "…")
}
