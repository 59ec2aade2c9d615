//! Short names that are derived from content.

use aws_lc_rs::digest::{self, SHA256};

/// A short name for a list of texts.
pub(crate) fn digest(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let joined = Vec::from_iter(parts.into_iter().map(|part| part.as_ref().to_owned())).join("\0");
    hex(&digest::digest(&SHA256, joined.as_bytes()).as_ref()[..16])
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
