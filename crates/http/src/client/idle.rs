//! The connections to one server that are between requests.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(super) trait Reusable: Send + 'static {
    /// How long it is kept with no request.
    const LIFETIME: Duration;

    fn is_usable(&mut self) -> bool;
}

pub(super) struct Idle<C>(Mutex<State<C>>);

struct State<C> {
    /// The newest last.
    connections: Vec<(C, Instant)>,
    is_swept: bool,
}

impl<C: Reusable> Idle<C> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            connections: Vec::new(),
            is_swept: false,
        })))
    }

    pub fn take(&self) -> Option<C> {
        loop {
            let (mut connection, since) = self.0.lock().connections.pop()?;
            if since.elapsed() < C::LIFETIME && connection.is_usable() {
                return Some(connection);
            }
        }
    }

    pub fn put(self: &Arc<Self>, connection: C) {
        let mut state = self.0.lock();
        state.connections.push((connection, Instant::now()));
        if !std::mem::replace(&mut state.is_swept, true) {
            drop(state);
            tokio::spawn(Self::sweep(Arc::downgrade(self)));
        }
    }

    async fn sweep(idle: Weak<Self>) {
        loop {
            tokio::time::sleep(C::LIFETIME).await;
            let Some(idle) = idle.upgrade() else { return };
            let mut state = idle.0.lock();
            let connections = &mut state.connections;
            connections.retain(|(_, since)| since.elapsed() < C::LIFETIME);
            if connections.is_empty() {
                connections.shrink_to_fit();
                state.is_swept = false;
                return;
            }
        }
    }
}
