//! Writes YAML.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::FlowMap;

/// YAML that kubectl reads back as the same values, with `---` between them.
pub fn to_yaml<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    let document = |value| {
        let options = serde_saphyr::ser_options! {
            compact_list_indent: true,
            min_fold_chars: usize::MAX,
            folded_wrap_chars: usize::MAX,
        };
        // JSON is YAML too, should the writer ever refuse a value.
        serde_saphyr::to_string_with_options(&Layout { value, depth: 0 }, options)
            .unwrap_or_else(|_| format!("{value}\n"))
    };
    values
        .into_iter()
        .map(document)
        .collect::<Vec<_>>()
        .join("---\n")
}

/// Puts a short mapping on one line when it is as deep as only schemas get: a CRD would be mostly
/// indentation.
struct Layout<'a> {
    value: &'a Value,
    depth: usize,
}

impl Serialize for Layout<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const DEEP: usize = 12;
        let inner = |value| Layout {
            value,
            depth: self.depth + 1,
        };
        match self.value {
            Value::Object(entries) if self.depth >= DEEP && fits_one_line(self.value) => {
                FlowMap(entries).serialize(serializer)
            }
            Value::Object(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key, inner(value))))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(inner)),
            scalar => scalar.serialize(serializer),
        }
    }
}

fn fits_one_line(value: &Value) -> bool {
    let json = value.to_string();
    // Between braces kubectl reads `?` as syntax, and the writer does not quote it.
    json.len() <= 160 && !json.contains('?')
}
