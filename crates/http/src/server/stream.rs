//! A response over HTTP/2, which the watchdog can end by itself.
//!
//! A client that stops reading one stream blocks no write, and hyper then no longer polls that
//! body. So the watchdog takes the body away, which frees whatever stands behind it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use parking_lot::Mutex;

use crate::body::{Body, BodyError};

/// A larger frame would hide a slow client's progress.
const LARGEST_FRAME: usize = 64 << 10;

pub(super) struct SharedStream(Mutex<State>);

struct State {
    /// `None` once the watchdog has taken it.
    body: Option<Body>,
    /// The rest of a large frame.
    unsent: Bytes,
    /// The seconds since a frame was handed over, if the client has yet to make room for the next.
    blocked_for: Option<u32>,
}

impl SharedStream {
    pub fn new(body: Body) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            body: Some(body),
            unsent: Bytes::new(),
            blocked_for: None,
        })))
    }

    pub fn body(self: Arc<Self>) -> Body {
        Body::new(StreamBody(self))
    }

    /// Called once a second. Returns whether the stream has been ended for not being read.
    pub fn tick(&self, patience: u32) -> bool {
        let mut state = self.0.lock();
        state.blocked_for = state.blocked_for.map(|seconds| seconds + 1);
        let is_overdue = state.blocked_for > Some(patience);
        if is_overdue {
            state.body = None;
            state.unsent.clear();
        }
        is_overdue
    }
}

struct StreamBody(Arc<SharedStream>);

impl HttpBody for StreamBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let state = &mut *self.0.0.lock();
        let Some(body) = &mut state.body else {
            let cause = "the client stopped reading it".to_owned();
            return Poll::Ready(Some(Err(BodyError::Broken(cause))));
        };
        state.blocked_for = Some(0);
        if state.unsent.is_empty() {
            match Pin::new(body).poll_frame(cx) {
                Poll::Ready(Some(Ok(frame))) if frame.is_data() => {
                    state.unsent = frame.into_data().unwrap_or_default();
                }
                other => {
                    state.blocked_for.take_if(|_| other.is_pending());
                    return other;
                }
            }
        }
        let data = state.unsent.split_to(state.unsent.len().min(LARGEST_FRAME));
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        let state = self.0.0.lock();
        state.unsent.is_empty() && state.body.as_ref().is_some_and(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let state = self.0.0.lock();
        let rest = state.body.as_ref().map(Body::size_hint).unwrap_or_default();
        SizeHint::with_exact(state.unsent.len() as u64) + rest
    }
}
