//! Gives a model its name in an engine's response, a line at a time, so that events still pass as
//! they arrive.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use hyper::body::{Body, Frame};
use serde_json::json;

use super::LARGEST_BODY;

pub(crate) struct Renamed<B> {
    /// `None` once it has ended.
    response: Option<B>,
    /// What has come since the last line break.
    unfinished: BytesMut,
    old: [String; 2],
    new: String,
}

impl<B> Renamed<B> {
    pub fn new(response: B, old: &str, new: &str) -> Self {
        // Inside generated text the quotes are escaped, so these match nothing there.
        let old = [":", ": "].map(|colon| format!("\"model\"{colon}{}", json!(old)));
        Self {
            response: Some(response),
            unfinished: BytesMut::new(),
            old,
            new: format!("\"model\":{}", json!(new)),
        }
    }

    fn take(&mut self, length: usize) -> Frame<Bytes> {
        let lines = self.unfinished.split_to(length).freeze();
        Frame::data(match str::from_utf8(&lines) {
            Ok(text) => self
                .old
                .iter()
                .fold(text.to_owned(), |text, old| text.replace(old, &self.new))
                .into(),
            Err(_) => lines,
        })
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for Renamed<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        while let Some(response) = &mut self.response {
            let Some(frame) = ready!(Pin::new(response).poll_frame(cx)).transpose()? else {
                break;
            };
            let data = frame.into_data().unwrap_or_default();
            self.unfinished.extend_from_slice(&data);
            let after_break = data.iter().rev().position(|byte| *byte == b'\n');
            if let Some(kept) = after_break.or((self.unfinished.len() > LARGEST_BODY).then_some(0))
            {
                let length = self.unfinished.len() - kept;
                return Poll::Ready(Some(Ok(self.take(length))));
            }
        }
        self.response = None;
        let length = self.unfinished.len();
        Poll::Ready((length > 0).then(|| Ok(self.take(length))))
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::{FutureExt, StreamExt, stream};
    use http_body_util::{BodyExt, StreamBody};

    use super::*;

    const RESPONSE: &str = "data: {\"text\":\"é \
                          \\\"model\\\":\\\"old\\\"\",\"model\":\"old\"}\n\n{\"model\": \"old\"}";

    fn frames(
        size: usize,
    ) -> impl futures::Stream<Item = Result<Frame<Bytes>, Infallible>> + Unpin {
        stream::iter(
            RESPONSE
                .as_bytes()
                .chunks(size)
                .map(|chunk| Ok(Frame::data(Bytes::from_static(chunk)))),
        )
    }

    #[test]
    fn the_name_changes_wherever_the_response_is_cut() {
        for size in 1..RESPONSE.len() {
            let renamed = Renamed::new(StreamBody::new(frames(size)), "old", "a\"b")
                .collect()
                .now_or_never();
            let wanted = "data: {\"text\":\"é \
                          \\\"model\\\":\\\"old\\\"\",\"model\":\"a\\\"b\"}\n\n{\"model\":\"a\\\"\
                          b\"}";
            assert_eq!(renamed.unwrap().unwrap().to_bytes(), wanted);
        }
    }

    #[test]
    fn an_event_passes_before_the_response_ends() {
        let mut renamed = Renamed::new(
            StreamBody::new(frames(RESPONSE.len()).chain(stream::pending())),
            "old",
            "new",
        );
        let event = renamed
            .frame()
            .now_or_never()
            .unwrap()
            .unwrap()
            .unwrap()
            .into_data()
            .unwrap();
        assert!(event.ends_with(b"\"model\":\"new\"}\n\n"));
    }
}
