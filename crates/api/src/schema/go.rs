//! Values as a Go template sees KServe's structs.

use serde_json::Value;

use super::{Schema, Shape};

/// The words that Go does not merely capitalise at the start of a field's name.
const INITIALISMS: [&str; 12] = [
    "API", "CPU", "DNS", "HPA", "HTTP", "KEDA", "KV", "LoRA", "PVC", "UID", "URI", "WVA",
];

impl Schema {
    /// `value` under Go's field names, with an entry for each absent field, so that only a wrong
    /// name is missing.
    pub fn go_view(&self, value: &Value) -> Value {
        match (&self.shape, value) {
            (Shape::Struct(object), Value::Object(_)) => object
                .fields
                .iter()
                .map(|(name, field)| (go_name(name), field.go_view(&value[name])))
                .collect(),
            (Shape::List(item, _), Value::Array(items)) => {
                items.iter().map(|value| item.go_view(value)).collect()
            }
            (Shape::Map(_), Value::Null) => Value::Object(Default::default()),
            (Shape::String, Value::Null) => "".into(),
            (Shape::Boolean, Value::Null) => false.into(),
            // A pointer to zero is true, and prints as 0.
            (Shape::Integer, zero) if *zero == 0 => "0".into(),
            _ => value.clone(),
        }
    }
}

fn go_name(name: &str) -> String {
    let (first, rest) = name.split_at(name.find(char::is_uppercase).unwrap_or(name.len()));
    match INITIALISMS
        .iter()
        .find(|known| known.eq_ignore_ascii_case(first))
    {
        Some(known) => format!("{known}{rest}"),
        None => name[..1].to_uppercase() + &name[1..],
    }
}
