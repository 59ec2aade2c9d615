//! A client's socket, which notes what the watchdog needs.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

use super::state::ConnectionState;
use crate::budget::{Budget, Reservation};
use crate::vectored;

const TOO_SLOW: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json\r\n\r\n\
    {\"error\":\"the head of the request did not arrive within 10 seconds\"}";

/// hyper doubles a connection's buffer whenever a read fills it, up to about 400 KiB, and keeps it.
/// Only this many connections get that far. The others never fill a buffer of 32 KiB.
static LARGE_READERS: LazyLock<Arc<Budget>> = LazyLock::new(|| Budget::new(128));
const SMALL_READ: usize = (32 << 10) - 1;

pub(super) struct Socket {
    stream: TcpStream,
    state: Arc<ConnectionState>,
    large_reads: Option<Reservation>,
}

impl Socket {
    pub fn new(stream: TcpStream, state: Arc<ConnectionState>) -> Self {
        Self {
            stream,
            state,
            large_reads: None,
        }
    }

    fn take_probe(&self) -> bool {
        self.state.must_probe.load(Relaxed) && self.state.must_probe.swap(false, Relaxed)
    }

    fn poll_bounded_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if buffer.remaining() > SMALL_READ && self.large_reads.is_none() {
            self.large_reads = LARGE_READERS.reserve(1);
            if self.large_reads.is_none() {
                ready!(self.stream.poll_read_ready(cx))?;
                let mut part = ReadBuf::new(buffer.initialize_unfilled_to(SMALL_READ));
                ready!(Pin::new(&mut self.stream).poll_read(cx, &mut part))?;
                let length = part.filled().len();
                buffer.advance(length);
                return Poll::Ready(Ok(()));
            }
        }
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.poll_bounded_read(cx, buffer);
        let state = &self.state;
        state.is_read_paused.store(read.is_ready(), Relaxed);
        ready!(read)?;
        // HTTP/2 also reads pings.
        if state.open_requests.load(Relaxed) == 0
            && !state.is_http2.load(Relaxed)
            && !state.has_partial_head.load(Relaxed)
        {
            state.has_partial_head.store(true, Relaxed);
            state.note_progress();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut written = vectored::poll_write(&mut self.stream, cx, data);
        // The kernel reports room only once a third of its buffer is free, which can be megabytes.
        // Until then, a slow reader looks like one that has stopped.
        if written.is_pending() && self.take_probe() {
            written = match SockRef::from(&self.stream).send_vectored(data) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
                result => Poll::Ready(result),
            };
        }
        let state = &self.state;
        if written.is_ready() || !state.is_write_blocked.load(Relaxed) {
            state.note_progress();
        }
        state.is_write_blocked.store(written.is_pending(), Relaxed);
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes whenever it is woken, also while it reads nothing because an upload is
    /// blocked.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.take_probe()
            && !self.state.is_tunnel.load(Relaxed)
            && let Some(readiness) = self.stream.ready(Interest::READABLE).now_or_never()
            && readiness?.is_read_closed()
        {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.state.is_tunnel.load(Relaxed) {
            return Pin::new(&mut self.stream).poll_shutdown(cx);
        }
        if !self.state.is_closing.swap(true, Relaxed) {
            self.state.note_progress();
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

impl Drop for Socket {
    fn drop(&mut self) {
        let state = &self.state;
        if state.must_abort.load(Relaxed)
            && state.has_partial_head.load(Relaxed)
            && !state.is_closing.load(Relaxed)
            && !state.is_tls.load(Relaxed)
        {
            let _ = self.stream.try_write(TOO_SLOW);
        }
    }
}
