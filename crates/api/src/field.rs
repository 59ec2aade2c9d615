//! Paths to fields, and errors that point at one.

use std::fmt;

/// The way from an object's root to one of its fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
}

impl Path {
    /// A path of keys that hold no dots themselves, such as `spec.predictor`.
    pub fn of(dotted: &str) -> Path {
        Path::default().then(dotted)
    }

    pub fn annotation(key: &str) -> Path {
        Path::of("metadata.annotations").key(key)
    }

    pub fn then(&self, dotted: &str) -> Path {
        self.with(dotted.split('.').map(|key| Step::Key(key.to_owned())))
    }

    pub fn key(&self, key: &str) -> Path {
        self.with([Step::Key(key.to_owned())])
    }

    pub fn index(&self, index: usize) -> Path {
        self.with([Step::Index(index)])
    }

    pub fn join(&self, rest: &Path) -> Path {
        self.with(rest.0.iter().cloned())
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn error(&self, message: impl Into<String>) -> FieldError {
        FieldError {
            path: self.clone(),
            message: message.into(),
        }
    }

    pub(crate) fn push(&mut self, step: Step) {
        self.0.push(step);
    }

    pub(crate) fn pop(&mut self) {
        self.0.pop();
    }

    fn with(&self, steps: impl IntoIterator<Item = Step>) -> Path {
        Path(self.0.iter().cloned().chain(steps).collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Key(key) if !key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) => {
                    write!(f, "[{key:?}]")?;
                }
                Step::Key(key) if position == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
            }
        }
        Ok(())
    }
}

/// Something to say about one field: why it is refused, or why it deserves a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    pub path: Path,
    pub message: String,
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.0.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}: {}", self.path, self.message)
        }
    }
}

impl std::error::Error for FieldError {}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 64;
    if word.len() > LONGEST_NAME {
        return None;
    }

    let word = fold(word);
    let likeness =
        |candidate: &str| strsim::normalized_damerau_levenshtein(&word, &fold(candidate));
    let scored = candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate));
    scored
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// A name without its case and separators, in which spellings of one name differ most often.
pub(crate) fn fold(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}
