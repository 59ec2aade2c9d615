//! Steps through JSON that is known to be valid.

use std::borrow::Cow;

/// The items of a list, or the keys and values of an object in turn.
fn parts(container: &str) -> impl Iterator<Item = &str> {
    let mut rest = container.strip_prefix(['[', '{']).unwrap_or_default();
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        let (value, after) = rest.split_at_checked(length_of_value(rest.as_bytes()))?;
        rest = after;
        Some(value).filter(|value| !value.is_empty())
    })
}

fn length_of_value(text: &[u8]) -> usize {
    let (mut depth, mut at) = (0usize, 0);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => {
                at += 1;
                while let Some(byte) = text.get(at).filter(|byte| **byte != b'"') {
                    at += if *byte == b'\\' { 2 } else { 1 };
                }
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' | b',' | b':' | ..=b' ' if depth == 0 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

/// None unless it is a list.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    parts(if list.starts_with('[') { list } else { "" })
}

/// None unless it is an object. Keys are still quoted.
pub(super) fn fields(object: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut parts = parts(if object.starts_with('{') { object } else { "" });
    std::iter::from_fn(move || Some((parts.next()?, parts.next()?)))
}

/// The fields of an object, or the items of a list under the key `null`.
pub(super) fn members(value: &str) -> impl Iterator<Item = (&str, &str)> {
    fields(value).chain(items(value).map(|item| ("null", item)))
}

/// What a string says. Any other value stays as it is.
pub(super) fn unquoted(value: &str) -> Cow<'_, str> {
    match value
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(inside) if inside.contains('\\') => {
            serde_json::from_str(value).map_or(inside.into(), Cow::Owned)
        }
        inside => inside.unwrap_or(value).into(),
    }
}

pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
