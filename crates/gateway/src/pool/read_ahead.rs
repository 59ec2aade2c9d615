//! Reads a request's body while it waits, within the pool's budget of memory.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Frame;
use salver_http::{Body, BodyError, Budget, Buffer};

use super::error::PoolError;

pub(super) struct ReadAhead {
    /// A copy, since a frame of one byte can keep a whole read buffer alive.
    buffer: Buffer,
    trailers: Option<Frame<Bytes>>,
    rest: Body,
}

impl ReadAhead {
    pub fn new(body: Body, budget: &Arc<Budget>) -> Result<Self, PoolError> {
        Ok(Self {
            buffer: Buffer::for_body(&body, budget, usize::MAX).map_err(classify)?,
            trailers: None,
            rest: body,
        })
    }

    /// Reads to the end. It can be cancelled, and loses nothing then.
    pub async fn fill(&mut self) -> Result<(), PoolError> {
        while let Some(frame) = self.rest.frame().await {
            match frame.map_err(classify)?.into_data() {
                Ok(data) => self.buffer.push(&data).map_err(classify)?,
                Err(trailers) => self.trailers = Some(trailers),
            }
        }
        self.rest = Body::empty();
        Ok(())
    }

    pub fn into_body(self) -> Body {
        let data = Frame::data(self.buffer.freeze());
        self.rest.after([data].into_iter().chain(self.trailers))
    }
}

fn classify(error: BodyError) -> PoolError {
    match error {
        BodyError::NoRoom => PoolError::QueueTooLarge,
        error => PoolError::RequestBody(error),
    }
}
