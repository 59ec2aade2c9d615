//! Changes to a request's body that leave all the rest of it as it was written.

use std::ops::Range;

use bytes::Bytes;
use salver_http::Body;

pub(crate) struct Splice {
    pub(super) span: Range<usize>,
    pub(super) text: String,
}

/// The spans must not overlap. Nothing is copied.
pub(crate) fn spliced(body: Bytes, splices: impl IntoIterator<Item = Splice>) -> Body {
    let mut splices = Vec::from_iter(splices);
    if splices.is_empty() {
        return Body::whole(body);
    }
    splices.sort_by_key(|splice| splice.span.start);
    let (mut pieces, mut done) = (Vec::new(), 0);
    for Splice { span, text } in splices {
        pieces.extend([body.slice(done..span.start), text.into()]);
        done = span.end;
    }
    pieces.push(body.slice(done..));
    Body::concat(pieces)
}
