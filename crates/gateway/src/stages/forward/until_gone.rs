//! Ends the requests of a pod that no longer exists. Its address may have vanished with it, and
//! then no reset ever comes.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use salver_http::{Body, BodyError};
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::sync::WaitForCancellationFutureOwned;

use crate::pool::{Member, PoolError};

/// How long a pod that is gone may be silent. One that was deleted by force may still be sending.
const GRACE: Duration = Duration::from_secs(2);
const CAUSE: &str = "its pod is gone";

/// Waits for the head of a response, for at most `limit`.
pub(super) async fn head<F: Future + Unpin>(
    mut sending: F,
    member: &Member,
    limit: Duration,
) -> Result<F::Output, PoolError> {
    // Most responses come at once, and never have to watch the pod.
    if let Ok(sent) = timeout(limit.min(GRACE), &mut sending).await {
        return Ok(sent);
    }
    let gone = async {
        member.gone.cancelled().await;
        sleep(GRACE).await;
    };
    let slow = async {
        tokio::select! {
            sent = sending => Ok(sent),
            () = sleep(limit.saturating_sub(GRACE)) => Err(PoolError::TimedOut(limit)),
            () = gone => Err(PoolError::NoResponse(CAUSE.to_owned())),
        }
    };
    Box::pin(slow).await
}

pub(super) fn body(body: Body, member: &Member) -> Body {
    if body.is_in_memory() {
        return body;
    }
    Body::new(UntilGone {
        body,
        gone: Box::pin(member.gone.clone().cancelled_owned()),
        silence: None,
    })
}

struct UntilGone {
    body: Body,
    gone: Pin<Box<WaitForCancellationFutureOwned>>,
    silence: Option<Pin<Box<Sleep>>>,
}

impl HttpBody for UntilGone {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) {
            self.silence = None;
            return Poll::Ready(frame);
        }
        ready!(self.gone.as_mut().poll(cx));
        let silence = self.silence.get_or_insert_with(|| Box::pin(sleep(GRACE)));
        ready!(silence.as_mut().poll(cx));
        Poll::Ready(Some(Err(BodyError::Broken(CAUSE.to_owned()))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
