//! Shares a component between its callers by tokens, with start-time fair queueing.
//!
//! Each caller's requests are laid end to end on a line of tokens, and the request that starts
//! earliest goes first. A caller who has been away starts from where the others are now.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::job::Job;

/// For how long after its last request room is left for a caller.
const REMEMBERED: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Flows {
    all: HashMap<u64, Flow>,
    /// The latest start of a request that has been sent.
    now: u64,
    /// The requests of all, those that wait included.
    requests: u64,
    top_priority: i32,
    swept: Option<Instant>,
}

struct Flow {
    end: u64,
    requests: u64,
    priority: i32,
    seen: Instant,
}

impl Flows {
    /// Returns where the job starts.
    pub fn enter(&mut self, job: &Job, priority: i32, now: Instant) -> u64 {
        if self.swept.is_none_or(|at| now - at > SWEEP_EVERY) {
            (self.all).retain(|_, it| it.requests > 0 || now - it.seen < REMEMBERED);
            let priorities = self.all.values().map(|it| it.priority);
            (self.top_priority, self.swept) = (priorities.max().unwrap_or(priority), Some(now));
        }
        let flow = self.all.entry(job.flow).or_insert(Flow {
            end: 0,
            requests: 0,
            priority,
            seen: now,
        });
        let start = flow.end.max(self.now);
        (flow.end, flow.priority) = (start.saturating_add(job.cost()), priority);
        flow.requests += 1;
        self.requests += 1;
        self.top_priority = self.top_priority.max(priority);
        start
    }

    pub fn note_sent(&mut self, start: u64) {
        self.now = self.now.max(start);
    }

    /// `used` is the tokens that the job has turned out to take.
    pub fn leave(&mut self, job: &Job, used: u64, now: Instant) {
        if let Some(flow) = self.all.get_mut(&job.flow) {
            flow.end = flow.end.saturating_add(used).saturating_sub(job.cost());
            (flow.requests, flow.seen) = (flow.requests - 1, now);
            self.requests -= 1;
        }
    }

    /// Whether some other caller has a higher priority, or this one has over twice as many requests
    /// as the others have on average. A lone request is never heavy by its count.
    pub fn is_heavy(&self, job: &Job) -> bool {
        let others = (self.all.len() as u64).saturating_sub(1);
        self.all.get(&job.flow).is_some_and(|flow| {
            let is_above = (flow.requests - 1) * others > 2 * (self.requests - flow.requests);
            is_above || flow.priority < self.top_priority
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(flow: u64, tokens: u64) -> Job {
        Job {
            flow,
            tokens,
            most_output: Some(0),
            ..Job::default()
        }
    }

    #[test]
    fn callers_take_turns_by_tokens_and_save_nothing_up() {
        let (mut flows, now) = (Flows::default(), Instant::now());
        let long = [0; 3].map(|_| flows.enter(&job(1, 300), 0, now));
        assert!(!flows.is_heavy(&job(1, 0)));
        flows.note_sent(long[1]);
        let short = flows.enter(&job(2, 100), 0, now);
        assert_eq!((long, short), ([0, 300, 600], 300));

        flows.leave(&job(2, 100), 1000, now);
        assert!(flows.is_heavy(&job(1, 0)));
        assert_eq!(flows.enter(&job(2, 100), 0, now), 1300);
        assert!(!flows.is_heavy(&job(2, 0)));
        flows.enter(&job(3, 1), 5, now);
        assert!(flows.is_heavy(&job(2, 0)) && !flows.is_heavy(&job(3, 0)));
    }
}
