//! A prompt as the hashes of its beginnings, by which two prompts show how much they share.
//!
//! The hashes are of the request's own bytes, so they need no tokenizer. The marks at which they are
//! taken grow apart along the prompt, so a long one has few, and a match is still right to 3%.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

const SHORTEST_STEP: usize = 256;
const MOST_BYTES: usize = 16 << 20;

/// How many bytes each mark covers.
static OFFSETS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let next = |offset: &usize| Some(offset + SHORTEST_STEP.max(offset / 32));
    let all = std::iter::successors(Some(SHORTEST_STEP), next);
    all.take_while(|offset| *offset <= MOST_BYTES).collect()
});

/// The same in every gateway.
pub(crate) fn name_hash(name: &str) -> u64 {
    XxHash3_64::oneshot(name.as_bytes())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prefix {
    /// Shortest first.
    pub(super) marks: Vec<u64>,
    length: usize,
}

impl Prefix {
    /// Prompts share nothing unless they have the same `scope`.
    pub fn of<'a>(scope: [&[u8]; 2], parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hash = scope.into_iter().fold(0, XxHash3_64::oneshot_with_seed);
        let (mut marks, mut length) = (Vec::new(), 0);
        for mut part in parts {
            while let Some(offset) = OFFSETS.get(marks.len())
                && let Some((piece, rest)) = part.split_at_checked(offset - length)
            {
                hash = XxHash3_64::oneshot_with_seed(hash, piece);
                marks.push(hash);
                (part, length) = (rest, *offset);
            }
            hash = XxHash3_64::oneshot_with_seed(hash, part);
            length += part.len();
        }
        Self { marks, length }
    }

    /// The part of the prompt that so many marks cover.
    pub(super) fn share_in(&self, marks: usize) -> f64 {
        let offset = marks.checked_sub(1).and_then(|last| OFFSETS.get(last));
        offset.map_or(0.0, |it| (*it as f64 / self.length as f64).min(1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prompts_share_the_marks_of_what_they_share_and_no_others() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..200 {
            let length = 2 << random.usize(..17);
            let text = Vec::from_iter((0..length).map(|_| random.u8(..)));
            let (setting, shared) = (random.usize(..length / 2), random.usize(length / 2..length));
            let mut other = text.clone();
            other[shared] ^= 1;
            let of = |salt: &[u8], text: &[u8]| {
                Prefix::of([b"model", salt], [&text[..setting], &text[setting..]])
            };
            let whole = of(b"", &text);
            let in_common = |other: Prefix| {
                let same = other.marks.iter().filter(|it| whole.marks.contains(it));
                (whole.share_in(same.count()) * length as f64).round() as usize
            };
            let found = in_common(of(b"", &other));
            assert!(found <= shared && shared - found <= SHORTEST_STEP.max(shared / 32));
            assert_eq!(in_common(of(b"", &text[..shared])), found);
            assert_eq!(in_common(of(b"salt", &text)), 0);
        }
    }
}
