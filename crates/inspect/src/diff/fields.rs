//! The fields in which two objects differ.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

const LONGEST_VALUE: usize = 160;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Field {
    pub path: String,
    /// Null where it is absent.
    pub from: Value,
    pub to: Value,
}

pub(super) fn between(from: &Value, to: &Value) -> Vec<Field> {
    let mut found = Vec::new();
    walk("", from, to, &mut found);
    found
}

/// The names of a list's items, if they tell those apart.
fn names(list: &[Value]) -> Option<Vec<&str>> {
    let names: Vec<_> = list
        .iter()
        .map(|item| item["name"].as_str())
        .collect::<Option<_>>()?;
    (BTreeSet::from_iter(&names).len() == names.len()).then_some(names)
}

fn walk(path: &str, from: &Value, to: &Value, found: &mut Vec<Field>) {
    let mut note = |path: String, from, to| found.push(Field { path, from, to });
    match (from, to) {
        _ if from == to => {}
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            for key in BTreeSet::from_iter(
                [from, to]
                    .into_iter()
                    .filter_map(Value::as_object)
                    .flat_map(|it| it.keys()),
            ) {
                walk(
                    format!("{path}.{key}").trim_start_matches('.'),
                    &from[key],
                    &to[key],
                    found,
                );
            }
        }
        (Value::Array(old), Value::Array(new)) => match names(old).zip(names(new)) {
            Some((before, after)) => {
                let common = |one: &[&str], other: &[&str]| {
                    json!(Vec::from_iter(one.iter().filter(|it| other.contains(it))))
                };
                if common(&before, &after) != common(&after, &before) {
                    note(format!("{path} (order)"), json!(before), json!(after));
                }
                for name in BTreeSet::from_iter(before.iter().chain(&after)) {
                    let [old, new] =
                        [old, new].map(|list| list.iter().find(|item| item["name"] == *name));
                    match old.zip(new) {
                        Some((old, new)) => walk(&format!("{path}[{name}]"), old, new, found),
                        None => found.push(Field {
                            path: format!("{path}[{name}]"),
                            from: json!(old),
                            to: json!(new),
                        }),
                    }
                }
            }
            None if old.len() == new.len() => {
                (old.iter().zip(new).enumerate())
                    .for_each(|(at, (old, new))| walk(&format!("{path}[{at}]"), old, new, found));
            }
            None => note(path.to_owned(), from.clone(), to.clone()),
        },
        _ => note(path.to_owned(), from.clone(), to.clone()),
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |value: &Value| match value.to_string() {
            _ if value.is_null() => "(none)".to_owned(),
            text if text.len() > LONGEST_VALUE => {
                format!("{}...", &text[..text.floor_char_boundary(LONGEST_VALUE)])
            }
            text => text,
        };
        write!(
            f,
            "{}: {} -> {}",
            self.path,
            shown(&self.from),
            shown(&self.to)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_are_matched_by_name_and_their_order_counts() {
        let from = json!({
            "env": [{"name": "A", "value": "1"}, {"name": "B"}, {"name": "C"}],
            "args": ["x"],
            "same": 1,
        });
        let to = json!({
            "env": [{"name": "B"}, {"name": "A", "value": "2"}],
            "args": ["x", "y"],
            "same": 1,
            "empty": {},
        });
        let lines = Vec::from_iter(between(&from, &to).iter().map(ToString::to_string));
        let expected = [
            r#"args: ["x"] -> ["x","y"]"#,
            r#"env (order): ["A","B","C"] -> ["B","A"]"#,
            r#"env[A].value: "1" -> "2""#,
            r#"env[C]: {"name":"C"} -> (none)"#,
        ];
        assert_eq!(lines, expected);
    }
}
