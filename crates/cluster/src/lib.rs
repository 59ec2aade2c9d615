//! What the operator, the node agent and the commands share to work with a cluster: the client,
//! list-and-watch, the cache of objects and their comparison, and the Lease.

pub mod backoff;
pub mod cache;
mod client;
mod collection;
pub mod compare;
mod connect;
mod error;
pub mod flags;
pub mod last_valid;
pub mod lease;
pub mod names;
pub mod objects;
pub mod parse;
mod pods;
mod service_proxy;
pub mod watch;
pub mod webhooks;

pub use client::Client;
pub use collection::{Collection, Locate, ObjectPath};
pub use connect::{ConnectError, Kubeconfig};
pub use error::ApiError;
pub use kube::core::params::{DeleteParams, Preconditions};
pub use pods::LogPart;
pub use service_proxy::ServicePort;
