//! The prompts that an engine likely has in its KV cache. Like the engine, it forgets the least
//! recently used first, and a prompt from its end.

use hashlink::LinkedHashMap;

use super::job::Job;
use super::prefix::Prefix;

#[derive(Default)]
pub(super) struct PrefixCache {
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
    pub fn add(&mut self, job: &Job, capacity: Option<f64>, most_marks: usize) {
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
            cache.add(job, Some(2560.0), usize::MAX);
        }
        let cached = [a, b, c].map(|job| job.tokens_in(cache.matched(&job.prefix)));
        assert_eq!(cached, [1024, 512, 1024]);
    }
}
