//! The variables that configure a pull.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use salver_api::env as vars;

use crate::{Error, Result};

/// Environment variables as a value, so that one process can pull with several sets of credentials.
#[derive(Clone, Default)]
pub struct Env(BTreeMap<String, String>);

impl Env {
    /// The variables of this process, less any that are not UTF-8.
    pub fn from_process() -> Self {
        std::env::vars_os()
            .filter_map(|(k, v)| Some((k.into_string().ok()?, v.into_string().ok()?)))
            .collect()
    }

    /// Adds or replaces a variable.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.insert(name.into(), value.into());
        self
    }

    /// A variable's value. Secrets often end in a newline, so it is trimmed, and a blank one counts
    /// as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// The value of the first of `names` that is set.
    pub(crate) fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    /// A variable that names a file or a folder, in which `~/` is the home folder.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(|path| self.expand(path))
    }

    pub(crate) fn expand(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/")
            .and_then(|rest| self.in_home(rest))
            .unwrap_or_else(|| path.into())
    }

    pub(crate) fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(Path::new(self.get(vars::HOME)?).join(path))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub(crate) fn is_true(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    pub(crate) fn is_false(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|value| value == "0" || value.eq_ignore_ascii_case("false"))
    }

    pub(crate) fn positive<T: FromStr + Default + PartialOrd>(
        &self,
        name: &str,
    ) -> Result<Option<T>> {
        let Some(value) = self.get(name) else {
            return Ok(None);
        };
        match value.parse() {
            Ok(number) if number > T::default() => Ok(Some(number)),
            _ => Err(Error::setting(
                name,
                format!("{value:?} is not a positive whole number, or is too large"),
            )),
        }
    }

    /// The entry of `storage-config` that the pod was given, if it is for one of these types of
    /// store.
    pub(crate) fn storage_config(
        &self,
        types: &[&str],
    ) -> Result<Option<BTreeMap<String, String>>> {
        let mut entry = self.object(vars::STORAGE_CONFIG)?;
        entry.extend(self.object(vars::STORAGE_OVERRIDE_CONFIG)?);
        Ok(entry
            .get("type")
            .is_some_and(|kind| types.contains(&kind.as_str()))
            .then_some(entry))
    }

    /// A variable that holds a JSON object, with its scalars as text.
    pub(crate) fn object(&self, name: &str) -> Result<BTreeMap<String, String>> {
        use serde_json::Value;
        let Some(text) = self.get(name) else {
            return Ok(BTreeMap::new());
        };
        // The parser's message can quote the value, which is usually a secret.
        let fields: Option<BTreeMap<String, Value>> = serde_json::from_str(text)
            .map_err(|_| Error::setting(name, "it is not a JSON object"))?;
        let scalars = fields
            .into_iter()
            .flatten()
            .filter_map(|(key, value)| match value {
                Value::String(text) => Some((key, text)),
                Value::Bool(_) | Value::Number(_) => Some((key, value.to_string())),
                _ => None,
            });
        Ok(scalars.collect())
    }
}

impl<K: Into<String>, V: Into<String>> Extend<(K, V)> for Env {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, variables: I) {
        self.0.extend(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Self {
        let mut env = Self::default();
        env.extend(variables);
        env
    }
}

/// Shows the names only.
impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
