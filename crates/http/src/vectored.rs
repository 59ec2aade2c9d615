//! Writes several slices at once.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;
use tokio::net::TcpStream;

/// Up to this size a copy costs less than `writev`, which reaches a socket by way of the file
/// system's checks.
const SMALL: usize = 2048;

pub(crate) fn poll_write(
    stream: &mut TcpStream,
    cx: &mut Context<'_>,
    slices: &[IoSlice<'_>],
) -> Poll<io::Result<usize>> {
    let (mut joined, mut length) = ([0; SMALL], 0);
    for slice in slices {
        let Some(room) = joined.get_mut(length..length + slice.len()) else {
            return Pin::new(stream).poll_write_vectored(cx, slices);
        };
        room.copy_from_slice(slice);
        length += slice.len();
    }
    Pin::new(stream).poll_write(cx, &joined[..length])
}
