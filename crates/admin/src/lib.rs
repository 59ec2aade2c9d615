//! What the commands do to a cluster, with their user's own rights.
//!
//! Every step here can be repeated, so a command that was interrupted is simply run again.

mod detach;
pub mod diff;
mod error;
pub mod install;
pub mod rollout;
mod session;
mod settings;
pub mod status;
mod survey;
pub mod takeover;
pub mod uninstall;

pub use error::Error;
use salver_api::json::{each, name_of, text};
pub use session::Session;

type Result<T, E = Error> = std::result::Result<T, E>;

/// A service as the commands name it.
fn title(key: &salver_plan::Key) -> String {
    if key.namespace.is_empty() {
        key.to_string()
    } else {
        format!("{} {}/{}", key.kind, key.namespace, key.name)
    }
}
