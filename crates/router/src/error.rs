//! Why a request gets no step's response. None of these holds a header, a body, or more of a URL
//! than its origin.

use crate::BODY_LIMIT;

#[derive(Debug, thiserror::Error)]
pub(crate) enum GraphError {
    /// In KServe's words, which callers may look for.
    #[error("None of the routes matched with the switch condition")]
    NoMatch,
    #[error("node {0:?} has no steps")]
    Empty(String),
    #[error("the responses of node {0:?} are together over the limit of {limit} MiB", limit = BODY_LIMIT >> 20)]
    TooLarge(String),
    #[error("{step}: {cause}")]
    Step { step: String, cause: String },
}
