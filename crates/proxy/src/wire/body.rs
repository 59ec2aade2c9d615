//! The one type of body, whether it is streamed through or made here.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body as HttpBody, Frame, Incoming, SizeHint};
use tokio::time::{Sleep, sleep};

use super::root_cause;

/// How long a client may pause in the middle of a request.
const STALL: Duration = Duration::from_secs(30);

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
    /// The answer to a request whose body this was.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::NoRoom => StatusCode::SERVICE_UNAVAILABLE,
            Self::Broken(_) => StatusCode::BAD_REQUEST,
        }
    }

    pub(super) fn broken(error: impl std::error::Error) -> Self {
        Self::Broken(root_cause(&error))
    }
}

#[derive(Default)]
pub struct Body {
    source: Source,
    held: Option<Box<dyn Send + Sync>>,
}

#[derive(Default)]
enum Source {
    #[default]
    Empty,
    Whole(Bytes),
    Incoming(Incoming),
    Upload(Upload),
    Other(Pin<Box<dyn HttpBody<Data = Bytes, Error = BodyError> + Send + Sync>>),
}

impl Body {
    fn of(source: Source) -> Self {
        Self { source, held: None }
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

    pub fn new(
        body: impl HttpBody<Data = Bytes, Error = BodyError> + Send + Sync + 'static,
    ) -> Self {
        Self::of(Source::Other(Box::pin(body)))
    }

    /// A client's body, which fails when it stalls or outgrows `limit`.
    pub(super) fn upload(incoming: Incoming, limit: u64) -> Self {
        Self::of(Source::Upload(Upload {
            incoming,
            limit,
            seen: 0,
            stall: None,
        }))
    }

    /// Keeps `guard` alive until the last byte has been sent, or the client has left.
    pub fn holding(mut self, guard: impl Send + Sync + 'static) -> Self {
        self.held = Some(match self.held.take() {
            None => Box::new(guard),
            Some(earlier) => Box::new((earlier, guard)),
        });
        self
    }

    /// All its data. A body that came in one piece is not copied.
    pub async fn read(self, limit: usize) -> Result<Bytes, BodyError> {
        self.read_while(limit, |_| true).await
    }

    pub(super) async fn read_while(
        mut self,
        limit: usize,
        mut has_room: impl FnMut(usize) -> bool,
    ) -> Result<Bytes, BodyError> {
        let too_large = BodyError::TooLarge(limit as u64);
        if self.size_hint().lower() > limit as u64 {
            return Err(too_large);
        }
        let (mut first, mut joined) = (Bytes::new(), BytesMut::new());
        while let Some(frame) = self.frame().await {
            let Ok(data) = frame?.into_data() else {
                continue;
            };
            if first.len() + joined.len() + data.len() > limit {
                return Err(too_large);
            } else if !has_room(data.len()) {
                return Err(BodyError::NoRoom);
            } else if first.is_empty() && joined.is_empty() {
                first = data;
            } else {
                joined.extend_from_slice(&mem::take(&mut first));
                joined.extend_from_slice(&data);
            }
        }
        Ok(if joined.is_empty() {
            first
        } else {
            joined.freeze()
        })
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

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        match &mut self.source {
            Source::Empty => Poll::Ready(None),
            Source::Whole(bytes) => {
                let frame = Frame::data(mem::take(bytes));
                self.source = Source::Empty;
                Poll::Ready(Some(Ok(frame)))
            }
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
    fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Poll::Ready(frame) = Pin::new(&mut self.incoming)
            .poll_frame(cx)
            .map_err(BodyError::broken)
        else {
            ready!(
                self.stall
                    .get_or_insert_with(|| Box::pin(sleep(STALL)))
                    .as_mut()
                    .poll(cx)
            );
            return Poll::Ready(Some(Err(BodyError::Stalled)));
        };
        self.stall = None;
        if let Some(Ok(frame)) = &frame {
            self.seen += frame.data_ref().map_or(0, Bytes::len) as u64;
        }
        Poll::Ready(if self.seen > self.limit {
            Some(Err(BodyError::TooLarge(self.limit)))
        } else {
            frame
        })
    }
}
