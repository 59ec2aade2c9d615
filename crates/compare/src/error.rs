//! Why there is no comparison.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The place is a file, and maybe a line of it.
    #[error("{place}: {cause}")]
    Input { place: String, cause: String },
    #[error("{side}: {cause}")]
    Side { side: String, cause: String },
}

impl Error {
    pub(crate) fn input(place: impl ToString, cause: impl ToString) -> Self {
        Self::Input {
            place: place.to_string(),
            cause: cause.to_string(),
        }
    }
}
