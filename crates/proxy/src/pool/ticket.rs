//! One request's stay in a pool. However it ends, dropping the ticket gives back what it had.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::sync::oneshot;

use super::balance::Member;
use super::{LINE_LENGTH, Pool, Prefix, Refusal, State};

/// What nginx logs for a client that left.
const CLIENT_LEFT: u16 = 499;

type Call = Result<Arc<Member>, Refusal>;

pub(super) struct Waiter {
    prefix: Option<Prefix>,
    call: oneshot::Sender<Call>,
}

enum Place {
    None,
    InLine(oneshot::Receiver<Call>),
    At(Arc<Member>),
}

pub(super) struct Ticket {
    pool: Arc<Pool>,
    /// Zero until the pool has counted it.
    number: u64,
    arrived: Instant,
    prefix: Option<Prefix>,
    place: Place,
    status: u16,
}

impl Ticket {
    pub fn new(pool: &Arc<Pool>, prefix: Option<Prefix>) -> Self {
        let (pool, arrived) = (Arc::clone(pool), Instant::now());
        Self {
            pool,
            number: 0,
            arrived,
            prefix,
            place: Place::None,
            status: CLIENT_LEFT,
        }
    }

    /// A replica and the time that it has, or `None` for a place in line.
    pub fn take_place(&mut self) -> Result<Option<(Arc<Member>, Duration)>, Refusal> {
        let mut state = self.pool.state.lock();
        if self.number == 0 {
            self.number = state.meter.begin(self.arrived);
        }
        if state.line.is_empty()
            && let Some(member) = state.assign(self.prefix.as_ref())
        {
            self.place = Place::At(Arc::clone(&member));
            return Ok(Some((member, state.settings.timeout)));
        }
        if state.members.is_empty() {
            state.settings.admits_waiting()?;
        }
        if state.line.len() >= LINE_LENGTH {
            return Err(Refusal::LineTooLong);
        }
        if state.line.is_empty() && (state.members.is_empty() || state.is_held()) {
            self.pool.demand.send_replace(());
        }
        // The line is advanced under this same lock, so a replica that comes now cannot be missed.
        let (call, called) = oneshot::channel();
        state.line.insert(
            self.number,
            Waiter {
                prefix: self.prefix.clone(),
                call,
            },
        );
        self.place = Place::InLine(called);
        Ok(None)
    }

    pub async fn until_called(&mut self) -> Result<(Arc<Member>, Duration), Refusal> {
        let Place::InLine(called) = &mut self.place else {
            return Err(Refusal::NoReplica);
        };
        let member = called.await.unwrap_or(Err(Refusal::NoReplica))?;
        self.place = Place::At(Arc::clone(&member));
        Ok((member, self.pool.state.lock().settings.timeout))
    }

    /// Leaves a replica that took no connection. Returns whether there is one that may.
    pub fn leave_suspect(&mut self) -> bool {
        let mut state = self.pool.state.lock();
        if let Place::At(member) = std::mem::replace(&mut self.place, Place::None) {
            state.members.suspect(&member);
            member.release();
        }
        state.advance_line();
        state.members.has_trusted()
    }

    pub fn answered(&mut self, status: StatusCode) {
        self.status = status.as_u16();
    }

    pub fn refused(mut self, refusal: Refusal) -> Refusal {
        self.answered(refusal.status());
        refusal
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        match &mut self.place {
            Place::None => {}
            Place::At(member) => member.release(),
            Place::InLine(called) => {
                state.line.remove(&self.number);
                called
                    .try_recv()
                    .into_iter()
                    .flatten()
                    .for_each(|member| member.release());
            }
        }
        if self.number != 0 {
            state.meter.end(self.arrived, self.status);
        }
        state.advance_line();
    }
}

impl State {
    fn assign(&mut self, prefix: Option<&Prefix>) -> Option<Arc<Member>> {
        if self.is_held() {
            None
        } else {
            self.members.assign(prefix, self.settings.concurrency)
        }
    }

    /// Calls those at the head of the line for whom there is room, or for whom there will be none.
    pub(super) fn advance_line(&mut self) {
        while let Some((number, waiter)) = self.line.pop_first() {
            let call = match self.assign(waiter.prefix.as_ref()) {
                Some(member) => Ok(member),
                None => match self.settings.admits_waiting() {
                    Err(refusal) if self.members.is_empty() => Err(refusal),
                    _ => {
                        self.line.insert(number, waiter);
                        return;
                    }
                },
            };
            if let Err(Ok(member)) = waiter.call.send(call) {
                member.release();
            }
        }
    }
}
