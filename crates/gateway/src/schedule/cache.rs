//! The prompts that an engine likely has in its KV cache. Like the engine, it forgets the least
//! recently used first, and a prompt from its end.

use std::sync::{Arc, Weak};

use hashlink::LinkedHashMap;

use super::job::Job;
use super::prefix::Prefix;

/// The marks that a gateway remembers, each in some 60 bytes, and the fewest pods that share them.
const MOST_MARKS: usize = 1 << 20;
const FEWEST_SHARES: usize = 32;

/// Counts the pods of all services whose prompts are remembered, each of which has a strong reference.
pub(crate) type Memory = Weak<()>;

#[derive(Default)]
pub(super) struct PrefixCache {
    share: Option<Arc<()>>,
    /// Each with the tokens since the mark before it.
    marks: LinkedHashMap<u64, u32>,
    tokens: u64,
}

impl PrefixCache {
    /// How many of its marks are here. None is without those before it.
    pub fn matched(&self, prefix: &Prefix) -> usize {
        let has = |mark: &u64| self.marks.contains_key(mark);
        match prefix.marks.first() {
            Some(first) if has(first) => prefix.marks.partition_point(has),
            _ => 0,
        }
    }

    /// `capacity` is in tokens.
    pub fn add(&mut self, job: &Job, capacity: Option<f64>, memory: &Memory) {
        if self.share.is_none() && !job.prefix.marks.is_empty() {
            self.share = memory.upgrade();
        }
        let most_marks = MOST_MARKS / memory.strong_count().max(FEWEST_SHARES);
        for (index, mark) in job.prefix.marks.iter().enumerate().rev() {
            let tokens = (job.tokens_in(index + 1) - job.tokens_in(index)) as u32;
            let earlier = self.marks.insert(*mark, tokens).unwrap_or(0);
            self.tokens = self.tokens + u64::from(tokens) - u64::from(earlier);
        }
        let capacity = capacity.map_or(u64::MAX, |it| it as u64);
        while (self.tokens > capacity || self.marks.len() > most_marks)
            && let Some((_, tokens)) = self.marks.pop_front()
        {
            self.tokens -= u64::from(tokens);
        }
        if self.marks.capacity() > 4 * most_marks {
            self.marks.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_the_least_recent_prompt_goes_first() {
        let [a, b, c] = [b'a', b'b', b'c'].map(|byte| Job {
            prefix: Prefix::of([b"", b""], [&[byte; 4096][..]]),
            tokens: 1024,
            ..Job::default()
        });
        let mut cache = PrefixCache::default();
        for job in [&a, &b, &a, &c] {
            cache.add(job, Some(2560.0), &Memory::new());
        }
        let cached = [a, b, c].map(|job| job.tokens_in(cache.matched(&job.prefix)));
        assert_eq!(cached, [1024, 512, 1024]);
    }

    #[test]
    fn the_more_pods_there_are_the_less_each_remembers() {
        let (count, mut cache) = (Arc::new(()), PrefixCache::default());
        let _others = vec![Arc::clone(&count); MOST_MARKS / 10 - 2];
        let prefix = Prefix::of([b"", b""], [&[0; 4096][..]]);
        let job = Job {
            prefix,
            ..Job::default()
        };
        cache.add(&job, None, &Arc::downgrade(&count));
        assert_eq!(cache.matched(&job.prefix), 10);
    }
}
