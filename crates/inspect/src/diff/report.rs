//! The result of a diff, as types and as text.

use std::fmt;

use salver_plan::Key;
use serde::Serialize;

use super::fields::Field;
use crate::naming::{serialize_key, title};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    Delete,
    /// Another object has the name, or the API server would reject the write.
    Conflict,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    #[serde(flatten, serialize_with = "serialize_key")]
    pub key: Key,
    pub action: Action,
    /// Whether running pods would be replaced or stopped.
    pub restarts: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

/// What would change for one service, graph or cache.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten, serialize_with = "serialize_key")]
    pub key: Key,
    #[serde(skip)]
    pub is_ready: bool,
    /// Why it cannot be planned. Its children then stay as they are.
    pub failure: Option<String>,
    pub changes: Vec<Change>,
    /// What waits for an edit of the service, or for `salver rollout update`.
    #[serde(rename = "held")]
    pub pending: Vec<Change>,
}

impl Change {
    pub(super) fn new(key: &Key, action: Action) -> Change {
        Change {
            key: key.clone(),
            action,
            restarts: false,
            fields: Vec::new(),
            cause: None,
        }
    }

    pub(super) fn conflict(key: &Key, cause: String) -> Change {
        Change {
            cause: Some(cause),
            ..Change::new(key, Action::Conflict)
        }
    }

    pub fn summary(&self) -> String {
        let (verb, effect) = match self.action {
            Action::Create => ("create", ""),
            Action::Update => ("update", "  [restarts pods]"),
            Action::Delete => ("delete", "  [stops pods]"),
            Action::Conflict => return self.cause.clone().unwrap_or_default(),
        };
        let effect = if self.restarts { effect } else { "" };
        format!("{verb} {}{effect}", self.key)
    }
}

impl Report {
    /// Whether the operator would fail to carry it out.
    pub fn fails(&self) -> bool {
        let mut changes = self.changes.iter().chain(&self.pending);
        self.failure.is_some() || changes.any(|change| change.action == Action::Conflict)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.failure.is_none() && self.changes.is_empty() && self.pending.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", title(&self.key))?;
        if let Some(cause) = &self.failure {
            writeln!(f, "  cannot be planned: {cause}")?;
        }
        for (changes, prefix) in [(&self.changes, ""), (&self.pending, "pending: ")] {
            for change in changes {
                writeln!(f, "  {prefix}{}", change.summary())?;
                for field in &change.fields {
                    writeln!(f, "      {field}")?;
                }
            }
        }
        Ok(())
    }
}
