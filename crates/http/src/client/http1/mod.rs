//! An HTTP/1.1 client that runs inside its caller's task.
//!
//! hyper's client gives each connection a task, two channels and two buffers of 8 KiB. Here the
//! caller writes the request, whoever polls the response's body reads it and sends what is left of
//! the request, and a connection that waits has no buffer.
//!
//! It stays because it wins by more than a tenth in the loads of `bench.gateway`. With hyper's in
//! its place, the gateway served 13% fewer 1 KiB requests for each CPU second, and 5,000 streams
//! took a third more memory. At 1 MiB the two are level.

mod request;
mod response;

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{Method, Request, Response, StatusCode};
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use hyper::upgrade::OnUpgrade;
use tokio::io::AsyncReadExt;

use self::request::Outgoing;
use self::response::{Framing, Head, Piece};
use super::connector::{Stream, limit_retransmission};
use super::error::SendError;
use super::idle::{Idle, Reusable};
use super::tunnel;
use crate::body::{Body, BodyError};
use crate::headers::is_websocket;

/// A read starts small, since most streams trickle, and doubles while the server fills it.
const SMALLEST_READ: usize = 4 << 10;
const LARGEST_READ: usize = 256 << 10;
/// A body of this size fits in a server's receive buffer, even if the server reads nothing.
const SMALL_BODY: u64 = 32 << 10;

pub(super) struct Connection {
    stream: Stream,
    unread: BytesMut,
    read_size: usize,
    limits_retransmission: bool,
}

impl Reusable for Connection {
    /// Shorter than any common server's, so that a request is never sent on a connection that the
    /// server is closing.
    const LIFETIME: Duration = Duration::from_secs(1);

    /// Whether the server has neither hung up nor said more than it was asked. Finding out takes no
    /// system call.
    fn is_usable(&mut self) -> bool {
        let mut cx = Context::from_waker(Waker::noop());
        self.poll_fill(&mut cx).is_pending()
    }
}

