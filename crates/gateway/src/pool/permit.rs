//! One request's stay in a pool, in its queue or at a pod. However the request ends, dropping its
//! permit gives back what it had.

use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use salver_http::Body;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::balance::{Hints, Rules};
use super::error::PoolError;
use super::member::Member;
use super::read_ahead::ReadAhead;
use super::{Pool, State};
use crate::spec::WithNoPod;

const LONGEST_QUEUE: usize = 4096;
/// What nginx logs for a client that left.
const CLIENT_LEFT: u16 = 499;

type Assignment = Result<Arc<Member>, PoolError>;

pub(super) struct Waiter {
    hints: Hints,
    assignment: oneshot::Sender<Assignment>,
}

enum Place {
    None,
    Queued(oneshot::Receiver<Assignment>),
    At(Arc<Member>),
}

pub(crate) struct Permit {
    pool: Arc<Pool>,
    /// Zero until the pool has counted it.
    number: u64,
    arrived: Instant,
    place: Place,
    status: u16,
}

impl Permit {
    pub fn new(pool: &Arc<Pool>) -> Self {
        Self {
            pool: Arc::clone(pool),
            number: 0,
            arrived: Instant::now(),
            place: Place::None,
            status: CLIENT_LEFT,
        }
    }

    /// A pod for the request, once one is free. The request keeps its place in the order of arrival
    /// if it comes back for another.
    pub async fn acquire(&mut self, hints: &Hints, body: &mut Body) -> Assignment {
        match self.assign_or_queue(hints)? {
            Some(member) => Ok(member),
            None => Box::pin(self.wait(body)).await,
        }
    }

    fn assign_or_queue(&mut self, hints: &Hints) -> Result<Option<Arc<Member>>, PoolError> {
        let mut state = self.pool.state.lock();
        let now = match self.number {
            0 => {
                self.number = state.meter.begin(self.arrived);
                self.arrived
            }
            _ => Instant::now(),
        };
        if state.queue.is_empty()
            && let Some(member) = state.assign(hints, now)
        {
            self.place = Place::At(Arc::clone(&member));
            return Ok(Some(member));
        }
        state.allows_waiting()?;
        if state.queue.len() >= LONGEST_QUEUE {
            return Err(PoolError::QueueTooLong(LONGEST_QUEUE));
        }
        if state.queue.is_empty() && (!state.balancer.has_ready() || state.is_paused()) {
            self.pool.demand.send_replace(());
        }
        // The queue advances under this same lock, so a pod that comes now cannot be missed.
        let (assignment, assigned) = oneshot::channel();
        let hints = hints.clone();
        state
            .queue
            .insert(self.number, Waiter { hints, assignment });
        self.place = Place::Queued(assigned);
        self.pool.probe_starting_pods(&mut state);
        Ok(None)
    }

    /// The body is read meanwhile, since a client's leaving shows only at the end of what it sent.
    async fn wait(&mut self, body: &mut Body) -> Assignment {
        let longest = self.pool.state.lock().policy.wait;
        let Place::Queued(assigned) = &mut self.place else {
            unreachable!("only a queued request waits");
        };
        let mut ahead = ReadAhead::new(std::mem::take(body), &self.pool.budget)?;
        let member = tokio::select! {
            biased;
            Ok(assignment) = assigned => assignment,
            Err(error) = ahead.fill() => Err(error),
            () = sleep(longest) => Err(PoolError::WaitedTooLong(longest)),
        }?;
        self.place = Place::At(Arc::clone(&member));
        *body = ahead.into_body();
        Ok(member)
    }

    /// Leaves a pod that never got the request.
    pub fn leave_member(&mut self) {
        let mut state = self.pool.state.lock();
        if let Place::At(member) = std::mem::replace(&mut self.place, Place::None) {
            member.remove_request();
        }
        state.advance_queue();
    }

    /// The status under which the request will be counted.
    pub fn set_status(&mut self, status: StatusCode) {
        self.status = status.as_u16();
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        let mut version = None;
        match &mut self.place {
            Place::None => {}
            Place::At(member) => {
                member.remove_request();
                version = Some(&member.version);
            }
            Place::Queued(assigned) => {
                state.queue.remove(&self.number);
                if let Ok(Ok(member)) = assigned.try_recv() {
                    member.remove_request();
                }
            }
        }
        if self.number != 0 {
            state.meter.end(self.arrived, version, self.status);
        }
        state.advance_queue();
    }
}

impl State {
    fn assign(&mut self, hints: &Hints, now: Instant) -> Option<Arc<Member>> {
        if self.is_paused() {
            return None;
        }
        let rules = Rules {
            limit: self
                .policy
                .concurrency
                .map(|limit| if self.elsewhere.may_grow { 0 } else { limit }),
            elsewhere: &self.elsewhere.loads,
            awaits_stable: !matches!(self.policy.with_no_pod, WithNoPod::Fail(_)),
        };
        self.balancer.assign(hints, rules, now)
    }

    fn allows_waiting(&self) -> Result<(), PoolError> {
        match &self.policy.with_no_pod {
            WithNoPod::Fail(cause) if !self.balancer.has_ready() => {
                Err(PoolError::NoPod(cause.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Releases those at the head of the queue for whom there is room, or will be none.
    pub(super) fn advance_queue(&mut self) {
        while let Some((number, waiter)) = self.queue.pop_first() {
            let assigned = self.assign(&waiter.hints, Instant::now()).map(Ok);
            let Some(assignment) = assigned.or_else(|| self.allows_waiting().err().map(Err)) else {
                self.queue.insert(number, waiter);
                return;
            };
            if let Err(Ok(member)) = waiter.assignment.send(assignment) {
                member.remove_request();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use salver_http::Budget;

    use super::*;

    #[tokio::test]
    async fn the_queue_is_bounded_by_count() {
        let pool = Pool::new(0, &Budget::new(usize::MAX), Default::default());
        pool.state.lock().policy.with_no_pod = WithNoPod::Wake;
        let request = async || {
            Permit::new(&pool)
                .acquire(&Hints::default(), &mut Body::empty())
                .await
        };
        let all = (0..=LONGEST_QUEUE).map(|_| Box::pin(request()));
        let (first_to_end, index, _) = futures::future::select_all(all).await;
        assert_eq!(
            (first_to_end.err().unwrap().status().as_u16(), index),
            (429, 4096)
        );
    }
}
