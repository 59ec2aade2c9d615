//! Where a pull keeps its unfinished files.

/// The folder's name. It is inside the destination because a rename cannot cross file systems.
pub(crate) const STAGING: &str = ".salver-partial";
