//! Finds the connections that are slow or idle. One pass a second judges them all, so a request
//! sets no timer.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::state::ConnectionState;

/// Seconds in which a request's head must arrive.
const HEAD: u32 = 10;
/// Longer than load balancers keep a connection, so that they are the ones to close it.
const IDLE: u32 = 620;
/// Seconds for which the rest of a refused request is swallowed. Closing at once would destroy the
/// response.
const CLOSING: u32 = 2;

pub(super) struct Watchdog {
    connections: Vec<Watched>,
    read_patience: u32,
}

struct Watched {
    state: Weak<ConnectionState>,
    progress: u32,
    /// The seconds since `progress` changed.
    quiet: u32,
}

impl Watchdog {
    pub fn new(read_patience: u32) -> Self {
        Self {
            connections: Vec::new(),
            read_patience,
        }
    }

    /// The state for a new connection.
    pub fn watch(&mut self) -> Arc<ConnectionState> {
        let state = Arc::default();
        self.connections.push(Watched {
            state: Arc::downgrade(&state),
            progress: 0,
            quiet: 0,
        });
        state
    }

    pub fn is_idle(&self) -> bool {
        self.connections.is_empty()
    }

    pub fn connections(&self) -> impl Iterator<Item = Arc<ConnectionState>> {
        self.connections.iter().filter_map(|it| it.state.upgrade())
    }

    /// Called once a second.
    pub fn tick(&mut self) {
        self.connections.retain_mut(|watched| {
            let Some(state) = watched.state.upgrade() else {
                return false;
            };
            let progress = state.progress.load(Relaxed);
            let has_moved = std::mem::replace(&mut watched.progress, progress) != progress;
            watched.quiet = if has_moved {
                0
            } else {
                watched.quiet.saturating_add(1)
            };
            judge(&state, watched.quiet, self.read_patience);
            true
        });
    }
}

fn judge(state: &ConnectionState, quiet: u32, read_patience: u32) {
    let is_blocked = state.is_write_blocked.load(Relaxed);
    let has_lost_stream = !is_blocked && end_unread_streams(state, read_patience);
    let is_between_requests = state.open_requests.load(Relaxed) == 0;
    let awaits_head = is_between_requests
        && (state.progress.load(Relaxed) == 0 || state.has_partial_head.load(Relaxed));
    if (state.is_closing.load(Relaxed) && quiet >= CLOSING)
        || (is_blocked && quiet >= read_patience)
        || (awaits_head && quiet >= HEAD)
        || (is_between_requests && (has_lost_stream || quiet >= IDLE + HEAD))
    {
        state.abort();
    } else if is_between_requests && quiet >= IDLE {
        state.finish();
    } else if quiet > 0 && (is_blocked || state.is_read_paused.load(Relaxed)) {
        state.probe();
    }
}

/// Returns whether there was one.
fn end_unread_streams(state: &ConnectionState, read_patience: u32) -> bool {
    let mut has_ended_any = false;
    state.streams.lock().retain(|stream| {
        let is_ended = stream.upgrade().map(|stream| stream.tick(read_patience));
        has_ended_any |= is_ended == Some(true);
        is_ended == Some(false)
    });
    has_ended_any
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds after which a connection that stays as `prepare` leaves it is cut, if within an
    /// hour.
    fn lifetime<T>(prepare: impl FnOnce(&Arc<ConnectionState>) -> T) -> Option<u32> {
        let mut watchdog = Watchdog::new(60);
        let state = watchdog.watch();
        let _kept = prepare(&state);
        (1..3600).find(|_| {
            watchdog.tick();
            state.must_abort.load(Relaxed)
        })
    }

    #[test]
    fn a_client_may_wait_for_its_response_but_not_keep_it_waiting() {
        assert_eq!(lifetime(|_| ()), Some(HEAD));
        assert_eq!(lifetime(|state| state.open_request()), None);
        let blocked = |state: &Arc<ConnectionState>| {
            state.is_write_blocked.store(true, Relaxed);
            state.open_request()
        };
        assert_eq!(lifetime(blocked), Some(61));
        let served = |state: &Arc<ConnectionState>| drop(state.open_request());
        assert_eq!(lifetime(served), Some(IDLE + HEAD + 1));
    }
}
