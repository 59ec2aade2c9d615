//! A response that is tallied as it passes.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{Response, header};
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use salver_http::{Body, BodyError};

use super::scanner::{Findings, Scanner};
use super::tally::Tally;

/// A longer line is no chunk of usage alone, and passes before its end has come.
const LONGEST_HIDDEN: usize = 4 << 10;

/// With `hides_usage`, the caller does not get the chunk that only the gateway has asked for.
pub(crate) fn metered(
    mut response: Response<Body>,
    mut tally: Tally,
    hides_usage: bool,
) -> Response<Body> {
    tally.set_status(response.status());
    if !response.status().is_success() {
        return response;
    }
    let content_type = response.headers().get(header::CONTENT_TYPE);
    let is_stream = content_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
    let filter = (is_stream && hides_usage).then(UsageFilter::default);
    if filter.is_some() {
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    response.map(|body| {
        Body::new(Metered {
            body,
            is_stream,
            scanner: Scanner::default(),
            tally,
            filter,
        })
    })
}

struct Metered {
    body: Body,
    is_stream: bool,
    scanner: Scanner,
    tally: Tally,
    filter: Option<UsageFilter>,
}

impl Metered {
    /// Returns what the caller gets of it.
    fn read(&mut self, data: Bytes) -> Bytes {
        if !self.is_stream {
            self.scanner.feed(&data);
            return data;
        }
        let mut passed = Vec::new();
        // Engines write each event's JSON on one line.
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            self.scanner.feed(piece);
            let line = piece.ends_with(b"\n").then(|| self.scanner.finish());
            line.iter().for_each(|event| self.tally.add_event(event));
            if let Some(filter) = &mut self.filter {
                filter.push(piece, line.as_ref(), &mut passed);
            }
        }
        match self.filter {
            Some(_) => passed.into(),
            None => data,
        }
    }
}

impl HttpBody for Metered {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        while let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()? {
            let frame = frame.map_data(|data| self.read(data));
            if frame.data_ref().is_none_or(|data| !data.is_empty()) {
                return Poll::Ready(Some(Ok(frame)));
            }
        }
        self.body = Body::empty();
        let held = self.filter.take().map(|filter| filter.held);
        let rest = held.filter(|held| !held.is_empty());
        Poll::Ready(rest.map(|rest| Ok(Frame::data(rest.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.filter.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        match self.filter {
            Some(_) => SizeHint::default(),
            None => self.body.size_hint(),
        }
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        let rest = self.scanner.finish();
        if self.is_stream {
            self.tally.add_event(&rest);
        } else {
            self.tally.add_whole(&rest);
        }
    }
}

/// Drops the event that has usage and no choices. A client that did not ask for it would look for
/// its first choice.
#[derive(Default)]
struct UsageFilter {
    /// The line so far.
    held: Vec<u8>,
    is_partly_passed: bool,
    has_dropped_line: bool,
}

impl UsageFilter {
    /// `line` is there if this piece ends one.
    fn push(&mut self, piece: &[u8], line: Option<&Findings>, passed: &mut Vec<u8>) {
        let Some(line) = line else {
            self.held.extend_from_slice(piece);
            if self.is_partly_passed || self.held.len() > LONGEST_HIDDEN {
                self.is_partly_passed = true;
                passed.extend(mem::take(&mut self.held));
            }
            return;
        };
        let (held, is_whole) = (
            mem::take(&mut self.held),
            !mem::take(&mut self.is_partly_passed),
        );
        let is_usage = is_whole && line.usage.is_some() && !line.has_choice;
        let is_blank = is_whole && held.iter().chain(piece).all(u8::is_ascii_whitespace);
        let ends_usage = mem::replace(&mut self.has_dropped_line, is_usage) && is_blank;
        if !is_usage && !ends_usage {
            passed.extend(held);
            passed.extend_from_slice(piece);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;

    #[test]
    fn only_the_usage_event_goes_wherever_the_stream_is_cut() {
        let long = "x".repeat(2 * LONGEST_HIDDEN);
        for end in ["\n\n", "\r\n\r\n"] {
            let usage = r#""usage":{"prompt_tokens":3,"completion_tokens":2}"#;
            let before =
                format!(r#": ping {{"{end}data: {{"choices":[{{"text":"{long}"}}],{usage}}}{end}"#);
            let sent = format!(r#"{before}data: {{"choices":[],{usage}}}{end}data: [DONE]"#);
            for size in (1..90).chain([sent.len()]) {
                let pieces = sent.as_bytes().chunks(size).map(Bytes::copy_from_slice);
                let response = Response::builder()
                    .header(header::CONTENT_TYPE, "text/event-stream")
                    .body(Body::concat(pieces));
                let tally = Tally::new(Default::default(), None);
                let body = metered(response.unwrap(), tally, true).into_body();
                let passed = block_on(body.read(usize::MAX)).unwrap();
                assert_eq!(passed, format!("{before}data: [DONE]"));
            }
        }
    }
}
