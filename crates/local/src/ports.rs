//! The loopback ports that stand in for a container's own.
//!
//! A process binds its port itself, maybe minutes after it was chosen, and gives it up while it
//! sleeps or restarts. So the port comes from below the range that the kernel hands out, and each
//! block of ports is claimed from every other `salver` by a UDP socket on the block's first number.
//! That takes no file, holds across users, and ends with us.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::error::{Doing, Error, Result};
use crate::launch::Variables;

/// It also ends where Kubernetes' node ports begin.
const RANGE: Range<u16> = 20_000..30_000;
const BLOCK: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Ports {
    pub http: u16,
    pub grpc: u16,
    pub metrics: u16,
}

/// The blocks of one version of a service. They stay claimed until this is dropped.
#[derive(Default)]
pub(crate) struct Claims(Mutex<Vec<UdpSocket>>);

impl Claims {
    pub fn claim(&self) -> Result<Ports> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let mut claims = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // From a place of its own, so that a client of an earlier run is unlikely to meet a process
        // of this one.
        let blocks = RANGE.step_by(BLOCK);
        let start =
            (std::process::id() as usize + COUNT.fetch_add(1, Ordering::Relaxed)) % blocks.len();
        for first in blocks.clone().cycle().skip(start).take(blocks.len()) {
            let ports = Ports {
                http: first + 1,
                grpc: first + 2,
                metrics: first + 3,
            };
            let claim = UdpSocket::bind(loopback(first)).and_then(|claim| {
                (ports.http..=ports.metrics)
                    .try_for_each(|port| TcpListener::bind(loopback(port)).map(drop))?;
                Ok(claim)
            });
            if !claim
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
            {
                claims.push(claim.doing("find a free port on", "127.0.0.1")?);
                return Ok(ports);
            }
        }
        Err(Error::NoPort(RANGE))
    }
}

impl Ports {
    /// Tells a process where to listen. MLServer has names of its own, and may also be a
    /// container's `command`.
    pub fn variables(self) -> Variables {
        let host = Ipv4Addr::LOCALHOST.to_string();
        let variables = [
            ("HOST", host.clone()),
            ("PORT", self.http.to_string()),
            ("MLSERVER_HOST", host),
            ("MLSERVER_HTTP_PORT", self.http.to_string()),
            ("MLSERVER_GRPC_PORT", self.grpc.to_string()),
            ("MLSERVER_METRICS_PORT", self.metrics.to_string()),
        ];
        variables
            .map(|(name, value)| (name.to_owned(), value))
            .into()
    }
}

pub(crate) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// For a server in this process, which holds the port from the start.
pub(crate) fn bind_free_port() -> Result<(TcpListener, u16)> {
    let bound = TcpListener::bind(loopback(0))
        .and_then(|listener| Ok((listener.local_addr()?.port(), listener)));
    bound
        .map(|(port, listener)| (listener, port))
        .doing("find a free port on", "127.0.0.1")
}

pub(crate) fn into_async(listener: TcpListener) -> Result<tokio::net::TcpListener> {
    let listener = listener
        .set_nonblocking(true)
        .and_then(|()| listener.try_into());
    listener.doing("listen on", "127.0.0.1")
}
