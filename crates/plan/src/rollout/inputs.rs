//! Digests of what users wrote. They are stored, and compared by later releases, so what goes into
//! them never changes.

use std::collections::BTreeMap;

use salver_api::json::compact;
use salver_api::keys;
use serde_json::{Value, json};

use crate::core::edition::Edition;
use crate::core::{Key, View, digest};

/// The fields of a spec that say how many pods there are, and not what is in them.
const COUNTS: [&str; 10] = [
    "autoScaling",
    "canaryTrafficPercent",
    "maxReplicas",
    "minReplicas",
    "replicas",
    "scaleMetric",
    "scaleMetricType",
    "scaleTarget",
    "scaling",
    "trafficPercent",
];

/// A digest of the service. Unlike its generation, this survives a restore.
pub(super) fn service(owner: &Value, left_out: &[&str]) -> String {
    let written = |field: &str| {
        let pairs = owner["metadata"][field].as_object().into_iter().flatten();
        BTreeMap::from_iter(
            pairs
                .filter(|(key, _)| !keys::is_bookkeeping(key) && !left_out.contains(&key.as_str())),
        )
    };
    let mut spec = owner["spec"].clone();
    drop_counts(&mut spec, 2);
    digest(compact(&json!([
        spec,
        written("labels"),
        written("annotations")
    ])))
}

/// Removes [`COUNTS`] from the spec itself, its components and its canaries' predictors.
fn drop_counts(value: &mut Value, depth: usize) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_counts(item, depth)),
        Value::Object(fields) => {
            fields.retain(|name, _| !COUNTS.contains(&name.as_str()));
            fields
                .values_mut()
                .filter(|_| depth > 0)
                .for_each(|field| drop_counts(field, depth - 1));
        }
        _ => {}
    }
}

/// Digests of a workload's runtime or configs.
pub(super) struct Sources {
    /// What users wrote. Of a built-in entry, that is only the choice of it.
    pub written: String,
    /// The editions of the built-in ones, which change with an upgrade as the planner does.
    pub built_in: String,
}

pub(super) fn sources(sources: impl IntoIterator<Item = Key>, view: &View) -> Sources {
    let (mut written, mut built_in) = (String::new(), String::new());
    for key in sources {
        match view.get(&key).and_then(|object| Edition::of(&object)) {
            Some(edition) if edition.is_built_in => {
                written += &format!("{}/{key}\n", key.namespace);
                built_in += &edition.digest;
            }
            edition => written.extend(edition.map(|it| it.digest)),
        }
    }
    Sources {
        written: digest(written),
        built_in,
    }
}
