//! Keeps prompts that begin alike on one pod, whose engine has that beginning cached.
//!
//! A prompt is hashed at marks along its length, and a table remembers who has had each. A request
//! goes to whoever has its longest beginning, unless that pod is loaded past a bound.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use super::member::Member;

/// Besides the end of each message, there is a mark after this many bytes and at each doubling.
const FIRST_MARK: usize = 256;
pub(crate) const MOST_MARKS: usize = 128;
const MOST_BYTES: usize = 1 << 20;

/// 512 KiB for each service that has several pods.
const SLOTS: usize = 1 << 17;

/// How far above the mean load a pod may be and still get a new conversation, and one that is
/// under way.
const NEW_BOUND: f64 = 1.2;
const BOUND: f64 = 1.5;
/// An engine hardly notices this many requests at once, however idle the others are.
const LIGHT_LOAD: u32 = 4;

/// The hashes of a prompt's beginnings, shortest first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Prefix {
    marks: Arc<[u64]>,
    /// The first mark that is one conversation's own. Those before it cover what many share, such
    /// as a system prompt.
    own: usize,
}

impl Prefix {
    /// Each part comes with whether the user wrote it.
    pub fn of<'a>(parts: impl IntoIterator<Item = (&'a [u8], bool)>) -> Option<Self> {
        let (mut hasher, mut marks, mut own) = (DefaultHasher::new(), Vec::new(), None);
        let (mut length, mut next_mark) = (0, FIRST_MARK);
        for (mut part, is_users) in parts {
            while length + part.len() > next_mark && length < MOST_BYTES {
                let (piece, rest) = part.split_at(next_mark - length);
                hasher.write(piece);
                marks.push(hasher.finish());
                (part, length, next_mark) = (rest, next_mark, next_mark * 2);
            }
            if length >= MOST_BYTES || marks.len() >= MOST_MARKS {
                break;
            }
            hasher.write(part);
            length += part.len();
            own = own.or(is_users.then_some(marks.len()));
            marks.push(hasher.finish());
        }
        Some(Self {
            own: own.unwrap_or(marks.len().checked_sub(1)?),
            marks: marks.into(),
        })
    }
}

/// Which pod has had which beginning. A slot holds a digest of the two, and a newer pair takes
/// an older one's.
#[derive(Default)]
pub(super) struct Memory(Vec<u32>);

/// Marks and ids are hashes already, so one round of multiplying mixes them.
fn pair(mark: u64, member: &Member) -> u64 {
    let product = u128::from(mark ^ member.id) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

impl Memory {
    pub fn choose<'a>(
        &self,
        prefix: &Prefix,
        members: &[&'a Arc<Member>],
    ) -> Option<&'a Arc<Member>> {
        let mean = f64::from(members.iter().map(|member| member.load()).sum::<u32>() + 1)
            / members.len() as f64;
        let bound = if prefix.marks.len() > prefix.own + 1 {
            BOUND
        } else {
            NEW_BOUND
        };
        let merit = |member: &'a Arc<Member>| {
            let known = prefix
                .marks
                .iter()
                .rposition(|mark| self.has(pair(*mark, member)));
            let is_within = member.load() < LIGHT_LOAD || f64::from(member.load()) < mean * bound;
            // Ties go by rendezvous, so that gateways that share no memory still agree: first on
            // the pods to which a shared beginning spreads, and then on the one among those
            // that gets a conversation.
            (
                is_within,
                known,
                pair(prefix.marks[known.map_or(0, |_| prefix.own)], member),
            )
        };
        members.iter().copied().max_by_key(|member| merit(member))
    }

    fn has(&self, pair: u64) -> bool {
        self.0.get(pair as usize % SLOTS) == Some(&((pair >> 32) as u32))
    }

    pub fn note(&mut self, prefix: &Prefix, member: &Member) {
        self.0.resize(SLOTS, 0);
        for pair in prefix.marks.iter().map(|mark| pair(*mark, member)) {
            self.0[pair as usize % SLOTS] = (pair >> 32) as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 64, failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_later_turn_has_the_marks_of_an_earlier_one(lengths in prop::collection::vec(0..3000usize, 2..12)) {
            let messages = Vec::from_iter(lengths.iter().map(|length| vec![*length as u8; *length]));
            let turn = |count| Prefix::of(messages[..count].iter().map(|text| (text.as_slice(), true))).unwrap();
            let (earlier, later) = (turn(messages.len() - 1), turn(messages.len()));
            prop_assert!(later.marks.starts_with(&earlier.marks));
            prop_assert_eq!(earlier.own, later.own);
        }
    }
}
