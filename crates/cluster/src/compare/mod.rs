//! Compares a planned child with the live object, for the operator and for `diff` alike.

mod drift;
mod managed_fields;
mod ownership;

pub use drift::covers;
pub use managed_fields::claimed_fields;
pub use ownership::{ownership_conflict, stamped};
