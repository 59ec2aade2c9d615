//! One request's stay in a pool, in its queue or at a pod. However the request ends, dropping its
//! permit gives back what it had.

use std::future::pending;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::balance::{Grant, Hints};
use super::error::PoolError;
use super::health::Outcome;
use super::member::Member;
use super::queue::{Assignment, Placed, Visit};
use super::{Pool, State};

/// What nginx logs for a client that left.
const CLIENT_LEFT: u16 = 499;

/// What becomes of a request at its pod.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Progress {
    Outcome(Outcome),
    /// It leaves the pod, and may ask for another.
    Left,
    /// Its response has begun, with the status under which it will be counted.
    Status(u16),
    FirstToken,
    /// Now and then, while a stream goes on.
    MoreTokens,
    Used {
        input: u64,
        output: u64,
    },
}

#[derive(Default)]
enum Place {
    #[default]
    None,
    /// Each with when it got there.
    Queued(oneshot::Receiver<Assignment>, Instant),
    At(Arc<Member>, Instant),
}

pub(crate) struct Permit {
    pool: Arc<Pool>,
    /// `None` until the pool has counted it.
    visit: Option<Visit>,
    place: Place,
    status: u16,
    used_tokens: Option<u64>,
}

impl Permit {
    pub fn new(pool: &Arc<Pool>) -> Self {
        Self {
            pool: Arc::clone(pool),
            visit: None,
            place: Place::None,
            status: CLIENT_LEFT,
            used_tokens: None,
        }
    }

    /// With `None`, the request has joined the queue, and [`Self::granted`] gives its pod.
    pub fn ask(&mut self, hints: &Hints) -> Result<Option<Grant>, PoolError> {
        let (pool, now) = (&self.pool, Instant::now());
        let mut state = pool.state.lock();
        let visit = (self.visit).get_or_insert_with(|| state.enter(hints.clone(), now));
        vacate(&mut state, visit, mem::take(&mut self.place));
        (visit.hints.member, visit.hints.avoided) = (hints.member, hints.avoided);
        let is_first = state.queue.is_empty();
        let placed = state.place(visit, now)?;
        if hints.job.is_some() {
            pool.scrape_engines(&mut state);
        }
        match placed {
            Placed::At(grant) => {
                self.place = Place::At(Arc::clone(&grant.member), now);
                Ok(Some(grant))
            }
            Placed::Queued(assigned) => {
                if is_first && (!state.balancer.has_ready() || state.is_paused(now)) {
                    pool.demand.send_replace(());
                }
                self.place = Place::Queued(assigned, now);
                pool.probe_starting_pods(&mut state);
                Ok(None)
            }
        }
    }

    /// It never returns for a request that is not in the queue. It can be cancelled.
    pub async fn granted(&mut self) -> Assignment {
        let (Place::Queued(assigned, since), Some(visit)) = (&mut self.place, &self.visit) else {
            return pending().await;
        };
        let longest = self.pool.state.lock().policy.wait;
        let assignment = timeout(longest.saturating_sub(since.elapsed()), assigned).await;
        let Ok(Ok(assignment)) = assignment else {
            let mut state = self.pool.state.lock();
            vacate(&mut state, visit, mem::take(&mut self.place));
            return Err(
                match visit.hints.job.is_some() && state.balancer.has_ready() {
                    true => PoolError::Overloaded(longest),
                    false => PoolError::WaitedTooLong(longest),
                },
            );
        };
        self.place = match &assignment {
            Ok(grant) => Place::At(Arc::clone(&grant.member), Instant::now()),
            Err(_) => Place::None,
        };
        assignment
    }

    pub fn report(&mut self, progress: Progress) {
        if let Progress::Status(status) = progress {
            self.status = status;
        }
        let job = self.visit.as_ref().and_then(|it| it.hints.job.as_ref());
        match (progress, &self.place, &self.visit) {
            (Progress::Status(_), ..) if job.is_none_or(|job| !job.is_stream) => {}
            (Progress::Outcome(outcome), Place::At(member, _), _) => {
                self.pool.note(member, outcome)
            }
            (Progress::Left, _, Some(visit)) => {
                let mut state = self.pool.state.lock();
                vacate(&mut state, visit, mem::take(&mut self.place));
                state.advance_queue(Instant::now());
            }
            (_, Place::At(member, since), Some(visit)) => {
                if let Progress::Used { input, output } = progress {
                    self.used_tokens = Some(input.saturating_add(output));
                }
                let (mut state, now) = (self.pool.state.lock(), Instant::now());
                state.note_tokens(visit, (member, *since), progress, now);
            }
            _ => {}
        }
    }

    /// Whether its pod has stalled, and another could take the request.
    pub fn is_stalled(&self) -> bool {
        let (Place::At(member, _), now) = (&self.place, Instant::now()) else {
            return false;
        };
        let balancer = &mut self.pool.state.lock().balancer;
        let engine = balancer.engine(member.id);
        engine.is_some_and(|(scheduler, engine)| scheduler.is_stalled(engine, now))
            && balancer.has_trusted(now)
    }
}

fn vacate(state: &mut State, visit: &Visit, place: Place) {
    match place {
        Place::None => {}
        Place::At(member, _) => state.release(visit, &member),
        Place::Queued(mut assigned, _) => {
            state.queue.remove(visit);
            if let Ok(Ok(grant)) = assigned.try_recv() {
                state.release(visit, &grant.member);
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(visit) = &self.visit else { return };
        let (mut state, now) = (self.pool.state.lock(), Instant::now());
        let version = match &self.place {
            Place::At(member, _) => Some(&member.version),
            _ => None,
        };
        state.meter.end(visit.arrived, version, self.status);
        if let Some(job) = &visit.hints.job {
            let unreported = version.map_or(0, |_| job.tokens);
            (state.flows).leave(job, self.used_tokens.unwrap_or(unreported), now);
        }
        vacate(&mut state, visit, mem::take(&mut self.place));
        state.advance_queue(now);
    }
}

impl State {
    /// `since` is when the request was sent to the pod.
    pub(super) fn note_tokens(
        &mut self,
        visit: &Visit,
        (member, since): (&Member, Instant),
        progress: Progress,
        now: Instant,
    ) {
        let engine = self.balancer.engine(member.id);
        let Some((job, (scheduler, engine))) = visit.hints.job.as_ref().zip(engine) else {
            return;
        };
        match progress {
            Progress::FirstToken => {
                scheduler.note_first_token(engine, visit.number(), now);
                self.advance_queue(now);
            }
            Progress::Status(_) => engine.note_response(visit.number()),
            // One whose caller has left before any token says nothing of the engine.
            Progress::Used { output: 0, .. } if job.is_stream => {}
            Progress::Used { input, .. } => {
                engine.note_progress(now);
                scheduler.note_served(job, input, now - since);
            }
            _ => engine.note_progress(now),
        }
    }
}
