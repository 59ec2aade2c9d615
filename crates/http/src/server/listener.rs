//! Listening sockets.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket};

/// A burst that wakes a service arrives all at once.
const BACKLOG: u32 = 4096;
const KEEPALIVE: Duration = Duration::from_secs(60);
/// Child processes inherit the limit, and some walk over every possible descriptor.
const MOST_DESCRIPTORS: u64 = 1 << 20;

/// Listens on `address`. The unspecified address of IPv6 means both families, or IPv4 on a machine
/// that has no other.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    match bind(address) {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        result => result,
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6()?
    };
    socket.set_reuseaddr(true)?;
    // Connections inherit it. A client that vanished would otherwise keep its model awake.
    let keepalive = TcpKeepalive::new()
        .with_time(KEEPALIVE)
        .with_interval(KEEPALIVE / 6);
    SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// A stream through a proxy takes two descriptors, and the usual soft limit is 1,024.
pub fn raise_descriptor_limit() {
    let _ = rlimit::increase_nofile_limit(MOST_DESCRIPTORS);
}
