//! Corrects `cached_tokens` in a decode pod's response, as it streams past. The engine counts all
//! that it has fetched from a prefill pod as cached, although that pod has just read it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame};
use salver_http::{Body, BodyError};

/// Inside generated text the quotes are escaped, so this matches nothing there.
const KEY: &[u8] = b"\"cached_tokens\":";

pub(crate) struct CachedAtMost {
    response: Body,
    most: u64,
    /// How much of [`KEY`] has just passed.
    matched: usize,
    /// The digits after it so far, which have been kept back.
    count: Option<u64>,
}

impl CachedAtMost {
    pub fn new(response: Body, most: u64) -> Self {
        Self {
            response,
            most,
            matched: 0,
            count: None,
        }
    }

    fn correct(&mut self, data: Bytes) -> Bytes {
        let mut passed = Vec::with_capacity(data.len());
        for &byte in &data {
            if self.matched == KEY.len() && byte.is_ascii_digit() {
                let tens = self.count.unwrap_or(0).saturating_mul(10);
                self.count = Some(tens.saturating_add((byte - b'0').into()));
                continue;
            }
            if let Some(count) = self.count.take() {
                passed.extend(count.min(self.most).to_string().bytes());
            }
            self.matched = match KEY.get(self.matched) {
                Some(next) if *next == byte => self.matched + 1,
                None if byte == b' ' => self.matched,
                _ => usize::from(byte == KEY[0]),
            };
            passed.push(byte);
        }
        passed.into()
    }
}

impl HttpBody for CachedAtMost {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let frame = ready!(Pin::new(&mut self.response).poll_frame(cx)).transpose()?;
        Poll::Ready(frame.map(|frame| Ok(frame.map_data(|data| self.correct(data)))))
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;

    #[test]
    fn only_the_count_changes_wherever_the_response_is_cut() {
        let response = |count| {
            format!(
                r#"{{"text":"\"cached_tokens\":900","a":{{"cached_tokens": {count}}},"b":{{"cached_tokens":7,"c":900}},"cached_tokens":null}}"#
            )
        };
        let sent = response(4096);
        for size in 1..sent.len() {
            let pieces = sent.as_bytes().chunks(size).map(Bytes::copy_from_slice);
            let body = Body::new(CachedAtMost::new(Body::concat(pieces), 16));
            assert_eq!(block_on(body.read(usize::MAX)).unwrap(), response(16));
        }
    }
}
