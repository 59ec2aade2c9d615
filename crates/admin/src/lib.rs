//! What the commands change on a cluster, with their user's own rights.
//!
//! Every step here can be repeated, so a command that was interrupted is simply run again.

mod adopt;
pub mod amounts;
mod controllers;
mod detach;
mod error;
pub mod install;
pub mod keys;
mod parts;
pub mod protected;
mod record;
pub mod rollout;
mod session;
pub mod takeover;
pub mod uninstall;
mod wait;

pub use error::Error;
pub use session::Session;
