//! Talks to the Kubernetes API server.

pub mod backoff;
mod client;
mod collection;
mod connect;
mod error;
pub mod watch;

pub use client::Client;
pub use collection::Collection;
pub use connect::{ConnectError, Kubeconfig};
pub use error::ApiError;
