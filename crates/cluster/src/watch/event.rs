//! What a watch reports.

use std::fmt;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::ApiError;

#[derive(Debug)]
pub enum Event {
    /// The object was listed, created or changed. Each new list repeats the unchanged ones.
    Applied(RawObject),
    /// The object was deleted, or no longer matches the selectors.
    Deleted {
        name: ObjectName,
        /// `None` if the deletion was missed, and is known only from a new list.
        last_state: Option<RawObject>,
    },
    /// The events so far add up to the cluster's current state. It follows every list, and so also
    /// ends every run of [`Event::Stale`].
    Synced {
        /// False if the cluster lacks the kind, which then counts as empty until it is installed.
        is_served: bool,
    },
    /// Changes are being missed, because the connection broke or went silent, or a request failed.
    /// It is repeated for each failed attempt, every few seconds at the most.
    Stale(ApiError),
}

/// An object's namespace and name, in one allocation, since a watch remembers them all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectName(Box<str>);

impl ObjectName {
    pub fn new(namespace: &str, name: &str) -> ObjectName {
        ObjectName([namespace, name].join("/").into())
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.parts().0
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.trim_start_matches('/'))
    }
}

/// An object as the server sent it. Only its name and version have been parsed, so its reader
/// decides what more is worth parsing.
#[derive(Debug)]
pub struct RawObject {
    pub name: ObjectName,
    pub resource_version: String,
    json: Box<str>,
}

impl RawObject {
    pub(super) fn parse(json: &RawValue) -> serde_json::Result<RawObject> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        // A bookmark has only a version.
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Metadata {
            name: String,
            namespace: String,
            resource_version: String,
        }
        let Head { metadata } = serde_json::from_str(json.get())?;
        Ok(RawObject {
            name: ObjectName::new(&metadata.namespace, &metadata.name),
            resource_version: metadata.resource_version,
            json: json.get().into(),
        })
    }

    /// An object from a list may lack `apiVersion` and `kind`.
    pub fn json(&self) -> &str {
        &self.json
    }

    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(&self.json)
    }
}
