//! Joining callers' instances, and dividing the predictions. Rows are checked to be JSON and then
//! moved as bytes, so no number is rounded and no tree is built.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// One or more JSON values with commas between them: an array without its brackets.
#[derive(Clone, Debug)]
pub(super) struct Rows {
    pub text: Bytes,
    pub count: usize,
}

/// A request with more than this beside its instances would gain nothing from a batch.
const MOST_OTHER_BYTES: usize = 64 << 10;

impl Rows {
    /// The instances, and the other fields in a form that two requests share if they agree:
    /// `,"a":1,"b":[2]`, in order of name and without spaces. `None` for a request that has nothing
    /// to batch, such as one with `inputs`.
    pub fn of_request(body: &Bytes) -> Result<Option<(Self, Bytes)>, String> {
        #[derive(Deserialize)]
        struct Request<'a> {
            #[serde(borrow)]
            instances: Option<Ends<'a>>,
        }
        let invalid = |cause| format!("the body is not a V1 request: {cause}");
        let (text, count) = match object::<Request>(body).map_err(invalid)?.instances {
            Some(Ends(Some((first, last)), count)) => (span(body, first, last), count),
            Some(_) => return Err("the request has no `instances` to batch".to_owned()),
            None => return Ok(None),
        };
        if body.len() - text.len() > MOST_OTHER_BYTES {
            return Ok(None);
        }
        let start = text.as_ptr().addr() - body.as_ptr().addr();
        let rest = without_spaces(
            body[..start]
                .iter()
                .chain(&body[start + text.len()..])
                .copied(),
        );
        let fields = object::<BTreeMap<String, &RawValue>>(&rest).map_err(invalid)?;
        let fields = fields.into_iter().filter(|(name, _)| name != "instances");
        let fields = String::from_iter(
            fields.map(|(name, value)| format!(",{}:{value}", Value::from(name))),
        );
        Ok(Some((
            Self {
                text: body.slice_ref(text),
                count,
            },
            fields.into(),
        )))
    }
}

fn without_spaces(json: impl Iterator<Item = u8>) -> Vec<u8> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let matters = |byte: &u8| {
        is_in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        is_in_string || !byte.is_ascii_whitespace()
    };
    json.filter(matters).collect()
}

/// The request for all of these rows, in order, with the `fields` that their requests share.
pub(super) fn join<'a>(callers: impl Iterator<Item = &'a Rows> + Clone, fields: &[u8]) -> Vec<u8> {
    let mut body = Vec::with_capacity(
        callers
            .clone()
            .map(|rows| rows.text.len() + 1)
            .sum::<usize>()
            + fields.len()
            + 16,
    );
    body.extend_from_slice(br#"{"instances":["#);
    for (index, rows) in callers.enumerate() {
        body.extend((index > 0).then_some(b','));
        body.extend_from_slice(&rows.text);
    }
    body.extend([b"]", fields, b"}"].concat());
    body
}

/// The predictions of each caller, given how many instances each sent.
pub(super) fn divide(
    body: &[u8],
    counts: impl Iterator<Item = usize> + Clone,
) -> Result<Vec<&[u8]>, String> {
    #[derive(Deserialize)]
    struct Response<'a> {
        #[serde(borrow)]
        predictions: Vec<&'a RawValue>,
    }
    let Response { predictions } = object(body)
        .map_err(|cause| format!("the model's response is not in V1's form: {cause}"))?;
    let (given, wanted) = (predictions.len(), counts.clone().sum::<usize>());
    if given != wanted {
        return Err(format!(
            "the model gave {given} predictions for {wanted} instances"
        ));
    }
    let mut next = 0;
    let parts = counts.map(|count| {
        next += count;
        span(body, predictions[next - count], predictions[next - 1])
    });
    Ok(parts.collect())
}

/// The response to one caller.
pub(super) fn success(batch_id: &str, predictions: &[u8]) -> Vec<u8> {
    [
        br#"{"message":"","batchId":""#,
        batch_id.as_bytes(),
        br#"","predictions":["#,
        predictions,
        b"]}",
    ]
    .concat()
}

pub(super) fn failure(message: &str) -> Vec<u8> {
    format!(
        r#"{{"message":{},"batchId":"","predictions":null}}"#,
        Value::from(message)
    )
    .into_bytes()
}

/// serde would also take an array for a struct.
fn object<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, String> {
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err("it is not a JSON object".to_owned());
    }
    serde_json::from_slice(body).map_err(|error| {
        // The message quotes a misplaced string, however long.
        let message = error.to_string();
        if message.len() < 200 {
            message
        } else {
            format!("a value has the wrong type at line {}", error.line())
        }
    })
}

/// From the start of one value of `body` to the end of a later one.
fn span<'a>(body: &'a [u8], first: &RawValue, last: &RawValue) -> &'a [u8] {
    let offset = |value: &RawValue| value.get().as_ptr().addr() - body.as_ptr().addr();
    &body[offset(first)..offset(last) + last.get().len()]
}

