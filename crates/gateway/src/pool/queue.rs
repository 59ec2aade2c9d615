//! The requests that wait for a pod, and their order: by priority, then for prompts fairly between
//! callers, and then by arrival. When there are too many, the last in that order is turned away.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::State;
use super::balance::{Claim, Grant, Hints, Rules};
use super::error::PoolError;
use super::member::Member;
use crate::schedule::{Delay, Standing};
use crate::spec::WithNoPod;

const LONGEST_QUEUE: usize = 4096;
/// Below the pool's budget, so that a prompt of high priority finds room to arrive.
const MOST_PROMPT_BYTES: usize = 112 << 20;
/// How many prompts are passed over for those behind them: of those for which no pod has room, and of
/// those that have a reason of their own to wait.
const MOST_BLOCKED: usize = 16;
const MOST_PASSED: usize = 64;

pub(super) type Assignment = Result<Grant, PoolError>;

/// One request's stay in a pool.
#[derive(Clone)]
pub(super) struct Visit {
    pub hints: Hints,
    pub arrived: Instant,
    rank: Rank,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    priority: Reverse<i32>,
    start: u64,
    number: u64,
}

pub(super) enum Placed {
    At(Grant),
    Queued(oneshot::Receiver<Assignment>),
}

#[derive(Default)]
pub(super) struct Queue {
    waiters: BTreeMap<Rank, Waiter>,
    bytes: usize,
}

struct Waiter {
    visit: Visit,
    /// When it first preferred waiting to a pod that had room.
    holds_out_since: Option<Instant>,
    assignment: oneshot::Sender<Assignment>,
}

impl Visit {
    pub fn number(&self) -> u64 {
        self.rank.number
    }

    fn bytes(&self) -> usize {
        self.hints.job.as_ref().map_or(0, |job| job.bytes)
    }
}

impl Queue {
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn tokens(&self) -> u64 {
        let jobs = self.waiters.values().flat_map(|it| &it.visit.hints.job);
        jobs.map(|job| job.tokens).sum()
    }

    pub fn remove(&mut self, visit: &Visit) {
        self.take(visit.rank);
    }

    fn take(&mut self, rank: Rank) -> Option<Waiter> {
        let waiter = self.waiters.remove(&rank)?;
        self.bytes -= waiter.visit.bytes();
        Some(waiter)
    }

    fn insert(&mut self, waiter: Waiter) {
        self.bytes += waiter.visit.bytes();
        self.waiters.insert(waiter.visit.rank, waiter);
    }

    fn shed(&mut self) {
        while let Some(last) = self.waiters.keys().next_back().copied() {
            let error = match self.waiters.len() > LONGEST_QUEUE {
                true => PoolError::QueueTooLong(LONGEST_QUEUE),
                false if self.bytes > MOST_PROMPT_BYTES => PoolError::QueueTooLarge,
                false => return,
            };
            if let Some(waiter) = self.take(last) {
                let _ = waiter.assignment.send(Err(error));
            }
        }
    }
}

impl State {
    pub(super) fn enter(&mut self, hints: Hints, now: Instant) -> Visit {
        let start =
            (hints.job.as_ref()).map_or(0, |job| self.flows.enter(job, hints.priority, now));
        let rank = Rank {
            priority: Reverse(hints.priority),
            start,
            number: self.meter.begin(now),
        };
        Visit {
            hints,
            arrived: now,
            rank,
        }
    }

    /// A request keeps its rank if it comes back for another pod.
    pub(super) fn place(&mut self, visit: &Visit, now: Instant) -> Result<Placed, PoolError> {
        if self.queue.is_empty()
            && let Ok(grant) = self.assign(visit, Duration::ZERO, &[], now)
        {
            return Ok(Placed::At(grant));
        }
        self.allows_waiting()?;
        // The queue advances under this same lock, so a pod that comes now cannot be missed.
        let (assignment, assigned) = oneshot::channel();
        self.queue.insert(Waiter {
            visit: visit.clone(),
            holds_out_since: None,
            assignment,
        });
        self.advance_queue(now);
        self.queue.shed();
        Ok(Placed::Queued(assigned))
    }

