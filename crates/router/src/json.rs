//! The little that a router does with JSON. It copies text and builds no values, so no depth can
//! exhaust the stack.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

pub(crate) fn is_valid(bytes: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(bytes).is_ok()
}

/// `None` unless it is JSON.
pub(crate) fn text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    is_valid(bytes).then(|| {
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
    })
}

pub(crate) fn is_object_or_null(bytes: &[u8]) -> bool {
    matches!(bytes.trim_ascii_start(), [b'{' | b'n', ..]) && is_valid(bytes)
}

/// `{"error": TEXT}`, with the start of an error that came as text.
pub(crate) fn error(text: &[u8]) -> Bytes {
    let start = String::from_utf8_lossy(&text[..text.len().min(4096)]);
    serde_json::json!({"error": start.trim()})
        .to_string()
        .into()
}

/// Keys and values are JSON already.
pub(crate) fn object(fields: &BTreeMap<&str, &[u8]>) -> Bytes {
    let mut text = Vec::with_capacity(
        fields
            .iter()
            .map(|(key, value)| key.len() + value.len() + 2)
            .sum::<usize>()
            + 2,
    );
    text.push(b'{');
    for (key, value) in fields {
        if text.len() > 1 {
            text.push(b',');
        }
        [key.as_bytes(), b":", value.trim_ascii()]
            .iter()
            .for_each(|part| text.extend_from_slice(part));
    }
    text.push(b'}');
    text.into()
}

/// `{"instances": PREDICTIONS}`, if `data` is an object with a list of at least one prediction.
pub(crate) fn predictions_as_instances(data: &[u8]) -> Option<Bytes> {
    let mut reader = serde_json::Deserializer::from_slice(data);
    let list = reader.deserialize_map(Predictions).ok()??.get();
    reader.end().ok()?;
    let is_empty = list.strip_prefix('[')?.trim_ascii_start().starts_with(']');
    (!is_empty).then(|| object(&BTreeMap::from([(r#""instances""#, list.as_bytes())])))
}

struct Predictions;

impl<'a> Visitor<'a> for Predictions {
    type Value = Option<&'a RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut fields: M) -> Result<Self::Value, M::Error> {
        let mut found = None;
        while let Some((key, value)) = fields.next_entry::<String, &RawValue>()? {
            // KServe's router takes the key in any case, and the last of several.
            if key.eq_ignore_ascii_case("predictions") {
                found = Some(value);
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i64>().prop_map(Value::from),
            ".{0,4}".prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 16, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec(("predictions|[a-c\"]", inner), 0..3)
                    .prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn working_on_text_gives_what_working_on_values_would(value in values(), cut in 1..9usize) {
            let (text, read) = (format!(" {value:#}\n"), |bytes: Bytes| serde_json::from_slice::<Value>(&bytes).unwrap());
            let list = value["predictions"].as_array().filter(|list| !list.is_empty());
            prop_assert_eq!(predictions_as_instances(text.as_bytes()).map(read), list.map(|list| json!({"instances": list})));
            prop_assert_eq!(is_object_or_null(text.as_bytes()), value.is_object() || value.is_null());
            let joined = object(&BTreeMap::from([("\"a\"", text.as_bytes()), ("\"b\"", b"1")]));
            prop_assert_eq!(read(joined), json!({"a": value, "b": 1}));
            let broken = &text.as_bytes()[..text.len().saturating_sub(cut + 1)];
            prop_assert!(!is_object_or_null(broken) && predictions_as_instances(broken).is_none());
        }
    }

    #[test]
    fn any_depth_is_read() {
        let list = "[".repeat(500_000) + &"]".repeat(500_000);
        let data = format!(r#"{{"predictions": {list}}}"#);
        assert!(is_object_or_null(data.as_bytes()));
        assert!(
            predictions_as_instances(data.as_bytes()).unwrap()
                == format!(r#"{{"instances":{list}}}"#)
        );
    }
}
