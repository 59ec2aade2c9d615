//! The test in a query, such as `>10` or `%"red*"`. The value's type says how the other side is
//! read.

use std::cmp::Ordering;

use salver_api::graph::condition::Query;

use super::text::unquoted;

/// `value` is empty when the query's path found nothing.
pub(super) fn passes(
    value: &str,
    Query {
        operator,
        value: wanted,
        ..
    }: &Query,
) -> bool {
    if let Some(quality) = wanted.strip_prefix('~') {
        return has_quality(value, quality)
            .is_some_and(|has| is_ordered(operator, Some(has.cmp(&true))));
    }
    match (value.as_bytes().first(), *operator) {
        (None, _) => false,
        (_, "") => true,
        (Some(b'"'), "%") => is_like(&unquoted(value), wanted),
        (Some(b'"'), "!%") => !is_like(&unquoted(value), wanted),
        (Some(b'"'), _) => is_ordered(operator, Some((*unquoted(value)).cmp(wanted))),
        (Some(b't'), ">=") | (Some(b'f'), "<=") => true,
        (Some(b't' | b'f'), _) => is_ordered(
            operator,
            wanted
                .parse()
                .ok()
                .map(|wanted| (value == "true").cmp(&wanted)),
        ),
        (Some(b'n' | b'[' | b'{'), _) => false,
        _ => is_ordered(operator, number(value).partial_cmp(&number(wanted))),
    }
}

fn is_ordered(operator: &str, order: Option<Ordering>) -> bool {
    match (operator, order) {
        ("!=", _) => order != Some(Ordering::Equal),
        (_, Some(Ordering::Equal)) => matches!(operator, "=" | "==" | "<=" | ">="),
        (_, Some(Ordering::Less)) => matches!(operator, "<" | "<="),
        (_, Some(Ordering::Greater)) => matches!(operator, ">" | ">="),
        (_, None) => false,
    }
}

fn number(text: &str) -> f64 {
    text.parse().unwrap_or_default()
}

/// For `~true`, `~false`, `~null` and `~*`.
fn has_quality(value: &str, quality: &str) -> Option<bool> {
    let is_null = matches!(value, "" | "null");
    let spelt = |words: [&str; 3]| {
        words
            .iter()
            .any(|word| unquoted(value).eq_ignore_ascii_case(word))
    };
    let amount = value.parse::<f64>().ok();
    match quality {
        "*" => Some(!value.is_empty()),
        "null" => Some(is_null),
        "true" => Some(spelt(["true", "t", "1"]) || amount.is_some_and(|amount| amount != 0.0)),
        "false" => Some(spelt(["false", "f", "0"]) || amount == Some(0.0) || is_null),
        _ => None,
    }
}

/// `*` stands for any text and `?` for one character. Only the last `*` is ever tried anew, so no
/// text makes it slow.
pub(super) fn is_like(text: &str, pattern: &str) -> bool {
    let (mut text, mut pattern, mut retry) = (text.chars(), pattern.chars(), None);
    loop {
        let agrees = match pattern.next() {
            Some('*') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some('?') => text.next().is_some(),
            Some('\\') => pattern
                .next()
                .is_some_and(|letter| text.next() == Some(letter)),
            Some(letter) => text.next() == Some(letter),
            None if text.as_str().is_empty() => return true,
            None => false,
        };
        if !agrees {
            let Some((later, after_star)) = &mut retry else {
                return false;
            };
            if later.next().is_none() {
                return false;
            }
            (text, pattern) = (later.clone(), after_star.clone());
        }
    }
}
