//! The one type of body, whether it is streamed through or made here.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as HttpBody, Frame, Incoming, SizeHint};
use tokio::time::{Sleep, sleep};

use crate::cause::root_cause;

/// How long a client may pause in the middle of a request.
const STALL: Duration = Duration::from_secs(30);

type Polled = Poll<Option<Result<Frame<Bytes>, BodyError>>>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum BodyError {
    #[error("it is over the limit of {} MiB", .0.div_ceil(1 << 20))]
    TooLarge(u64),
    #[error("nothing of it came for {} seconds", STALL.as_secs())]
    Stalled,
    #[error("the memory for bodies is all in use")]
    NoRoom,
    #[error("it broke off: {0}")]
    Broken(String),
}

impl BodyError {
    /// The status for a request whose body this was.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::NoRoom => StatusCode::SERVICE_UNAVAILABLE,
            Self::Broken(_) => StatusCode::BAD_REQUEST,
        }
    }

    pub(crate) fn broken(error: impl std::error::Error) -> Self {
        Self::Broken(root_cause(&error))
    }
}

#[derive(Default)]
pub struct Body {
    source: Source,
    guard: Option<Box<dyn Send + Sync>>,
}

#[derive(Default)]
enum Source {
    #[default]
    Empty,
    Whole(Bytes),
    /// Frames that are in memory, and then another body.
    Prefixed(Box<(VecDeque<Frame<Bytes>>, Body)>),
    Incoming(Incoming),
    Upload(Upload),
    Other(Pin<Box<dyn HttpBody<Data = Bytes, Error = BodyError> + Send + Sync>>),
}

impl Body {
    fn of(source: Source) -> Self {
        Self {
            source,
            guard: None,
        }
    }

    pub fn empty() -> Self {
        Self::default()
    }

    pub fn whole(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self::of(if bytes.is_empty() {
            Source::Empty
        } else {
            Source::Whole(bytes)
        })
    }

    /// The pieces in order, with no copy.
    pub fn concat(pieces: impl IntoIterator<Item = Bytes>) -> Self {
        Self::empty().after(pieces.into_iter().map(Frame::data))
    }

    pub fn new(
        body: impl HttpBody<Data = Bytes, Error = BodyError> + Send + Sync + 'static,
    ) -> Self {
        Self::of(Source::Other(Box::pin(body)))
    }

    /// A client's body, which fails when it stalls or outgrows `limit`.
    pub(crate) fn upload(incoming: Incoming, limit: u64) -> Self {
        Self::of(Source::Upload(Upload {
            incoming,
            limit,
            seen: 0,
            stall: None,
        }))
    }

    /// Puts back frames that have been read from it.
    pub fn after(self, frames: impl IntoIterator<Item = Frame<Bytes>>) -> Self {
        let has_content = |frame: &Frame<Bytes>| frame.data_ref().is_none_or(|it| !it.is_empty());
        let frames = frames.into_iter().filter(has_content).collect();
        Self::of(Source::Prefixed(Box::new((frames, self))))
    }

    /// Keeps `guard` alive until the last byte has been sent, or the client has left.
    pub fn with_guard(mut self, guard: impl Send + Sync + 'static) -> Self {
        self.guard = Some(match self.guard.take() {
            None => Box::new(guard),
            Some(earlier) => Box::new((earlier, guard)),
        });
        self
    }

    pub fn is_in_memory(&self) -> bool {
        match &self.source {
            Source::Empty | Source::Whole(_) => true,
            Source::Prefixed(parts) => parts.1.is_in_memory(),
            _ => false,
        }
    }

    /// Another body of the same bytes, if all of this one is in memory. Nothing is copied.
    pub fn try_clone(&self) -> Option<Self> {
        match &self.source {
            Source::Empty => Some(Self::empty()),
            Source::Whole(bytes) => Some(Self::whole(bytes.clone())),
            Source::Prefixed(parts) => {
                let data = parts
                    .0
                    .iter()
                    .map(|it| it.data_ref().cloned().map(Frame::data));
                Some(
                    parts
                        .1
                        .try_clone()?
                        .after(data.collect::<Option<Vec<_>>>()?),
                )
            }
            _ => None,
        }
    }

