//! Why a piece of the operator's work failed. It is tried again.

use salver_cluster::ApiError;
use salver_cluster::cache::FetchError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TaskError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error("the object was deleted meanwhile")]
    Deleted,
    #[error("the object keeps changing")]
    KeepsChanging,
    #[error("{0}")]
    Certificate(String),
    #[error("the pass panicked")]
    Panicked,
}

impl TaskError {
    pub fn is_conflict(&self) -> bool {
        matches!(self, TaskError::Api(error) if error.is_conflict())
    }
}

impl From<rcgen::Error> for TaskError {
    fn from(error: rcgen::Error) -> TaskError {
        TaskError::Certificate(error.to_string())
    }
}
