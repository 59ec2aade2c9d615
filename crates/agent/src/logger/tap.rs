//! A body that is copied into a record as it streams past.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use salver_http::{Body, BodyError};

use super::queue::Draft;

pub(super) fn copying(body: Body, draft: Option<Draft>) -> Body {
    match draft {
        None => body,
        // Nothing would ever poll it.
        Some(draft) if body.is_end_stream() => {
            draft.submit();
            body
        }
        draft => Body::new(Tap { body, draft }),
    }
}

struct Tap {
    body: Body,
    draft: Option<Draft>,
}

impl HttpBody for Tap {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        let (draft, is_over) = match (self.draft.take(), &frame) {
            (None, _) | (_, Some(Err(_))) => (None, false),
            (Some(draft), None) => (Some(draft), true),
            (Some(draft), Some(Ok(frame))) => match frame.data_ref() {
                // hyper does not poll again once it has the length that was announced.
                Some(data) => (
                    draft.add(data),
                    self.body.is_end_stream() || self.body.size_hint().exact() == Some(0),
                ),
                None => (Some(draft), true),
            },
        };
        match draft {
            Some(draft) if is_over => draft.submit(),
            draft => self.draft = draft,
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
