//! The connections to one server that are between requests.

use std::sync::{Arc, Weak};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Connection;

/// Shorter than any common server's, so that a request is never sent on a connection that the
/// server is closing.
const LIFETIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(in crate::wire) struct Idle(Mutex<State>);

#[derive(Default)]
struct State {
    /// The newest last.
    connections: Vec<(Connection, Instant)>,
    is_swept: bool,
}

impl Idle {
    /// One on which the server has neither hung up nor said more than it was asked. Finding out
    /// takes no system call.
    pub fn take(&self) -> Option<Connection> {
        loop {
            let (mut connection, since) = self.0.lock().connections.pop()?;
            let mut cx = Context::from_waker(Waker::noop());
            if since.elapsed() < LIFETIME
                && connection.unread.is_empty()
                && connection.poll_fill(&mut cx).is_pending()
            {
                return Some(connection);
            }
        }
    }

    pub(super) fn put(self: &Arc<Self>, connection: Connection) {
        let mut state = self.0.lock();
        state.connections.push((connection, Instant::now()));
        if !std::mem::replace(&mut state.is_swept, true) {
            drop(state);
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

async fn sweep(idle: Weak<Idle>) {
    loop {
        tokio::time::sleep(LIFETIME).await;
        let Some(idle) = idle.upgrade() else { return };
        let mut state = idle.0.lock();
        state
            .connections
            .retain(|(_, since)| since.elapsed() < LIFETIME);
        if state.connections.is_empty() {
            *state = State::default();
            return;
        }
    }
}
