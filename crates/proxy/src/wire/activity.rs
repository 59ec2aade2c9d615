//! Finds the connections that are slow or idle. One sweep a second judges them all, so a request
//! sets no timer.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::{Body, BodyError, gather};

/// Seconds in which a request's head must arrive.
const HEAD: u32 = 10;
/// Seconds for which a client may read nothing of an answer.
const UNREAD: u32 = 60;
/// Longer than load balancers keep a connection, so that they are the ones to close it.
const IDLE: u32 = 620;
/// Seconds for which the rest of a refused request is swallowed. Closing at once would destroy the
/// answer.
const CLOSING: u32 = 2;

const TOO_SLOW: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json\r\n\r\n\
    {\"error\":\"the head of the request did not arrive within 10 seconds\"}";

/// What one connection is doing, and what it has been told to do.
#[derive(Default)]
pub(super) struct Activity {
    /// Requests that are not yet answered in full.
    open: AtomicU32,
    /// Counts whatever shows that the client is alive.
    progress: AtomicU32,
    is_blocked: AtomicBool,
    /// Frames that wait for an HTTP/2 client to open its window, which blocks no write.
    untaken: AtomicU32,
    is_closing: AtomicBool,
    /// Bytes have come that are not yet a request.
    has_begun: AtomicBool,
    pub is_http2: AtomicBool,
    pub is_tunnel: AtomicBool,
    /// What the connection becomes once HTTP has ended on it.
    pub tunnel: Mutex<Option<Body>>,
    pub must_finish: AtomicBool,
    pub must_abort: AtomicBool,
    pub waker: OnceLock<Waker>,
}

impl Activity {
    pub fn open(self: &Arc<Self>) -> Open {
        self.open.fetch_add(1, Relaxed);
        self.has_begun.store(false, Relaxed);
        self.advance();
        Open(Arc::clone(self))
    }

    fn advance(&self) {
        self.progress
            .store(self.progress.load(Relaxed).wrapping_add(1), Relaxed);
    }

    pub fn order(&self, order: &AtomicBool) {
        order.store(true, Relaxed);
        self.waker.get().into_iter().for_each(Waker::wake_by_ref);
    }
}

/// One request, until its answer has been sent.
pub(super) struct Open(Arc<Activity>);

impl Open {
    pub fn until_sent(self, body: Body) -> Body {
        if self.0.is_http2.load(Relaxed) {
            Body::new(Offered {
                body,
                open: self,
                is_untaken: false,
            })
        } else {
            body.holding(self)
        }
    }
}

/// An answer over HTTP/2. It is asked for a frame only when the one before has been taken.
struct Offered {
    body: Body,
    open: Open,
    is_untaken: bool,
}

impl Offered {
    fn set_untaken(&mut self, is_untaken: bool) {
        match (
            std::mem::replace(&mut self.is_untaken, is_untaken),
            is_untaken,
        ) {
            (false, true) => drop(self.open.0.untaken.fetch_add(1, Relaxed)),
            (true, false) => drop(self.open.0.untaken.fetch_sub(1, Relaxed)),
            _ => {}
        }
    }
}

impl HttpBody for Offered {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        if frame.is_ready() {
            self.open.0.advance();
        }
        self.set_untaken(frame.is_ready());
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Offered {
    fn drop(&mut self) {
        self.set_untaken(false);
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Relaxed);
        self.0.advance();
    }
}

/// The sweep's memory of a connection.
pub(super) struct Watch {
    pub activity: Weak<Activity>,
    progress: u32,
    quiet: u32,
}

impl Watch {
    pub fn new(activity: &Arc<Activity>) -> Self {
        Self {
            activity: Arc::downgrade(activity),
            progress: 0,
            quiet: 0,
        }
    }

    /// Called once a second. False when the connection has ended.
    pub fn judge(&mut self) -> bool {
        let Some(activity) = self.activity.upgrade() else {
            return false;
        };
        let progress = activity.progress.load(Relaxed);
        self.quiet = if progress == self.progress {
            self.quiet.saturating_add(1)
        } else {
            0
        };
        self.progress = progress;
        let is_between = activity.open.load(Relaxed) == 0;
        let awaits_head = is_between && (progress == 0 || activity.has_begun.load(Relaxed));
        if (activity.is_closing.load(Relaxed) && self.quiet >= CLOSING)
            || ((activity.is_blocked.load(Relaxed) || activity.untaken.load(Relaxed) > 0)
                && self.quiet >= UNREAD)
            || (awaits_head && self.quiet >= HEAD)
            || (is_between && self.quiet >= IDLE + HEAD)
        {
            activity.order(&activity.must_abort);
        } else if is_between && self.quiet >= IDLE {
            activity.order(&activity.must_finish);
        }
        true
    }
}

/// A client's connection, which notes what the sweep needs.
pub(super) struct Watched {
    pub stream: TcpStream,
    pub activity: Arc<Activity>,
}

impl Watched {
    fn wrote(&self, result: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if result.is_ready() || !self.activity.is_blocked.load(Relaxed) {
            self.activity.advance();
        }
        self.activity.is_blocked.store(result.is_pending(), Relaxed);
        result
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        let activity = &self.activity;
        // HTTP/2 also reads pings.
        if activity.open.load(Relaxed) == 0
            && !activity.is_http2.load(Relaxed)
            && !activity.has_begun.load(Relaxed)
        {
            activity.has_begun.store(true, Relaxed);
            activity.advance();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write(cx, data);
        self.wrote(result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = gather::poll_write(&mut self.stream, cx, data);
        self.wrote(result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.activity.is_tunnel.load(Relaxed) {
            return Pin::new(&mut self.stream).poll_shutdown(cx);
        }
        if !self.activity.is_closing.swap(true, Relaxed) {
            self.activity.advance();
            ready!(Pin::new(&mut self.stream).poll_shutdown(cx))?;
        }
        let mut unwanted = [0; 16 << 10];
        loop {
            let mut unwanted = ReadBuf::new(&mut unwanted);
            ready!(Pin::new(&mut self.stream).poll_read(cx, &mut unwanted))?;
            if unwanted.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let Activity {
            must_abort,
            has_begun,
            is_closing,
            ..
        } = &*self.activity;
        if must_abort.load(Relaxed) && has_begun.load(Relaxed) && !is_closing.load(Relaxed) {
            let _ = self.stream.try_write(TOO_SLOW);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sweeps after which a connection that stays as it is gets cut, if within an hour.
    fn lifetime(activity: &Arc<Activity>) -> Option<u32> {
        let mut watch = Watch::new(activity);
        (1..3600).find(|_| watch.judge() && activity.must_abort.load(Relaxed))
    }

    #[test]
    fn a_client_may_wait_for_its_answer_but_not_keep_it_waiting() {
        assert_eq!(lifetime(&Arc::default()), Some(HEAD));
        let activity = Arc::<Activity>::default();
        let _request = activity.open();
        assert_eq!(lifetime(&activity), None);
        activity.is_blocked.store(true, Relaxed);
        assert_eq!(lifetime(&activity), Some(UNREAD + 1));

        let activity = Arc::new(Activity {
            is_http2: true.into(),
            ..Activity::default()
        });
        let mut answer = activity.open().until_sent(Body::whole("never taken"));
        assert_eq!(lifetime(&activity), None);
        assert!(
            Pin::new(&mut answer)
                .poll_frame(&mut Context::from_waker(Waker::noop()))
                .is_ready()
        );
        assert_eq!(lifetime(&activity), Some(UNREAD + 1));
    }
}
