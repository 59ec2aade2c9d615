//! What every proxy in Salver is made of: a [`Server`] takes requests, and an [`Upstream`] passes
//! them on.
//!
//! HTTP/1.1, HTTP/2, gRPC with its trailers, event streams and WebSockets all stream between the
//! two. A body is held in memory only by a [`Buffer`], which counts against a [`Budget`].

mod body;
mod budget;
mod buffer;
mod cause;
mod client;
mod error_format;
mod headers;
mod server;
mod tap;
pub mod tls;
mod vectored;

pub use body::{Body, BodyError};
pub use budget::{Budget, Reservation};
pub use buffer::{Buffer, read_within};
pub use cause::root_cause;
pub use client::{SendError, Upstream};
pub use error_format::{ErrorFormat, JSON, json};
pub use headers::{add_forwarded_for, basic_authorization, capitalized, host, is_grpc};
pub use server::{
    CertificateError, CertificateFiles, Certificates, Peer, Port, Server, listen,
    raise_descriptor_limit,
};
pub use tap::Tap;
