//! The keys under `salver.dev/`. A misspelt key is rejected, since it would be ignored and leave
//! its service with a default.

use salver_api::field::{Path, nearest};
use salver_api::{annotations, keys};
use serde_json::Value;

use super::Findings;

/// The keys that Salver itself puts on objects of its kinds.
const OURS: [&str; 7] = [
    keys::ALLOCATED,
    keys::APPLIED,
    keys::CATALOG,
    keys::IMPORTED,
    keys::MADE_FOR,
    keys::PROBE_LABEL,
    keys::STATE,
];
const PLACES: [&str; 6] = [
    "metadata",
    "spec",
    "spec.predictor",
    "spec.transformer",
    "spec.explainer",
    "spec.prefill",
];

/// A key that `old` has in the same place passes, so that an object that is already stored can
/// still be updated.
pub(super) fn check(object: &Value, old: Option<&Value>, findings: &mut Findings) {
    fn name(key: &str) -> &str {
        &key[keys::SALVER_PREFIX.len()..]
    }
    let settings = annotations::SALVERS.map(|(key, _)| key);
    for (place, field) in PLACES
        .into_iter()
        .flat_map(|place| [(place, "annotations"), (place, "labels")])
    {
        let pointer = format!("/{}/{field}", place.replace('.', "/"));
        let written = object
            .pointer(&pointer)
            .and_then(Value::as_object)
            .into_iter()
            .flat_map(|all| all.keys());
        let is_new = |key: &&String| {
            old.and_then(|old| old.pointer(&pointer)?.get(key))
                .is_none()
        };
        for key in written
            .filter(|key| key.starts_with(keys::SALVER_PREFIX))
            .filter(is_new)
        {
            let objection = match nearest(name(key), settings.map(name)) {
                _ if OURS.contains(&key.as_str()) => continue,
                Some(known) if known == name(key) && pointer == "/metadata/annotations" => continue,
                Some(known) if known == name(key) => {
                    "has no effect here; it belongs in metadata.annotations".to_owned()
                }
                Some(meant) => format!(
                    "is no key of Salver's; did you mean {}{meant}?",
                    keys::SALVER_PREFIX
                ),
                None => format!("is no key of Salver's, which has {}", settings.join(", ")),
            };
            findings.reject(&Path::of(place).key(field).key(key), objection);
        }
    }
}
