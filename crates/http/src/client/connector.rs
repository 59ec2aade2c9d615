//! Opens connections to one server.

use std::io;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

/// A server whose node has vanished sends no reset.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// Keepalives are not sent while data waits to be acknowledged, and Linux retransmits that for a
/// quarter of an hour. This ends the connection sooner. It would also end one to a busy server that
/// lets its receive buffer fill, so `is_on` must be false for a request that could fill it.
#[cfg(target_os = "linux")]
pub(super) fn limit_retransmission(stream: &Stream, is_on: bool) -> io::Result<()> {
    let socket = match stream {
        Either::Left(plain) => plain,
        Either::Right(secure) => secure.get_ref().0,
    };
    SockRef::from(socket).set_tcp_user_timeout(is_on.then_some(KEEPALIVE))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn limit_retransmission(_: &Stream, _: bool) -> io::Result<()> {
    Ok(())
}

pub(super) struct Connector {
    pub host: String,
    pub port: u16,
    pub tls: Option<TlsConnector>,
    pub timeout: Duration,
}

impl Connector {
    pub async fn connect(&self) -> io::Result<Stream> {
        let too_slow = |_| io::Error::other(format!("no connection within {:?}", self.timeout));
        timeout(self.timeout, self.open()).await.map_err(too_slow)?
    }

    async fn open(&self) -> io::Result<Stream> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        let keepalive = TcpKeepalive::new()
            .with_time(KEEPALIVE)
            .with_interval(KEEPALIVE / 6);
        SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
        let Some(tls) = &self.tls else {
            return Ok(Either::Left(stream));
        };
        let name = self.host.clone().try_into().map_err(io::Error::other)?;
        Ok(Either::Right(Box::new(tls.connect(name, stream).await?)))
    }
}
