//! A WebSocket, as a body that has no data and ends when the socket does. Its guards then last
//! as long.

use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy_bidirectional};

use crate::body::{Body, BodyError};

/// The lock is never taken. It makes the future `Sync`.
struct Tunnel(Mutex<Pin<Box<dyn Future<Output = ()> + Send>>>);

/// `early` is what the server sent along with its response's head.
pub(super) fn between(
    client: OnUpgrade,
    early: Bytes,
    mut server: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Body {
    Body::new(Tunnel(Mutex::new(Box::pin(async move {
        if let Ok(mut client) = client.await.map(TokioIo::new)
            && client.write_all(&early).await.is_ok()
        {
            let _ = copy_bidirectional(&mut client, &mut server).await;
        }
    }))))
}

impl HttpBody for Tunnel {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        self.0
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
            .as_mut()
            .poll(cx)
            .map(|()| None)
    }
}