    /// All its data, under no budget. A body that came in one piece is not copied.
    pub async fn read(self, limit: usize) -> Result<Bytes, BodyError> {
        let too_large = BodyError::TooLarge(limit as u64);
        if self.size_hint().lower() > limit as u64 {
            return Err(too_large);
        }
        match Limited::new(self, limit).collect().await {
            Ok(all) => Ok(all.to_bytes()),
            Err(error) => Err(error.downcast().map_or(too_large, |own| *own)),
        }
    }

    /// Its beginning, as soon as that `is_enough` or there is no more. The body stays whole.
    pub async fn peek(&mut self, is_enough: impl Fn(&[u8]) -> bool) -> Result<Bytes, BodyError> {
        let mut beginning = BytesMut::new();
        let mut trailers = None;
        while !is_enough(&beginning) && trailers.is_none() {
            match self.frame().await.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => beginning.extend_from_slice(&data),
                Some(Err(frame)) => trailers = Some(frame),
                None => {
                    self.source = Source::Empty;
                    break;
                }
            }
        }
        let beginning = beginning.freeze();
        let frames = [Frame::data(beginning.clone())].into_iter().chain(trailers);
        *self = mem::take(self).after(frames);
        Ok(beginning)
    }
}

impl From<Incoming> for Body {
    fn from(incoming: Incoming) -> Self {
        Self::of(Source::Incoming(incoming))
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        match &mut self.source {
            Source::Empty => Poll::Ready(None),
            Source::Whole(bytes) => {
                let frame = Frame::data(mem::take(bytes));
                self.source = Source::Empty;
                Poll::Ready(Some(Ok(frame)))
            }
            Source::Prefixed(parts) => match parts.0.pop_front() {
                Some(frame) => Poll::Ready(Some(Ok(frame))),
                None => Pin::new(&mut parts.1).poll_frame(cx),
            },
            Source::Incoming(incoming) => {
                Pin::new(incoming).poll_frame(cx).map_err(BodyError::broken)
            }
            Source::Upload(upload) => upload.poll_frame(cx),
            Source::Other(body) => body.as_mut().poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Empty => true,
            Source::Whole(_) => false,
            Source::Prefixed(parts) => parts.0.is_empty() && parts.1.is_end_stream(),
            Source::Incoming(incoming) | Source::Upload(Upload { incoming, .. }) => {
                incoming.is_end_stream()
            }
            Source::Other(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Empty => SizeHint::with_exact(0),
            Source::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Source::Prefixed(parts) => {
                let data = parts.0.iter().filter_map(Frame::data_ref);
                SizeHint::with_exact(data.map(|it| it.len() as u64).sum()) + parts.1.size_hint()
            }
            Source::Incoming(incoming) | Source::Upload(Upload { incoming, .. }) => {
                incoming.size_hint()
            }
            Source::Other(body) => body.size_hint(),
        }
    }
}

struct Upload {
    incoming: Incoming,
    limit: u64,
    seen: u64,
    /// Started only when the client keeps us waiting, which a small request never does.
    stall: Option<Pin<Box<Sleep>>>,
}

impl Upload {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Polled {
        let Poll::Ready(frame) = Pin::new(&mut self.incoming).poll_frame(cx) else {
            let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(STALL)));
            ready!(stall.as_mut().poll(cx));
            return Poll::Ready(Some(Err(BodyError::Stalled)));
        };
        self.stall = None;
        if let Some(Ok(frame)) = &frame {
            self.seen += frame.data_ref().map_or(0, Bytes::len) as u64;
        }
        if self.seen > self.limit {
            return Poll::Ready(Some(Err(BodyError::TooLarge(self.limit))));
        }
        Poll::Ready(frame).map_err(BodyError::broken)
    }
}
