//! Allow and ignore patterns.

use glob::Pattern;
use salver_api::env as vars;
use serde_json::Value;

use crate::{Env, Error, Result};

/// Chooses files by their path in the model, with shell patterns in which `*` also matches `/`.
#[derive(Clone, Default)]
pub(crate) struct Filter {
    allow: Vec<Pattern>,
    ignore: Vec<Pattern>,
}

impl Filter {
    pub fn from_env(env: &Env) -> Result<Self> {
        Ok(Self {
            allow: patterns(env, vars::STORAGE_ALLOW_PATTERNS)?,
            ignore: patterns(env, vars::STORAGE_IGNORE_PATTERNS)?,
        })
    }

    /// Keeps the items that pass. A model of no files is an error, which says whether the patterns
    /// are to blame.
    pub fn select<T>(&self, mut items: Vec<T>, path: impl Fn(&T) -> &str) -> Result<Vec<T>> {
        let listed = items.len();
        items.retain(|item| self.passes(path(item)));
        match (listed, items.len()) {
            (0, _) => Err(Error::Empty),
            (_, 0) => Err(Error::AllFiltered(listed)),
            _ => Ok(items),
        }
    }

    /// The patterns, in a form that differs whenever they do.
    pub fn describe(&self) -> String {
        format!(
            "{:?}",
            [&self.allow, &self.ignore]
                .map(|list| Vec::from_iter(list.iter().map(Pattern::as_str)))
        )
    }

    pub fn passes(&self, path: &str) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(path));
        (self.allow.is_empty() || any(&self.allow)) && !any(&self.ignore)
    }
}

/// Reads a JSON list, a JSON string or a list with commas.
fn patterns(env: &Env, name: &str) -> Result<Vec<Pattern>> {
    let text = env.get(name).unwrap_or_default();
    let items = match serde_json::from_str(text) {
        Ok(Value::String(one)) => vec![one],
        _ => serde_json::from_str(text)
            .unwrap_or_else(|_| text.split(',').map(str::to_owned).collect()),
    };
    let items = items
        .iter()
        .map(|item| item.trim())
        .filter(|item| !item.is_empty());
    items
        .map(|item| {
            compile(item).map_err(|error| Error::setting(name, format!("{item:?}: {}", error.msg)))
        })
        .collect()
}

fn compile(pattern: &str) -> Result<Pattern, glob::PatternError> {
    let mut pattern = pattern.to_owned();
    if pattern.ends_with('/') {
        pattern.push('*');
    }
    // To Python's fnmatch, which defines these patterns, `**` is just `*`.
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    Pattern::new(&pattern)
}