    /// Takes a request off a pod's load.
    pub(super) fn release(&mut self, visit: &Visit, member: &Arc<Member>) {
        member.remove_request();
        if let Some(job) = &visit.hints.job
            && let Some((_, engine)) = self.balancer.engine(member.id)
        {
            engine.end(visit.number(), job);
        }
    }

    fn assign(
        &mut self,
        visit: &Visit,
        held_out: Duration,
        ahead: &[u64],
        now: Instant,
    ) -> Result<Grant, Delay> {
        if self.is_paused(now) {
            return Err(Delay::default());
        }
        let rules = Rules {
            limit: self
                .policy
                .concurrency
                .map(|limit| if self.elsewhere.may_grow { 0 } else { limit }),
            elsewhere: &self.elsewhere.loads,
            awaits_stable: !matches!(self.policy.with_no_pod, WithNoPod::Fail(_)),
        };
        let claim = Claim {
            number: visit.number(),
            hints: &visit.hints,
            standing: Standing {
                is_heavy: (visit.hints.job.as_ref()).is_some_and(|job| self.flows.is_heavy(job)),
                is_batched: (visit.hints.job.as_ref()).is_some_and(|job| !job.generates()),
                waited: now - visit.arrived,
                held_out,
            },
            ahead,
        };
        let grant = self.balancer.assign(claim, rules, now)?;
        self.flows.note_sent(visit.rank.start);
        Ok(grant)
    }

    fn allows_waiting(&self) -> Result<(), PoolError> {
        match &self.policy.with_no_pod {
            WithNoPod::Fail(cause) if !self.balancer.has_ready() => {
                Err(PoolError::NoPod(cause.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Releases those near the head of the queue for whom there is room, or will be none.
    pub(super) fn advance_queue(&mut self, now: Instant) {
        let (mut after, mut awaited, mut blocked) = (Bound::Unbounded, Vec::new(), 0);
        while blocked < MOST_BLOCKED
            && awaited.len() < MOST_PASSED
            && let Some((&rank, _)) = self.queue.waiters.range((after, Bound::Unbounded)).next()
            && let Some(mut waiter) = self.queue.take(rank)
        {
            after = Bound::Excluded(rank);
            let held_out = waiter.holds_out_since.map_or(Duration::ZERO, |at| now - at);
            let assignment = match self.assign(&waiter.visit, held_out, &awaited, now) {
                Ok(grant) => Ok(grant),
                Err(_) if let Err(error) = self.allows_waiting() => Err(error),
                Err(delay) => {
                    if delay.is_by_choice {
                        waiter.holds_out_since.get_or_insert(now);
                    }
                    let hints = &waiter.visit.hints;
                    match delay.awaited {
                        // That its own pod is full says nothing of the others.
                        _ if hints.member.is_some() && self.balancer.has_ready() => {}
                        Some(member) => awaited.push(member),
                        None if hints.job.is_some() => blocked += 1,
                        // Other requests keep strictly to their order.
                        None => blocked = MOST_BLOCKED,
                    }
                    self.queue.insert(waiter);
                    continue;
                }
            };
            if let Err(Ok(grant)) = waiter.assignment.send(assignment) {
                self.release(&waiter.visit, &grant.member);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::Job;

    #[test]
    fn a_full_queue_turns_away_the_lowest_priority_and_then_the_heaviest_caller() {
        let (mut state, now) = (State::default(), Instant::now());
        state.policy.with_no_pod = WithNoPod::Wake;
        let mut queue = |flow, priority| {
            let hints = Hints {
                job: Some(Arc::new(Job {
                    flow,
                    ..Job::default()
                })),
                priority,
                ..Hints::default()
            };
            let visit = state.enter(hints, now);
            match state.place(&visit, now) {
                Ok(Placed::Queued(assigned)) => assigned,
                _ => panic!("it does not wait"),
            }
        };
        let mut all = vec![queue(0, -1)];
        all.extend((1..LONGEST_QUEUE).map(|_| queue(1, 0)));
        all.extend([queue(2, 0), queue(2, 0), queue(3, -1)]);
        let statuses = all.iter_mut().enumerate().filter_map(|(index, assigned)| {
            Some((index, assigned.try_recv().ok()?.err()?.status().as_u16()))
        });
        assert_eq!(
            Vec::from_iter(statuses),
            [(0, 429), (4095, 429), (4098, 429)]
        );
    }
}
