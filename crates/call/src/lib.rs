//! Calls a model from a user's machine.
//!
//! `access` finds a way in to a cluster's service, and an `endpoint` is that or a URL. `requests`
//! turns files into cases, and a `model` fits each case to its server. `predict` and `chat` are
//! the commands of those names.

mod access;
pub mod chat;
mod endpoint;
mod error;
mod model;
pub mod predict;
pub mod requests;
mod secret;
mod terminal;

pub use access::{Access, Chunks};
pub use endpoint::Endpoint;
pub use error::Error;
pub use model::{Model, Reply};
pub use secret::Secret;
