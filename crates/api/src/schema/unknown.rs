//! Tells a mistake from a pod field that only a newer Kubernetes knows.
//!
//! A mistake is an error, since the setting would otherwise have no effect. Anything else goes into
//! the pod template with a warning, and the cluster's own API server judges it.

use serde_json::Value;

use super::{Schema, Shape, Struct};
use crate::field::{FieldError, Path, Step, fold, nearest};

/// These belong under `limits` or `requests`, and are often written directly under `resources`.
const RESOURCES: [&str; 3] = ["cpu", "gpu", "memory"];
/// No more warnings than this are given for one object.
const MOST_WARNINGS: usize = 20;

impl Schema {
    /// A warning for each field that [`Schema::conform`] has let pass without knowing it.
    pub fn unknown_fields(&self, value: &Value) -> Vec<FieldError> {
        let mut warnings = Vec::new();
        self.collect_unknown(value, &mut Path::default(), &mut warnings);
        warnings
    }

    fn collect_unknown(&self, value: &Value, path: &mut Path, warnings: &mut Vec<FieldError>) {
        match (&self.shape, value) {
            (Shape::Struct(object), Value::Object(entries)) => {
                for (name, entry) in entries {
                    path.push(Step::Key(name.clone()));
                    if let Some(field) = object.fields.get(name) {
                        field.collect_unknown(entry, path, warnings);
                    } else if object.is_extensible && warnings.len() < MOST_WARNINGS {
                        warnings.push(path.error(warning(object, name)));
                    }
                    path.pop();
                }
            }
            (Shape::List(inner, _), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    path.push(Step::Index(index));
                    inner.collect_unknown(item, path, warnings);
                    path.pop();
                }
            }
            _ => {}
        }
    }
}

impl Struct {
    pub(super) fn nearest_field(&self, name: &str) -> Option<&str> {
        nearest(name, self.fields.keys().map(String::as_str))
    }

    /// The field whose own struct has a field `name`.
    fn parent_of(&self, name: &str) -> Option<&str> {
        let has_it = |field: &Schema| matches!(&field.shape, Shape::Struct(inner) if inner.fields.contains_key(name));
        let mut parents = self
            .fields
            .iter()
            .filter(|(_, field)| has_it(field))
            .map(|(parent, _)| parent.as_str());
        let likeliest = parents
            .clone()
            .find(|parent| ["model", "predictor"].contains(parent));
        likeliest.or(parents.next())
    }
}

/// Whether `name`, which `object` lacks, is neither misspelt nor at the wrong level.
pub(super) fn may_be_newer(name: &str, object: &Struct, ancestors: &[&Struct]) -> bool {
    let is_misplaced = || {
        RESOURCES.contains(&name)
            || object.parent_of(name).is_some()
            || ancestors
                .iter()
                .any(|outer| outer.fields.contains_key(name))
    };
    // Kubernetes often adds a field that is much like an older one, such as `restartPolicyRules`, so
    // only a very near miss counts. It has no reason to imitate KServe's fields.
    let is_misspelt = || {
        object.fields.keys().any(|known| is_near_miss(name, known))
            || nearest(name, object.added.iter().map(String::as_str)).is_some()
    };
    object.is_extensible && is_field_name(name) && !is_misplaced() && !is_misspelt()
}

/// Kubernetes' fields are in lower camel case.
fn is_field_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric())
}

fn is_near_miss(name: &str, known: &str) -> bool {
    let most_edits = if known.len() < 5 { 1 } else { 2 };
    strsim::damerau_levenshtein(&fold(name), &fold(known)) <= most_edits
}

/// The error for the field `name`, which `object` lacks. `meant` is its nearest field.
pub(super) fn message(object: &Struct, name: &str, meant: Option<&str>) -> String {
    match (object.parent_of(name), meant) {
        (Some(parent), _) => format!("unknown field; did you mean to put it under `{parent}`?"),
        (None, Some(meant)) => format!("unknown field; did you mean `{meant}`?"),
        (None, None) if object.fields.len() <= 8 => {
            let fields = Vec::from_iter(object.fields.keys().cloned()).join(", ");
            format!("unknown field; the fields here are {fields}")
        }
        (None, None) => "unknown field".to_owned(),
    }
}

fn warning(object: &Struct, name: &str) -> String {
    let hint = object
        .nearest_field(name)
        .map(|meant| format!("; did you mean `{meant}`?"));
    format!(
        "is not a field of Kubernetes 1.34, and goes into the pod template unchecked{}",
        hint.unwrap_or_default()
    )
}
