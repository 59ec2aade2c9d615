//! Which owner's last plan read what.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use salver_plan::{Key, Read};

/// A plan makes dozens of reads, so only their hashes are kept. A collision costs one needless
/// pass.
#[derive(Default)]
pub(super) struct Readers {
    hasher: RandomState,
    /// The reader is never `None`, which is where a search starts.
    by_read: BTreeSet<(u64, Option<Arc<Key>>)>,
    /// Each list is sorted.
    by_reader: HashMap<Arc<Key>, Box<[u64]>>,
}

impl Readers {
    pub fn set(&mut self, reader: &Key, reads: &[Read]) {
        let mut new = Vec::from_iter(reads.iter().map(|read| self.hasher.hash_one(read)));
        new.sort_unstable();
        new.dedup();
        let (reader, old) = self
            .by_reader
            .remove_entry(reader)
            .unwrap_or_else(|| (reader.clone().into(), [].into()));
        for gone in old.iter().filter(|read| new.binary_search(read).is_err()) {
            self.by_read.remove(&(*gone, Some(reader.clone())));
        }
        let added = new.iter().filter(|read| old.binary_search(read).is_err());
        self.by_read
            .extend(added.map(|read| (*read, Some(reader.clone()))));
        if !new.is_empty() {
            self.by_reader.insert(reader, new.into());
        }
    }

    pub fn of(&self, read: &Read) -> impl Iterator<Item = &Key> + use<'_> {
        let hash = self.hasher.hash_one(read);
        let found = self
            .by_read
            .range((hash, None)..)
            .take_while(move |(read, _)| *read == hash);
        found.filter_map(|(_, reader)| reader.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use salver_api::Kind;

    use super::*;

    #[test]
    fn only_the_last_plans_reads_count() {
        let [one, other] =
            ["one", "other"].map(|name| Key::new(Kind::InferenceService, "team", name));
        let [a, b, c] = ["a", "b", "c"].map(Read::Config);
        let mut readers = Readers::default();
        readers.set(&one, &[a.clone(), b.clone()]);
        readers.set(&other, &[b.clone(), b.clone()]);
        readers.set(&one, &[b.clone(), c.clone()]);
        let found = [&a, &b, &c].map(|read| Vec::from_iter(readers.of(read)));
        assert_eq!(found, [vec![], vec![&one, &other], vec![&one]]);

        [one, other]
            .iter()
            .for_each(|reader| readers.set(reader, &[]));
        assert!(readers.by_read.is_empty() && readers.by_reader.is_empty());
    }
}
