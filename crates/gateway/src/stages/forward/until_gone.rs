//! Ends the requests of a pod that no longer exists. Its address may have vanished with it, and
//! then no reset ever comes.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use salver_http::{Body, BodyError, SendError};
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::sync::WaitForCancellationFutureOwned;

use crate::pool::{Member, Outcome, PoolError};

/// How long a pod that is gone may be silent. One that was deleted by force may still be sending.
const GRACE: Duration = Duration::from_secs(2);
const CAUSE: &str = "its pod is gone";

/// Why a pod has given no response.
pub(super) enum Unserved {
    NotSent {
        request: Box<Request<Body>>,
        cause: String,
    },
    /// The pod is at fault, and may have acted on the request.
    Lost(Outcome, PoolError),
    /// Another pod would do no better.
    Final(PoolError),
}

pub(super) type Sending<'a> = BoxFuture<'a, Result<Response<Body>, SendError>>;

/// Waits for the head of a response, for at most `limit`.
pub(super) async fn head(
    mut sending: Sending<'_>,
    member: &Member,
    limit: Duration,
) -> Result<Response<Body>, Unserved> {
    let lost = |cause| Unserved::Lost(Outcome::Broke, PoolError::NoResponse(cause));
    // Most responses come at once, and never have to watch the pod.
    let sent = match timeout(limit.min(GRACE), &mut sending).await {
        Ok(sent) => sent,
        Err(_) => {
            let gone = async {
                member.gone.cancelled().await;
                sleep(GRACE).await;
            };
            let slow = async {
                tokio::select! {
                    sent = sending => Ok(sent),
                    () = sleep(limit.saturating_sub(GRACE)) => Err(Unserved::Final(PoolError::TimedOut(limit))),
                    () = gone => Err(lost(CAUSE.to_owned())),
                }
            };
            Box::pin(slow).await?
        }
    };
    match sent {
        Ok(response) => Ok(response.map(|it| body(it, member))),
        Err(SendError::NotSent { request, cause }) => Err(Unserved::NotSent { request, cause }),
        Err(SendError::Broken(cause)) => Err(lost(cause)),
        Err(SendError::RequestBody(error)) => Err(Unserved::Final(PoolError::RequestBody(error))),
    }
}

fn body(body: Body, member: &Member) -> Body {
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
