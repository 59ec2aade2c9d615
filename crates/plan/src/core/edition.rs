//! Tells a built-in runtime or preset that nobody has edited.
//!
//! The operator replaces such an entry by its own edition. That is an upgrade, and no edit by a
//! user, so it restarts no pod.

use salver_api::{StringMap, keys};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::core::{Object, digest};

const UNANNOTATED: &str = include_str!("../../../../catalog/unannotated.txt");

pub(crate) struct Edition {
    /// Of the spec.
    pub digest: String,
    pub is_built_in: bool,
}

impl Edition {
    pub fn of(object: &Object) -> Option<Edition> {
        #[derive(Deserialize)]
        struct Entry<'a> {
            metadata: Metadata,
            #[serde(borrow)]
            spec: &'a RawValue,
        }
        #[derive(Deserialize)]
        struct Metadata {
            #[serde(default)]
            annotations: StringMap,
        }
        let json = object.json();
        let Entry { metadata, spec } = serde_json::from_str(&json).ok()?;
        let digest = digest(spec.get());
        let is_built_in = match metadata.annotations.get(keys::CATALOG) {
            Some(written) => *written == digest,
            None => UNANNOTATED.lines().any(|line| line == digest),
        };
        Some(Edition {
            digest,
            is_built_in,
        })
    }
}
