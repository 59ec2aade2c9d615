//! A body as a stream of messages, each a line of JSON.

use bytes::{Bytes, BytesMut};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use salver_http::Body;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

const LONGEST_LINE: usize = 1 << 20;

/// The body ends when this is dropped.
pub(super) struct Writer(mpsc::UnboundedSender<Vec<u8>>);

impl Writer {
    pub fn new() -> (Self, Body) {
        let (sender, mut receiver) = mpsc::unbounded_channel::<Vec<u8>>();
        let frames = futures::stream::poll_fn(move |cx| {
            let mut lines = Vec::new();
            let polled = receiver.poll_recv_many(cx, &mut lines, 16);
            polled.map(|count| (count > 0).then(|| Ok(Frame::data(Bytes::from(lines.concat())))))
        });
        (Self(sender), Body::new(StreamBody::new(frames)))
    }

    /// If the other end has gone, reading shows that.
    pub fn send(&self, message: &impl Serialize) {
        let mut line = serde_json::to_vec(message).unwrap_or_default();
        line.push(b'\n');
        let _ = self.0.send(line);
    }
}

pub(super) struct Reader {
    body: Body,
    unread: BytesMut,
}

impl Reader {
    pub fn new(body: Body) -> Self {
        Self {
            body,
            unread: BytesMut::new(),
        }
    }

    /// `None` once it has ended or broken. It passes over the messages of a later release, and it can
    /// be cancelled.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        while self.unread.len() < LONGEST_LINE {
            let Some(end) = memchr::memchr(b'\n', &self.unread) else {
                let frame = self.body.frame().await?.ok()?;
                self.unread.extend_from_slice(frame.data_ref()?);
                continue;
            };
            if let Ok(message) = serde_json::from_slice(&self.unread.split_to(end + 1)) {
                return Some(message);
            }
        }
        None
    }
}
