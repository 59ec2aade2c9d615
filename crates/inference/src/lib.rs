//! KServe's two inference protocols: their paths, and translation between their bodies.

mod path;
pub mod translate;

pub use path::{Action, InferencePath, ModelPath, Protocol};