impl Connection {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            unread: BytesMut::new(),
            read_size: SMALLEST_READ,
            limits_retransmission: false,
        }
    }

    fn retire_to(mut self, idle: &Arc<Idle<Self>>) {
        if self.unread.is_empty() {
            self.unread = BytesMut::new();
            idle.put(self);
        }
    }

    /// False at the end of the stream.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let filled = self.poll_read(cx);
        if filled.is_pending() && self.unread.is_empty() {
            self.unread = BytesMut::new();
        }
        filled
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        if let Stream::Left(plain) = &self.stream {
            ready!(plain.poll_read_ready(cx))?;
        }
        if self.unread.capacity() - self.unread.len() < self.read_size / 2 {
            self.unread.reserve(self.read_size);
        }
        let length = ready!(pin!(self.stream.read_buf(&mut self.unread)).poll(cx))?;
        self.read_size = (2 * length).clamp(SMALLEST_READ, LARGEST_READ);
        Poll::Ready(Ok(length > 0))
    }

    /// The request must have its `Host`. The connection goes to `idle` if it can carry another.
    pub async fn send(
        mut self,
        mut request: Request<Body>,
        idle: &Arc<Idle<Connection>>,
    ) -> Result<Response<Body>, SendError> {
        // A server may skip the body of an upgrade that it declines, and read that as a request.
        let is_handshake = request.method() == Method::GET && request.body().is_end_stream();
        let client = (is_handshake && is_websocket(request.headers()))
            .then(|| request.extensions_mut().remove::<OnUpgrade>())
            .flatten();
        let size = request.body().size_hint().upper();
        let is_small = client.is_none() && size.is_some_and(|size| size <= SMALL_BODY);
        if is_small != self.limits_retransmission {
            limit_retransmission(&self.stream, is_small)
                .map_err(|error| SendError::Broken(error.to_string()))?;
            self.limits_retransmission = is_small;
        }
        let is_head = request.method() == Method::HEAD;
        let (mut outgoing, mut headers) = Outgoing::new(request, client.is_some());
        let head = poll_fn(|cx| {
            outgoing
                .advance(&mut self.stream, cx)
                .map_err(SendError::RequestBody)?;
            loop {
                if let Some(head) = Head::take(&mut self.unread, &mut headers, is_head)
                    .map_err(SendError::Broken)?
                {
                    return Poll::Ready(Ok(head));
                } else if !ready!(self.poll_fill(cx))
                    .map_err(|error| SendError::Broken(error.to_string()))?
                {
                    return Poll::Ready(Err(SendError::Broken(
                        "it closed the connection".to_owned(),
                    )));
                }
            }
        });
        let Head {
            status,
            framing,
            stays_open,
        } = head.await?;
        // uvicorn closes the connection after an exception's 500, and does not say so.
        let stays_open = stays_open && !status.is_server_error();

        let body = match client {
            Some(client) if status == StatusCode::SWITCHING_PROTOCOLS => {
                response::upgrade(&mut headers);
                tunnel::between(client, self.unread.freeze(), self.stream)
            }
            None if status == StatusCode::SWITCHING_PROTOCOLS => {
                return Err(SendError::Broken(
                    "it switched protocols unasked".to_owned(),
                ));
            }
            _ if framing == Framing::Length(self.unread.len() as u64) && outgoing.is_sent() => {
                let whole = self.unread.split().freeze();
                if stays_open {
                    self.retire_to(idle);
                }
                Body::whole(whole)
            }
            _ => {
                let idle = stays_open.then(|| Arc::clone(idle));
                Body::new(Incoming {
                    connection: Some(self),
                    outgoing,
                    framing,
                    idle,
                })
            }
        };
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

/// A response that had not all come with its head.
struct Incoming {
    connection: Option<Connection>,
    outgoing: Outgoing,
    framing: Framing,
    idle: Option<Arc<Idle<Connection>>>,
}

impl HttpBody for Incoming {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Self {
            connection: Some(connection),
            outgoing,
            framing,
            ..
        } = self.get_mut()
        else {
            return Poll::Ready(None);
        };
        outgoing.advance(&mut connection.stream, cx)?;
        loop {
            match framing
                .take(&mut connection.unread)
                .map_err(|cause| BodyError::Broken(cause.to_owned()))?
            {
                Piece::Data(data) => return Poll::Ready(Some(Ok(Frame::data(data)))),
                Piece::End => return Poll::Ready(None),
                Piece::Wanted if ready!(connection.poll_fill(cx)).map_err(BodyError::broken)? => {}
                Piece::Wanted if *framing == Framing::UntilClosed => return Poll::Ready(None),
                Piece::Wanted => {
                    return Poll::Ready(Some(Err(BodyError::Broken(
                        "the server closed it".to_owned(),
                    ))));
                }
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.framing == Framing::ENDED
    }

    fn size_hint(&self) -> SizeHint {
        if let Framing::Length(left) = self.framing {
            SizeHint::with_exact(left)
        } else {
            SizeHint::new()
        }
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        let is_over = self.is_end_stream() && self.outgoing.is_sent();
        if let (Some(idle), Some(connection)) =
            (&self.idle, self.connection.take().filter(|_| is_over))
        {
            connection.retire_to(idle);
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use socket2::SockRef;
    use tokio::io::AsyncWriteExt;
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    #[tokio::test]
    async fn retransmission_is_limited_only_for_a_request_that_no_server_can_leave_unread() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap());
        let client = client.await.unwrap();
        let socket = SockRef::from(&client).try_clone().unwrap();
        let (mut server, _) = listener.accept().await.unwrap();
        let (mut connection, idle) = (Connection::new(Stream::Left(client)), Idle::new());
        for (size, is_limited) in [(10, true), (SMALL_BODY + 1, false), (SMALL_BODY, true)] {
            let body = Body::whole(Bytes::from(".".repeat(size as usize - 1) + "\0"));
            let respond = async {
                while server.read_u8().await.unwrap() != 0 {}
                let response = server.write_all(b"HTTP/1.1 204 No Content\r\n\r\n");
                response.await.unwrap();
            };
            let request = Request::post("/").body(body).unwrap();
            assert!(
                tokio::join!(connection.send(request, &idle), respond)
                    .0
                    .is_ok()
            );
            assert_eq!(socket.tcp_user_timeout().unwrap().is_some(), is_limited);
            connection = idle.take().unwrap();
        }
    }
}
