//! What a router needs of an OpenAI request: its model, and how its prompt begins. The rest stays
//! as it was written.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::pool::{MOST_MARKS, Prefix};

/// The routes whose JSON body names a model.
const BY_MODEL: [&str; 5] = [
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/embeddings",
    "/v1/messages",
    "/v1/responses",
];

pub fn names_a_model(path: &str) -> bool {
    BY_MODEL.contains(&path.trim_end_matches('/'))
}

/// An entry in the list of models.
pub fn card(model: &str, namespace: &str) -> Value {
    json!({"id": model, "object": "model", "created": 0, "owned_by": namespace})
}

#[derive(Debug, thiserror::Error)]
#[error("the request must be a JSON object with a `model`: {0}")]
pub struct Malformed(String);

pub struct Question {
    pub model: Option<String>,
    prefix: Option<Prefix>,
    json: Bytes,
    /// Where the value of `model` stands.
    span: Option<Range<usize>>,
}

#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow, default, deserialize_with = "even_null")]
    model: Option<&'a RawValue>,
    system: Option<&'a RawValue>,
    instructions: Option<&'a RawValue>,
    messages: Option<&'a RawValue>,
    prompt: Option<&'a RawValue>,
    input: Option<&'a RawValue>,
}

fn even_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    role: Cow<'a, str>,
}

/// As many items of a list as a prefix can use. The list may have millions.
struct FirstItems;

impl<'de> Visitor<'de> for FirstItems {
    type Value = Vec<&'de RawValue>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose())
            .take(MOST_MARKS)
            .collect::<Result<Vec<_>, _>>()?;
        while items.len() == MOST_MARKS && list.next_element::<IgnoredAny>()?.is_some() {}
        Ok(items)
    }
}

impl Question {
    pub fn parse(json: Bytes) -> Result<Self, Malformed> {
        let malformed = |error: serde_json::Error| Malformed(error.to_string());
        // serde would also take a list for a struct.
        if json.trim_ascii_start().starts_with(b"[") {
            return Err(Malformed("it is a list".to_owned()));
        }
        let fields: Fields = serde_json::from_slice(&json).map_err(malformed)?;
        let model = fields
            .model
            .map(|model| serde_json::from_str(model.get()))
            .transpose()
            .map_err(malformed)?;
        let span = fields.model.map(|model| {
            let start = model.get().as_ptr().addr() - json.as_ptr().addr();
            start..start + model.get().len()
        });
        Ok(Self {
            model: model.flatten(),
            prefix: fields.prefix(),
            span,
            json,
        })
    }

    /// It lets go of the request, whose memory is counted for as long as it is held.
    pub fn into_prefix(self) -> Option<Prefix> {
        self.prefix
    }

    /// The request, with this for its `model`.
    pub fn asking(&self, model: &str) -> Bytes {
        if self.model.as_deref() == Some(model) {
            return self.json.clone();
        }
        let (span, text) = self
            .span
            .clone()
            .map(|span| (span, json!(model).to_string()))
            .unwrap_or_else(|| {
                let inside = self.json.len() - self.json.trim_ascii_start().len() + 1;
                let comma = if self.json[inside..].trim_ascii_start().starts_with(b"}") {
                    ""
                } else {
                    ","
                };
                (inside..inside, format!("\"model\":{}{comma}", json!(model)))
            });
        [
            &self.json[..span.start],
            text.as_bytes(),
            &self.json[span.end..],
        ]
        .concat()
        .into()
    }
}

impl Fields<'_> {
    fn prefix(&self) -> Option<Prefix> {
        let said = self.messages.or(self.prompt).or(self.input)?;
        let mut list = serde_json::Deserializer::from_str(
            self.messages.or(self.input).map_or("", RawValue::get),
        );
        let messages = list
            .deserialize_seq(FirstItems)
            .unwrap_or_else(|_| vec![said]);
        let is_users = |message: &&RawValue| {
            serde_json::from_str(message.get()).is_ok_and(|m: Message| m.role == "user")
        };
        let first = messages.iter().position(is_users).unwrap_or(0);
        let setting = self
            .system
            .or(self.instructions)
            .map(|text| (text.get().as_bytes(), false));
        let parts = messages
            .iter()
            .enumerate()
            .map(|(index, message)| (message.get().as_bytes(), index >= first));
        Prefix::of(setting.into_iter().chain(parts))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &'static str) -> Result<Question, Malformed> {
        Question::parse(Bytes::from_static(json.as_bytes()))
    }

    #[test]
    fn only_the_model_changes() {
        for (asked, sent) in [
            (
                r#"{"seed": 1e400, "model" : "a\u0062", "n":1}"#,
                r#"{"seed": 1e400, "model" : "x\"", "n":1}"#,
            ),
            (r#"{"model": null}"#, r#"{"model": "x\""}"#),
            (
                r#" {"prompt": "model"}"#,
                r#" {"model":"x\"","prompt": "model"}"#,
            ),
            ("{ }", r#"{"model":"x\"" }"#),
        ] {
            assert_eq!(parse(asked).unwrap().asking("x\""), sent);
        }
    }

    #[test]
    fn a_request_with_no_one_model_is_refused() {
        for asked in [
            "",
            "[]",
            r#"["a"]"#,
            "7",
            r#"{"model": 7}"#,
            r#"{"model": "a", "model": "b"}"#,
            r#"{"model""#,
        ] {
            assert!(parse(asked).is_err(), "{asked}");
        }
    }

    #[test]
    fn settings_are_no_part_of_the_prompt() {
        let prefix = |json| parse(json).unwrap().prefix.unwrap();
        let first = prefix(r#"{"messages": [{"role": "user", "content": "a"}]}"#);
        assert_eq!(
            first,
            prefix(r#"{"seed": 3, "messages": [{"role": "user", "content": "a"}]}"#)
        );
        assert_ne!(
            first,
            prefix(r#"{"messages": [{"role": "user", "content": "b"}]}"#)
        );
    }
}