/// An array's first and last value, and its length. A list of all would be eight times the size of
/// `[0,0,…]`.
struct Ends<'a>(Option<(&'a RawValue, &'a RawValue)>, usize);

impl<'de: 'a, 'a> Deserialize<'de> for Ends<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Ends(None, 0))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Ends<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`instances` to be an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut values: A) -> Result<Self, A::Error> {
        while let Some(value) = values.next_element::<&RawValue>()? {
            self = Ends(
                Some((self.0.map_or(value, |(first, _)| first), value)),
                self.1 + 1,
            );
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn row() -> impl Strategy<Value = Value> {
        let text = || r#"[\[\]{},:"\\ aé\n]{0,6}"#;
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i64>().prop_map(Value::from),
            text().prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 12, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                (text(), inner).prop_map(|(key, value)| json!({key: value})),
            ]
        })
    }

    fn parse(body: &str) -> (Rows, Bytes) {
        Rows::of_request(&body.to_owned().into()).unwrap().unwrap()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn other_fields_reach_the_model_and_agree_only_when_equal(one in row(), other in row()) {
            let spaced = parse(&format!("{{ \"z\": {one:#}, \"instances\": [ 1 ], \"a\\\"\": 2 }}"));
            let dense = |z| parse(&json!({"a\"": 2, "instances": [3], "z": z}).to_string()).1;
            prop_assert_eq!(&spaced.1, &dense(&one));
            prop_assert_eq!(spaced.1 == dense(&other), one == other);
            let batch: Value = serde_json::from_slice(&join([spaced.0].iter(), &spaced.1)).unwrap();
            prop_assert_eq!(batch, json!({"a\"": 2, "instances": [1], "z": one}));
        }

        #[test]
        fn each_caller_gets_its_own_rows(callers in prop::collection::vec(prop::collection::vec(row(), 1..4), 1..6)) {
            let request = |rows| format!("{:#}", json!({"a": {"instances": [0]}, "instances": rows, "z": [1]}));
            let parsed = Vec::from_iter(callers.iter().map(|rows| parse(&request(rows)).0));
            let batch: Value = serde_json::from_slice(&join(parsed.iter(), b"")).unwrap();
            prop_assert_eq!(&batch, &json!({"instances": callers.concat()}));

            let echo = format!("{:#}", json!({"model": "m", "predictions": batch["instances"]}));
            let parts = divide(echo.as_bytes(), parsed.iter().map(|rows| rows.count)).unwrap();
            let responses = parts.iter().map(|part| serde_json::from_slice::<Value>(&success("id", part)).unwrap());
            let expected = callers.iter().map(|rows| json!({"message": "", "batchId": "id", "predictions": rows}));
            prop_assert_eq!(Vec::from_iter(responses), Vec::from_iter(expected));
        }

        #[test]
        fn whatever_is_accepted_keeps_its_neighbours_in_place(
            inside in r#"(1|1|,|,|\[|\]|\]\}|"|\\|"a"|\{\}| |\],"instances":\[){0,6}"#,
        ) {
            let rows = |inside: &str| Rows::of_request(&format!(r#"{{"instances":[{inside}]}}"#).into()).map(|parts| parts.unwrap().0);
            let Ok(odd) = rows(&inside) else { return Ok(()) };
            let batch = join([rows("7").unwrap(), odd.clone(), rows("8").unwrap()].iter(), b"");
            let batch: Value = serde_json::from_slice(&batch).unwrap();
            prop_assert_eq!(batch["instances"].as_array().unwrap().len(), odd.count + 2);
            prop_assert_eq!([&batch["instances"][0], &batch["instances"][odd.count + 1]], [7, 8]);
        }
    }

    #[test]
    fn numbers_keep_their_digits() {
        let (rows, fields) =
            parse(r#"{"instances": [9007199254740993, 1.0, 1e400], "seed": 1e400}"#);
        assert_eq!(
            join([rows].iter(), &fields),
            br#"{"instances":[9007199254740993, 1.0, 1e400],"seed":1e400}"#
        );
    }

    #[test]
    fn a_bad_request_is_told_why() {
        let deep = format!(r#"{{"instances": {}"#, "[".repeat(1 << 20));
        for (body, cause) in [
            (&b"[[1]]"[..], "not a JSON object"),
            (br#"{"instances": []}"#, "no `instances`"),
            (br#"{"instances": 1}"#, "`instances` to be an array"),
            (
                br#"{"instances": [1], "instances": [2]}"#,
                "duplicate field",
            ),
            (b"{\"instances\": [\"\xff\"]}", "invalid unicode"),
            (deep.as_bytes(), "EOF"),
        ] {
            let error = Rows::of_request(&Bytes::copy_from_slice(body)).unwrap_err();
            assert!(error.contains(cause), "{cause}: {error}");
        }
    }

    #[test]
    fn predictions_that_cannot_be_matched_go_to_no_one() {
        let error = divide(br#"{"predictions": [1, 2]}"#, [1, 2].into_iter()).unwrap_err();
        assert_eq!(error, "the model gave 2 predictions for 3 instances");
    }
}
