//! GJSON's modifiers, such as `@keys`.

use std::collections::HashMap;

use super::text::{fields, items, members, quoted, unquoted};
use super::{Found, NOTHING, Search};
use crate::json;

pub(super) fn apply<'a>(
    search: &mut Search,
    name: &str,
    argument: &str,
    value: &'a str,
) -> Found<'a> {
    let is_set = |option: &str| {
        fields(argument).any(|(key, flag)| unquoted(key) == option && flag == "true")
    };
    let (is_list, is_object) = (value.starts_with('['), value.starts_with('{'));
    let is_scalar = !is_list && !is_object && !value.is_empty();
    let all = || members(value).chain(is_scalar.then_some(("null", value)));
    Ok(match name {
        ".." => list([value]),
        "keys" => list(all().map(|(key, _)| key)),
        "values" => list(all().map(|(_, value)| value)),
        "tostr" => quoted(value),
        "fromstr" => match unquoted(value).trim_ascii() {
            inner if json::is_valid(inner.as_bytes()) && value != "null" => inner.to_owned(),
            _ => return NOTHING,
        },
        "reverse" if is_list => list(Vec::from_iter(items(value)).into_iter().rev()),
        "reverse" if is_object => object(Vec::from_iter(fields(value)).into_iter().rev()),
        "flatten" if is_list => {
            let (mut flat, mut open) = (String::new(), vec![items(value)]);
            let levels = if is_set("deep") { usize::MAX } else { 2 };
            while let Some(level) = open.last_mut() {
                match level.next() {
                    Some(item) if item.starts_with('[') && open.len() < levels => {
                        search.spend(item.len())?;
                        open.push(items(item));
                    }
                    Some(item) => search.append(&mut flat, "", item)?,
                    None => _ = open.pop(),
                }
            }
            format!("[{flat}]")
        }
        "join" if is_list && is_set("preserve") => object(items(value).flat_map(fields)),
        "join" if is_list => {
            let mut last: HashMap<_, _> = items(value)
                .flat_map(fields)
                .map(|(key, it)| (unquoted(key), it))
                .collect();
            object(
                items(value)
                    .flat_map(fields)
                    .filter_map(|(key, _)| Some((key, last.remove(&unquoted(key))?))),
            )
        }
        "group" if is_object => {
            let mut groups: Vec<String> = Vec::new();
            for (key, column) in fields(value) {
                for (index, item) in items(column).enumerate() {
                    groups.resize(groups.len().max(index + 1), String::new());
                    search.append(&mut groups[index], &format!("{key}:"), item)?;
                }
            }
            list(groups.iter().map(|group| format!("{{{group}}}")))
        }
        "group" => return NOTHING,
        // `@this`, and those that check or change only the spacing.
        _ => return Ok(value.into()),
    }
    .into())
}

fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    enclose('[', items, ']')
}

fn object<'a>(fields: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    enclose(
        '{',
        fields.map(|(key, value)| format!("{key}:{value}")),
        '}',
    )
}

fn enclose(open: char, parts: impl IntoIterator<Item = impl AsRef<str>>, close: char) -> String {
    let mut text = String::from(open);
    for part in parts {
        text.extend([if text.len() > 1 { "," } else { "" }, part.as_ref()]);
    }
    text.push(close);
    text
}
