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

/// At most so many characters of a user's or a model's text, on one line.
pub(crate) fn excerpt(text: &str, most: usize) -> String {
    let mut characters = text
        .chars()
        .map(|it| if it.is_control() { ' ' } else { it });
    let start = String::from_iter(characters.by_ref().take(most));
    start + characters.next().map_or("", |_| "…")
}
