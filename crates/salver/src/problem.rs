//! An error or a warning about a manifest, for people and for programs.

use std::fmt;

use salver_api::field::Path;
use salver_api::manifest::{Origin, ReadError};
use salver_plan::offline::Finding;
use serde_json::{Value, json};

#[derive(Default)]
pub struct Problem {
    pub is_error: bool,
    /// Less than a warning: the manifest is right as it is.
    pub is_note: bool,
    pub file: String,
    pub line: Option<u64>,
    /// As in `InferenceService iris`.
    pub object: Option<String>,
    pub field: Option<String>,
    pub message: String,
    pub help: Option<&'static str>,
}

impl Problem {
    /// A warning about an object, on the line of `field`.
    pub fn at(
        origin: &Origin,
        field: &Path,
        object: impl ToString,
        message: impl ToString,
    ) -> Self {
        Self {
            file: origin.file().to_owned(),
            line: origin.line(field),
            object: Some(object.to_string()),
            message: message.to_string(),
            ..Self::default()
        }
    }

    /// An error about a whole file or folder.
    pub fn of_file(file: impl ToString, message: impl ToString) -> Self {
        Self {
            is_error: true,
            file: file.to_string(),
            message: message.to_string(),
            ..Self::default()
        }
    }

    fn level(&self) -> &'static str {
        match (self.is_error, self.is_note) {
            (true, _) => "error",
            (_, true) => "note",
            _ => "warning",
        }
    }

    pub fn to_json(&self) -> Value {
        let Self {
            file,
            line,
            object,
            field,
            message,
            help,
            ..
        } = self;
        json!({
            "level": self.level(),
            "file": file,
            "line": line,
            "object": object,
            "field": field,
            "message": message,
            "help": help,
        })
    }
}

impl From<&Finding> for Problem {
    fn from(
        Finding {
            is_error,
            origin,
            subject,
            field,
        }: &Finding,
    ) -> Self {
        let path = Some(field.path.to_string()).filter(|path| !path.is_empty());
        Self {
            is_error: *is_error,
            field: path,
            ..Self::at(origin, &field.path, subject, &field.message)
        }
    }
}

impl From<ReadError> for Problem {
    fn from(ReadError { file, line, cause }: ReadError) -> Self {
        Self {
            line,
            ..Self::of_file(file, cause)
        }
    }
}

/// As compilers print it, so that editors can jump to the line.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        write!(f, ": {}: ", self.level())?;
        self.object
            .iter()
            .chain(&self.field)
            .try_for_each(|part| write!(f, "{part}: "))?;
        write!(f, "{}", self.message)?;
        self.help
            .iter()
            .try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}
