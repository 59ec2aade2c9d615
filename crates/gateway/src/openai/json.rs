//! The `model` of a JSON request, its prompt, and whether its stream will report usage.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::model_field::ModelField;
use super::splice::Splice;
use crate::pool::{MOST_MARKS, Prefix};
use crate::usage::{prompt_tokens, text_tokens};

const LONGEST_STREAM_OPTIONS: usize = 4 << 10;

/// A second `model` is an error, since the engine might go by the other one.
#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow, default, deserialize_with = "even_null")]
    model: Option<&'a RawValue>,
    system: Option<&'a RawValue>,
    instructions: Option<&'a RawValue>,
    messages: Option<&'a RawValue>,
    prompt: Option<&'a RawValue>,
    input: Option<&'a RawValue>,
    tools: Option<&'a RawValue>,
    stream: Option<&'a RawValue>,
    background: Option<&'a RawValue>,
    max_tokens: Option<&'a RawValue>,
    max_completion_tokens: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    stream_options: Option<&'a RawValue>,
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

pub(super) fn find(json: &[u8]) -> Result<ModelField, String> {
    // serde would also take a list for a struct.
    if json.trim_ascii_start().starts_with(b"[") {
        return Err("it is a list".to_owned());
    }
    let fields: Fields = serde_json::from_slice(json).map_err(|error| error.to_string())?;
    let (value, span, around) = match fields.model.map(RawValue::get) {
        Some(text) => {
            let value = serde_json::from_str(text).map_err(|error| error.to_string())?;
            (value, span(json, text), ["", ""])
        }
        None => {
            let inside = json.len() - json.trim_ascii_start().len() + 1;
            let is_empty = json[inside..].trim_ascii_start().starts_with(b"}");
            (
                None,
                inside..inside,
                [r#""model":"#, if is_empty { "" } else { "," }],
            )
        }
    };
    Ok(ModelField {
        value,
        prefix: fields.prefix(),
        prompt_tokens: fields.prompt_tokens(),
        most_output: fields.most_output(),
        will_report_usage: fields.will_report_usage(),
        usage_request: fields.usage_request(json),
        span,
        around: around.map(str::to_owned),
        encode: |name| json!(name).to_string(),
    })
}

/// Where `part` stands in the `json` that it is borrowed from.
fn span(json: &[u8], part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - json.as_ptr().addr();
    start..start + part.len()
}

impl Fields<'_> {
    fn prompt_tokens(&self) -> u64 {
        let parts = [
            self.system,
            self.instructions,
            self.messages,
            self.prompt,
            self.input,
        ];
        let texts = parts.into_iter().flatten().map(RawValue::get);
        // A tool's fields are all text, whatever their names.
        let tools = self.tools.map_or(0, |it| text_tokens(it.get().len()));
        texts
            .map(|text| prompt_tokens(text.as_bytes()))
            .sum::<u64>()
            + tools
    }

    fn most_output(&self) -> Option<u64> {
        self.max_completion_tokens
            .or(self.max_tokens)?
            .get()
            .parse()
            .ok()
    }

    /// Engines take `1` and `"yes"` for true, and a background response has its usage elsewhere.
    fn will_report_usage(&self) -> bool {
        self.stream
            .is_none_or(|it| ["true", "false"].contains(&it.get()))
            && self.background.is_none_or(|it| it.get() == "false")
            && self
                .stream_options
                .is_none_or(|it| it.get().len() <= LONGEST_STREAM_OPTIONS)
    }

    /// Options that are no object are left for the engine to reject.
    fn usage_request(&self, json: &[u8]) -> Option<Splice> {
        let stream = self.stream.map(RawValue::get).filter(|it| *it == "true")?;
        let Some(text) = self.stream_options.map(RawValue::get) else {
            return Some(Splice {
                span: span(json, stream),
                text: r#"true,"stream_options":{"include_usage":true}"#.to_owned(),
            });
        };
        let short = (text.len() <= LONGEST_STREAM_OPTIONS).then_some(text)?;
        let options: Option<Map<String, Value>> = serde_json::from_str(short).ok()?;
        let mut options = options.unwrap_or_default();
        let asked = options.insert("include_usage".to_owned(), json!(true));
        (asked != Some(json!(true))).then(|| Splice {
            span: span(json, text),
            text: json!(options).to_string(),
        })
    }

    fn prefix(&self) -> Option<Prefix> {
        let prompt = self.messages.or(self.prompt).or(self.input)?;
        let mut list = serde_json::Deserializer::from_str(
            self.messages.or(self.input).map_or("", RawValue::get),
        );
        let messages = list
            .deserialize_seq(FirstItems)
            .unwrap_or_else(|_| vec![prompt]);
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

    use crate::openai::model_field::replaced;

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
            assert_eq!(replaced("application/json", asked, "x\"").unwrap(), sent);
        }
    }

    #[test]
    fn a_stream_is_asked_for_its_usage() {
        let wanted = json!({"include_usage": true});
        for (asked, options) in [
            (json!({"stream": true}), &wanted),
            (json!({"stream_options": null, "stream": true}), &wanted),
            (
                json!({"stream": true, "stream_options": {"include_usage": false, "a": 1}}),
                &json!({"include_usage": true, "a": 1}),
            ),
            (json!({"stream": true, "stream_options": 7}), &json!(7)),
            (json!({"stream": false}), &Value::Null),
        ] {
            let sent = replaced("application/json", &asked.to_string(), "m").unwrap();
            let sent: Value = serde_json::from_str(&sent).unwrap();
            assert_eq!(
                [&sent["stream_options"], &sent["stream"], &sent["model"]],
                [options, &asked["stream"], &json!("m")]
            );
        }
    }

    #[test]
    fn a_request_with_no_one_model_is_rejected() {
        for asked in [
            "",
            "[]",
            r#"["a"]"#,
            "7",
            r#"{"model": 7}"#,
            r#"{"model": "a", "model": "b"}"#,
            r#"{"model""#,
        ] {
            assert!(find(asked.as_bytes()).is_err(), "{asked}");
        }
    }

    #[test]
    fn settings_are_no_part_of_the_prompt() {
        let prefix = |json: &str| find(json.as_bytes()).unwrap().prefix.unwrap();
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
