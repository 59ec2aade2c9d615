//! Watches a body as it streams past, and never holds it up.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use hyper::body::{Body as HttpBody, Frame, SizeHint};

use crate::body::{Body, BodyError};

/// It is dropped with neither [`Tap::end`] nor [`Tap::fail`] if the body's reader leaves.
pub trait Tap: Sized + Unpin + Send + Sync + 'static {
    /// With `None`, it sees no more.
    fn add(self, data: &[u8]) -> Option<Self>;
    fn end(self, trailers: Option<&HeaderMap>);
    fn fail(self) {}
}

impl Body {
    pub fn tapped(self, tap: Option<impl Tap>) -> Self {
        match tap {
            None => self,
            // Nothing would ever poll it.
            Some(tap) if self.is_end_stream() => {
                tap.end(None);
                self
            }
            tap => Self::new(Tapped { body: self, tap }),
        }
    }
}

struct Tapped<T> {
    body: Body,
    tap: Option<T>,
}

impl<T: Tap> HttpBody for Tapped<T> {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        match (self.tap.take(), &frame) {
            (None, _) => {}
            (Some(tap), None) => tap.end(None),
            (Some(tap), Some(Err(_))) => tap.fail(),
            (Some(tap), Some(Ok(frame))) => match frame.data_ref().map(|data| &data[..]) {
                None => tap.end(frame.trailers_ref()),
                // hyper does not poll again once it has the length that was announced.
                Some(data) if self.is_end_stream() || self.size_hint().exact() == Some(0) => {
                    tap.add(data).into_iter().for_each(|tap| tap.end(None));
                }
                Some(data) => self.tap = tap.add(data),
            },
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
