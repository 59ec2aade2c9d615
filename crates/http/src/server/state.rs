//! What one connection is doing, and what it has been told to do.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;

use parking_lot::Mutex;

use super::stream::SharedStream;
use crate::body::Body;

#[derive(Default)]
pub(super) struct ConnectionState {
    /// Requests whose response has not been sent in full.
    pub open_requests: AtomicU32,
    /// Counts whatever shows that the client is alive.
    pub progress: AtomicU32,
    /// Bytes have come that are not yet a request.
    pub has_partial_head: AtomicBool,
    pub is_write_blocked: AtomicBool,
    /// Nothing waits on a read, so the client's leaving would go unseen.
    pub is_read_paused: AtomicBool,
    pub is_closing: AtomicBool,
    pub is_tls: AtomicBool,
    pub is_http2: AtomicBool,
    pub is_tunnel: AtomicBool,
    /// What the connection becomes once HTTP has ended on it.
    pub tunnel: Mutex<Option<Body>>,
    /// Responses over HTTP/2 that are under way.
    pub streams: Mutex<Vec<Weak<SharedStream>>>,
    /// The socket is to be asked directly how it is, since no event will say.
    pub must_probe: AtomicBool,
    pub must_finish: AtomicBool,
    pub must_abort: AtomicBool,
    pub waker: OnceLock<Waker>,
}

impl ConnectionState {
    pub fn open_request(self: &Arc<Self>) -> OpenRequest {
        self.open_requests.fetch_add(1, Relaxed);
        self.has_partial_head.store(false, Relaxed);
        self.note_progress();
        OpenRequest(Arc::clone(self))
    }

    pub fn note_progress(&self) {
        let next = self.progress.load(Relaxed).wrapping_add(1);
        self.progress.store(next, Relaxed);
    }

    pub fn probe(&self) {
        self.raise(&self.must_probe);
    }

    /// Closes it once the requests under way have ended.
    pub fn finish(&self) {
        self.raise(&self.must_finish);
    }

    pub fn abort(&self) {
        self.raise(&self.must_abort);
    }

    fn raise(&self, flag: &AtomicBool) {
        flag.store(true, Relaxed);
        if let Some(waker) = self.waker.get() {
            waker.wake_by_ref();
        }
    }
}

/// One request, until its response has been sent.
pub(super) struct OpenRequest(pub Arc<ConnectionState>);

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.open_requests.fetch_sub(1, Relaxed);
        self.0.note_progress();
    }
}
