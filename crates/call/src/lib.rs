//! Calls a model from a user's machine.
//!
//! `access` finds a way in to a cluster's service, and an `endpoint` is that or a URL. `requests`
//! turns files into cases, and a `model` fits each case to its server.

mod access;
mod endpoint;
mod error;
mod model;
pub mod requests;
mod secret;

pub use access::{Access, Chunks};
pub use endpoint::Endpoint;
pub use error::Error;
pub use model::{Model, Reply};
pub use secret::Secret;
