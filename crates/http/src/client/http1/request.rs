//! Writes a request. Its framing is always our own, whatever its headers said.

use std::io::{IoSlice, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Method, Request};
use hyper::body::Body as _;
use tokio::io::AsyncWrite;

use crate::body::{Body, BodyError};
use crate::client::connector::Stream;
use crate::headers::drop_hop_headers;
use crate::vectored;

pub(super) struct Outgoing {
    /// What is to be written next: a head or a chunk's size, data, and the end of a chunk.
    queue: [Bytes; 3],
    /// `None` once it has all been queued.
    body: Option<Body>,
    /// `None` if it goes in chunks.
    left: Option<u64>,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Sending,
    Sent,
    /// The server takes no more. It may still have responded.
    Closed,
}

impl Outgoing {
    /// Also returns the request's headers, whose room the response can use.
    pub fn new(request: Request<Body>, is_websocket: bool) -> (Self, HeaderMap) {
        let (mut parts, body) = request.into_parts();
        drop_hop_headers(&mut parts.headers);
        let mut head = Vec::with_capacity(512);
        let mut add = |pieces: &[&[u8]]| {
            pieces
                .iter()
                .for_each(|piece| head.extend_from_slice(piece))
        };
        let query = parts.uri.query().map_or(["", ""], |query| ["?", query]);
        add(&[
            parts.method.as_str(),
            " ",
            parts.uri.path(),
            query[0],
            query[1],
            " HTTP/1.1\r\n",
        ]
        .map(str::as_bytes));
        for (name, value) in parts
            .headers
            .iter()
            .filter(|(name, _)| *name != CONTENT_LENGTH)
        {
            add(&[name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"]);
        }
        if is_websocket {
            add(&[b"connection: upgrade\r\nupgrade: websocket\r\n"]);
        }
        let left = if body.is_end_stream() {
            Some(0)
        } else {
            body.size_hint().exact()
        };
        match left {
            Some(0) if matches!(parts.method, Method::GET | Method::HEAD) => add(&[b"\r\n"]),
            Some(length) => drop(write!(head, "content-length: {length}\r\n\r\n")),
            None => add(&[b"transfer-encoding: chunked\r\n\r\n"]),
        }
        let queue = [head.into(), Bytes::new(), Bytes::new()];
        (
            Self {
                queue,
                body: Some(body),
                left,
                state: State::Sending,
            },
            parts.headers,
        )
    }

    pub fn is_sent(&self) -> bool {
        self.state == State::Sent
    }

    /// Sends what can be sent now. The only errors are those of the request's own body.
    pub fn advance(&mut self, stream: &mut Stream, cx: &mut Context<'_>) -> Result<(), BodyError> {
        if self.state == State::Sending
            && let Poll::Ready(state) = self.poll_send(stream, cx)?
        {
            (self.state, self.queue, self.body) = (state, Default::default(), None);
        }
        Ok(())
    }

    fn poll_send(
        &mut self,
        stream: &mut Stream,
        cx: &mut Context<'_>,
    ) -> Poll<Result<State, BodyError>> {
        loop {
            // Data with a length goes in one write with the head.
            let has_room = self
                .queue
                .iter()
                .skip(usize::from(self.left.is_some()))
                .all(Bytes::is_empty);
            let has_more = has_room && self.poll_body(cx)?.is_ready();
            if self.queue.iter().all(Bytes::is_empty) {
                match ready!(Pin::new(&mut *stream).poll_flush(cx)) {
                    Err(_) => return Poll::Ready(Ok(State::Closed)),
                    Ok(()) if self.body.is_none() => return Poll::Ready(Ok(State::Sent)),
                    Ok(()) if has_more => continue,
                    Ok(()) => return Poll::Pending,
                }
            }
            let slices = self.queue.each_ref().map(|bytes| IoSlice::new(bytes));
            let written = match stream {
                Stream::Left(plain) => vectored::poll_write(plain, cx, &slices),
                Stream::Right(secure) => Pin::new(secure).poll_write_vectored(cx, &slices),
            };
            let Ok(mut written @ 1..) = ready!(written) else {
                return Poll::Ready(Ok(State::Closed));
            };
            for bytes in &mut self.queue {
                if written >= bytes.len() {
                    // Dropped, so that the client's connection can read into the same buffer again.
                    written -= std::mem::take(bytes).len();
                } else {
                    bytes.advance(std::mem::take(&mut written));
                }
            }
        }
    }

    /// Queues the next frame. Trailers are dropped.
    fn poll_body(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BodyError>> {
        let Some(body) = &mut self.body else {
            return Poll::Ready(Ok(()));
        };
        let frame = if self.left == Some(0) {
            None
        } else {
            ready!(Pin::new(body).poll_frame(cx)).transpose()?
        };
        match (
            frame.map(|frame| frame.into_data().unwrap_or_default()),
            &mut self.left,
        ) {
            (Some(data), _) if data.is_empty() => {}
            (Some(data), Some(left)) if data.len() as u64 <= *left => {
                *left -= data.len() as u64;
                self.queue[1] = data;
            }
            (Some(data), None) => {
                self.queue = [format!("{:x}\r\n", data.len()).into(), data, "\r\n".into()]
            }
            (None, Some(0)) => self.body = None,
            (None, None) => (self.queue[2], self.body) = ("0\r\n\r\n".into(), None),
            (_, Some(_)) => {
                return Poll::Ready(Err(BodyError::Broken(
                    "it is not as long as it said".to_owned(),
                )));
            }
        }
        Poll::Ready(Ok(()))
    }
}
