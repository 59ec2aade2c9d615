//! Reads a request's body while it waits, within the pool's budget of memory.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Frame;
use salver_http::{Body, BodyError, Budget, Buffer, read_within};

use super::Pool;
use super::error::PoolError;

impl Pool {
    /// Reads `body` until `waiting` ends, since a client's leaving shows only at the end of what it
    /// has sent.
    pub async fn read_during<T>(
        &self,
        waiting: impl Future<Output = Result<T, PoolError>>,
        body: &mut Body,
    ) -> Result<T, PoolError> {
        if body.is_in_memory() {
            // It has been read for routing, under the budget that every service needs for that.
            // With no room here it stays there, since the queue itself bounds its prompts.
            if let Some(copy) = body.try_clone()
                && let Ok(moved) = read_within(&self.budget, copy, usize::MAX).await
            {
                *body = Body::whole(moved);
            }
            return waiting.await;
        }
        let mut ahead = ReadAhead::new(std::mem::take(body), &self.budget)?;
        let outcome = tokio::select! {
            biased;
            outcome = waiting => outcome,
            Err(error) = ahead.fill() => Err(error),
        };
        *body = ahead.into_body();
        outcome
    }
}

struct ReadAhead {
    /// A copy, since a frame of one byte can keep a whole read buffer alive.
    buffer: Buffer,
    trailers: Option<Frame<Bytes>>,
    rest: Body,
}

impl ReadAhead {
    fn new(body: Body, budget: &Arc<Budget>) -> Result<Self, PoolError> {
        Ok(Self {
            buffer: Buffer::for_body(&body, budget, usize::MAX).map_err(classify)?,
            trailers: None,
            rest: body,
        })
    }

    /// Reads to the end. It can be cancelled, and loses nothing then.
    async fn fill(&mut self) -> Result<(), PoolError> {
        while let Some(frame) = self.rest.frame().await {
            match frame.map_err(classify)?.into_data() {
                Ok(data) => self.buffer.push(&data).map_err(classify)?,
                Err(trailers) => self.trailers = Some(trailers),
            }
        }
        self.rest = Body::empty();
        Ok(())
    }

    fn into_body(self) -> Body {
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
