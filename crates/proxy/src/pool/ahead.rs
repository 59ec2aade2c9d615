//! Reads a request ahead of sending it, within a budget of memory.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as HttpBody, Frame, SizeHint};

use super::Refusal;
use crate::wire::{Body, BodyError};

/// About what a request's connection and head take, and what a frame takes besides its data.
const PER_REQUEST: usize = 16 << 10;
const PER_FRAME: usize = size_of::<Frame<Bytes>>();

/// Bytes that requests may hold.
pub struct Budget {
    left: AtomicUsize,
    whole: Option<Arc<Budget>>,
}

impl Budget {
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self { left: AtomicUsize::new(bytes), whole: None })
    }

    /// A limit within this one, so that one service cannot use it all.
    pub(super) fn part(self: &Arc<Self>, bytes: usize) -> Arc<Self> {
        Arc::new(Self { left: AtomicUsize::new(bytes), whole: Some(Arc::clone(self)) })
    }

    /// A whole body of at most `limit` bytes. It counts against the budget until the second value is dropped.
    pub async fn read(self: &Arc<Self>, body: Body, limit: usize) -> Result<(Bytes, impl Send + use<>), Refusal> {
        let mut ahead = Ahead::new(body, self)?;
        ahead.fill(limit).await?;
        let charge = Charge { budget: Arc::clone(self), bytes: std::mem::take(&mut ahead.charge.bytes) };
        Ok((Body::new(ahead).read(limit).await.map_err(Refusal::Request)?, charge))
    }

    fn take(&self, bytes: usize) -> bool {
        if self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_err() {
            return false;
        }
        let is_taken = self.whole.as_ref().is_none_or(|whole| whole.take(bytes));
        if !is_taken {
            self.left.fetch_add(bytes, Relaxed);
        }
        is_taken
    }

    fn give(&self, bytes: usize) {
        self.left.fetch_add(bytes, Relaxed);
        self.whole.iter().for_each(|whole| whole.give(bytes));
    }
}

struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Charge {
    fn add(&mut self, bytes: usize) -> Result<(), Overflow> {
        self.budget.take(bytes).then(|| self.bytes += bytes).ok_or(Overflow::Budget)
    }

    fn clear(&mut self) {
        self.budget.give(std::mem::take(&mut self.bytes));
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.clear();
    }
}

pub(super) enum Overflow {
    Budget,
    Body(BodyError),
}

/// A body whose beginning is in memory.
pub(super) struct Ahead {
    frames: VecDeque<Frame<Bytes>>,
    /// The data in `frames`.
    length: u64,
    rest: Body,
    charge: Charge,
}

impl Ahead {
    pub fn new(body: Body, budget: &Arc<Budget>) -> Result<Self, Overflow> {
        let mut charge = Charge { budget: Arc::clone(budget), bytes: 0 };
        charge.add(PER_REQUEST)?;
        Ok(Self { frames: VecDeque::new(), length: 0, rest: body, charge })
    }

    /// Reads to the end. It can be cancelled, and loses nothing then.
    pub async fn fill(&mut self, limit: usize) -> Result<(), Overflow> {
        while self.size_hint().lower() <= limit as u64 {
            let Some(frame) = self.rest.frame().await.transpose().map_err(Overflow::Body)? else {
                self.rest = Body::empty();
                return Ok(());
            };
            let length = frame.data_ref().map_or(0, Bytes::len);
            self.charge.add(length + PER_FRAME)?;
            self.length += length as u64;
            self.frames.push_back(frame);
        }
        Err(Overflow::Body(BodyError::TooLarge(limit as u64)))
    }
}

impl HttpBody for Ahead {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Some(frame) = self.frames.pop_front() else {
            self.charge.clear();
            return Pin::new(&mut self.rest).poll_frame(cx);
        };
        self.length -= frame.data_ref().map_or(0, Bytes::len) as u64;
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        self.frames.is_empty() && self.rest.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let (rest, mut hint) = (self.rest.size_hint(), SizeHint::new());
        hint.set_lower(rest.lower().saturating_add(self.length));
        rest.upper().into_iter().for_each(|upper| hint.set_upper(upper.saturating_add(self.length)));
        hint
    }
}
