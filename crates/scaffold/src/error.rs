//! Why no manifest could be written, and what to do about it.

use miette::Diagnostic;
use salver_storage::redact;

use crate::format::Format;

/// Each `uri` is without its secrets.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    #[error("cannot read {uri}")]
    Unreadable {
        uri: String,
        #[source]
        cause: salver_storage::Error,
        #[help]
        help: Option<String>,
    },

    #[error("cannot tell the format of {uri}: {why}")]
    #[diagnostic(help("name it with --format: {}", Format::names()))]
    Unlisted { uri: String, why: &'static str },

    #[error("cannot tell the format of {uri}, which holds {files}")]
    #[diagnostic(help(
        "give the model's own file or folder, or name its format with --format: {}",
        Format::names()
    ))]
    UnknownFormat { uri: String, files: String },

    #[error("{uri} holds more than one model: {files}")]
    #[diagnostic(help("give one of those files, or choose a format with --format"))]
    Ambiguous { uri: String, files: String },

    #[error("the config.json of {uri} is not valid: {cause}")]
    #[diagnostic(help("save or download the model again"))]
    Config { uri: String, cause: String },

    #[error("{name:?} cannot be a service's name")]
    #[diagnostic(help(
        "give --name at most {longest} lower-case letters, digits and hyphens, with a letter first and no \
         hyphen last"
    ))]
    Name { name: String, longest: usize },
}

impl Error {
    pub(crate) fn unreadable(uri: &str, cause: salver_storage::Error) -> Self {
        let help = cause.help().map(|help| help.to_string());
        Self::Unreadable {
            uri: redact(uri),
            cause,
            help,
        }
    }
}
