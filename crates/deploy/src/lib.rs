//! Takes a model from its files to a running service, with the user's own rights.
//!
//! The `scaffold` crate says what a model is. An [`Upload`] puts a local one where pods can read it,
//! [`Draft::new`] gives the manifest, [`apply`] stores that, and [`wait`] follows its pods.

mod apply;
mod draft;
mod example;
mod files;
mod sizing;
mod stage;
mod upload;
mod wait;

pub use apply::{Applied, Change, apply};
pub use draft::{Draft, Wishes};
pub use example::working_input;
pub use salver_call::Error;
pub use sizing::{Node, nodes};
pub use stage::{Stage, Step};
pub use upload::{Upload, is_local};
pub use wait::{Outcome, wait};
