//! gRPC calls, each on a connection that no other call is using.
//!
//! Calls that shared a connection would share its flow-control window and the server's limits on
//! streams and resets, so that one caller could stall or end the others' calls.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::{Body as HttpBody, Frame, Incoming, SizeHint};
use hyper::client::conn::{TrySendError, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::connector::Stream;
use super::error::SendError;
use super::idle::{Idle, Reusable};
use crate::body::{Body, BodyError};
use crate::cause::root_cause;

/// The most that a server can send ahead of a caller who reads slowly.
const WINDOW: u32 = 512 << 10;

pub(super) struct Connection(http2::SendRequest<Body>);

impl Reusable for Connection {
    /// A server says when it is about to close one, so this need not be short.
    const LIFETIME: Duration = Duration::from_secs(10);

    fn is_usable(&mut self) -> bool {
        self.0.is_ready()
    }
}

impl Connection {
    pub async fn open(stream: Stream) -> io::Result<Self> {
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// The connection goes to `idle` once the response has ended.
    pub async fn send(
        mut self,
        request: Request<Body>,
        idle: &Arc<Idle<Self>>,
    ) -> Result<Response<Body>, SendError> {
        let response = self.0.try_send_request(request).await.map_err(classify)?;
        Ok(response.map(|body| {
            Body::new(ResponseBody {
                has_ended: body.is_end_stream(),
                body,
                connection: Some(self),
                idle: Arc::clone(idle),
            })
        }))
    }
}

fn classify(mut error: TrySendError<Request<Body>>) -> SendError {
    let request = error.take_message();
    let error = error.into_error();
    match (
        request,
        error.source().and_then(|it| it.downcast_ref::<BodyError>()),
    ) {
        (Some(request), _) => SendError::not_sent(request, root_cause(&error)),
        (None, Some(own)) => SendError::RequestBody(own.clone()),
        (None, None) => SendError::Broken(root_cause(&error)),
    }
}

struct ResponseBody {
    body: Incoming,
    has_ended: bool,
    connection: Option<Connection>,
    idle: Arc<Idle<Connection>>,
}

impl HttpBody for ResponseBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        let frame = frame.transpose().map_err(BodyError::broken)?;
        self.has_ended = frame.as_ref().is_none_or(Frame::is_trailers);
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|_| self.has_ended) {
            self.idle.put(connection);
        }
    }
}
