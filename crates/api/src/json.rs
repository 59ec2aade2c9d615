//! Reads objects that stay untyped, where a missing field is an empty one.

use serde_json::Value;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn each(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map(|list| list.iter()).unwrap_or_default()
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// What `to_string` gives, without its detour through a formatter for each token.
pub fn compact(value: &Value) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
