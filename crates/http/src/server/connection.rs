//! One client's connection, in HTTP/1 or HTTP/2.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;
use std::{io, mem};

use http::{HeaderValue, Request, Response, StatusCode, Version, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use super::socket::Socket;
use super::state::{ConnectionState, OpenRequest};
use super::stream::SharedStream;
use super::{Peer, Shared};
use crate::body::{Body, BodyError};
use crate::error_format::ErrorFormat;
use crate::headers::is_grpc;

const LONGEST_HEAD: u32 = 64 << 10;
const MOST_HEADERS: usize = 1000;
const MOST_STREAMS: u32 = 1000;

const NOT_TLS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: application/json\r\n\r\n\
    {\"error\":\"this port speaks TLS; use https://\"}";

/// One type, so that hyper is compiled once.
type Transport = Either<Socket, Box<TlsStream<Socket>>>;

pub(super) async fn serve(
    stream: TcpStream,
    state: Arc<ConnectionState>,
    peer: Peer,
    shared: Arc<Shared>,
) {
    let _ = stream.set_nodelay(true);
    let mut opening = Box::pin(open(stream, &state, shared.tls.as_ref()));
    let Some(Ok((transport, is_http2))) = supervise(&state, opening.as_mut(), |_| ()).await else {
        return;
    };
    drop(opening);
    state.is_http2.store(is_http2, Relaxed);
    let io = TokioIo::new(transport);
    let service = service_fn(|request| respond(request, peer, &shared, &state));
    if is_http2 {
        let mut connection = Box::pin(http2_settings().serve_connection(io, service));
        supervise(&state, connection.as_mut(), |it| it.graceful_shutdown()).await;
    } else {
        let connection = pin!(
            http1_settings()
                .serve_connection(io, service)
                .with_upgrades()
        );
        supervise(&state, connection, |it| it.graceful_shutdown()).await;
    }
    let tunnel = state.tunnel.lock().take();
    if let Some(tunnel) = tunnel {
        supervise(&state, Box::pin(tunnel.collect()).as_mut(), |_| ()).await;
    }
}

/// Also returns whether the client speaks HTTP/2.
async fn open(
    stream: TcpStream,
    state: &Arc<ConnectionState>,
    tls: Option<&TlsAcceptor>,
) -> io::Result<(Transport, bool)> {
    let Some(tls) = tls else {
        let is_http2 = begins_as_http2(&stream).await?;
        let socket = Socket::new(stream, Arc::clone(state));
        return Ok((Either::Left(socket), is_http2));
    };
    let mut first = [0];
    if stream.peek(&mut first).await? > 0 && first[0].is_ascii_uppercase() {
        let mut socket = Socket::new(stream, Arc::clone(state));
        socket.write_all(NOT_TLS).await?;
        socket.shutdown().await?;
        return Err(io::ErrorKind::InvalidData.into());
    }
    // To the watchdog, the handshake is part of the first request's head.
    state.is_tls.store(true, Relaxed);
    let stream = tls.accept(Socket::new(stream, Arc::clone(state))).await?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    state.has_partial_head.store(!is_http2, Relaxed);
    Ok((Either::Right(Box::new(stream)), is_http2))
}

fn http1_settings() -> http1::Builder {
    let mut http = http1::Builder::new();
    http.header_read_timeout(None)
        .max_header_size(LONGEST_HEAD as usize)
        .max_headers(MOST_HEADERS);
    http
}

fn http2_settings() -> http2::Builder<TokioExecutor> {
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.timer(TokioTimer::new())
        .max_header_list_size(LONGEST_HEAD)
        .max_concurrent_streams(MOST_STREAMS)
        // A client may cancel every call that it has, without being taken for a flood of resets.
        .max_pending_accept_reset_streams(MOST_STREAMS as usize)
        // A request that waits must not use up the window of those beside it.
        .initial_stream_window_size(1 << 20)
        .initial_connection_window_size(16 << 20);
    http
}

async fn begins_as_http2(stream: &TcpStream) -> io::Result<bool> {
    let mut start = [0; 4];
    loop {
        let length = stream.peek(&mut start).await?;
        if length == 0 || length == start.len() || !b"PRI ".starts_with(&start[..length]) {
            return Ok(start == *b"PRI ");
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Runs `work` until it ends or the watchdog aborts it. `finish` asks it to end gracefully.
async fn supervise<F: Future>(
    state: &ConnectionState,
    mut work: Pin<&mut F>,
    finish: impl Fn(Pin<&mut F>),
) -> Option<F::Output> {
    let mut is_finishing = false;
    poll_fn(|cx| {
        state.waker.get_or_init(|| cx.waker().clone());
        if state.must_abort.load(Relaxed) {
            return Poll::Ready(None);
        }
        let output = work.as_mut().poll(cx);
        // Only after a poll, so that a request that has already arrived is served.
        if output.is_pending()
            && state.must_finish.load(Relaxed)
            && !mem::replace(&mut is_finishing, true)
        {
            finish(work.as_mut());
            return work.as_mut().poll(cx).map(Some);
        }
        output.map(Some)
    })
    .await
}

fn respond(
    request: Request<Incoming>,
    peer: Peer,
    shared: &Shared,
    state: &Arc<ConnectionState>,
) -> impl Future<Output = Result<Response<Body>, Infallible>> + use<> {
    let open = state.open_request();
    let limit = shared.body_limit;
    let must_close = request.version() < Version::HTTP_2 && shared.is_stopping.load(Relaxed);
    let handling = if is_grpc(&request) {
        Some((shared.handler)(request.map(Body::from), peer))
    } else {
        let fits = request.body().size_hint().lower() <= limit;
        fits.then(|| (shared.handler)(request.map(|body| Body::upload(body, limit)), peer))
    };
    async move {
        let response = match handling {
            Some(handling) => handling.await,
            None => ErrorFormat::Inference.unreadable_body(&BodyError::TooLarge(limit)),
        };
        Ok(track(response, open, must_close))
    }
}

/// Keeps the request open until its response has been sent.
fn track(mut response: Response<Body>, open: OpenRequest, must_close: bool) -> Response<Body> {
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        // hyper drops the body of a 101, and this one is the tunnel.
        let state = Arc::clone(&open.0);
        state.is_tunnel.store(true, Relaxed);
        *state.tunnel.lock() = Some(mem::take(response.body_mut()).with_guard(open));
        return response;
    }
    if must_close {
        let close = HeaderValue::from_static("close");
        response.headers_mut().insert(header::CONNECTION, close);
    }
    if !open.0.is_http2.load(Relaxed) {
        return response.map(|body| body.with_guard(open));
    }
    response.map(|body| {
        let state = Arc::clone(&open.0);
        let stream = SharedStream::new(body.with_guard(open));
        state.streams.lock().push(Arc::downgrade(&stream));
        stream.body()
    })
}
