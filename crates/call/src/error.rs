//! Why a model could not be called.

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    /// The next step.
    pub help: Option<String>,
}

impl Error {
    pub fn new(message: impl ToString) -> Self {
        Self {
            message: message.to_string(),
            help: None,
        }
    }

    /// The place is a model, or a file and maybe a line of it.
    pub fn at(place: impl ToString, cause: impl ToString) -> Self {
        Self::new(format!("{}: {}", place.to_string(), cause.to_string()))
    }

    pub fn help(self, help: impl ToString) -> Self {
        Self {
            help: Some(help.to_string()),
            ..self
        }
    }
}

impl From<salver_inspect::Error> for Error {
    fn from(error: salver_inspect::Error) -> Self {
        let help = match &error {
            salver_inspect::Error::Request(_, cause) if cause.is_forbidden() => {
                Some("ask for the role `edit` in that namespace")
            }
            _ => error.help(),
        };
        Self {
            help: help.map(str::to_owned),
            message: error.to_string(),
        }
    }
}
