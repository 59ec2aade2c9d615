//! Reads a request while it waits, within a budget of memory.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::body::{Body as HttpBody, Frame, SizeHint};

use super::Refusal;
use crate::wire::{Body, BodyError, Budget, Share};

/// About what a request's connection and head take.
const PER_REQUEST: usize = 16 << 10;

/// A body whose beginning is in memory.
pub(super) struct Ahead {
    /// A copy, since a frame of one byte can hold on to a whole read buffer.
    data: BytesMut,
    trailers: Option<HeaderMap>,
    rest: Body,
    share: Option<Share>,
}

impl Ahead {
    pub fn new(body: Body, budget: &Arc<Budget>) -> Result<Self, Refusal> {
        let share = budget.take(PER_REQUEST).ok_or(Refusal::LineTooHeavy)?;
        Ok(Self {
            data: BytesMut::new(),
            trailers: None,
            rest: body,
            share: Some(share),
        })
    }

    /// Reads to the end. It can be cancelled, and loses nothing then.
    pub async fn fill(&mut self) -> Result<(), Refusal> {
        while let Some(frame) = self.rest.frame().await {
            match frame.map_err(Refusal::Request)?.into_data() {
                Ok(data)
                    if self
                        .share
                        .as_mut()
                        .is_some_and(|share| share.grow(data.len())) =>
                {
                    self.data.extend_from_slice(&data)
                }
                Ok(_) => return Err(Refusal::LineTooHeavy),
                Err(frame) => self.trailers = frame.into_trailers().ok(),
            }
        }
        self.rest = Body::empty();
        Ok(())
    }
}

impl HttpBody for Ahead {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        if !self.data.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(
                std::mem::take(&mut self.data).freeze(),
            ))));
        }
        self.share = None;
        match self.trailers.take() {
            Some(trailers) => Poll::Ready(Some(Ok(Frame::trailers(trailers)))),
            None => Pin::new(&mut self.rest).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.trailers.is_none() && self.rest.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let (rest, length, mut hint) = (
            self.rest.size_hint(),
            self.data.len() as u64,
            SizeHint::new(),
        );
        hint.set_lower(rest.lower().saturating_add(length));
        rest.upper()
            .into_iter()
            .for_each(|upper| hint.set_upper(upper.saturating_add(length)));
        hint
    }
}
