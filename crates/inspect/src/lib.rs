//! A typed account of what runs on a cluster and why, for `status`, `rollout status` and `diff`.
//!
//! It uses its caller's own rights, and stores nothing: its only writes are dry runs.

pub mod diff;
mod error;
pub mod events;
pub mod installed;
pub mod kserve;
pub mod logs;
mod naming;
mod reader;
pub mod release;
pub mod status;
mod survey;
pub mod traffic;

pub use error::{Doing, Error};
pub use naming::{ServiceName, duration, printable, short_kind, title};
pub use reader::{Reader, for_all};
pub use survey::Survey;
