//! The `model` of a JSON request, its prompt, and whether its stream will report usage.

use std::ops::Range;

use serde::Deserialize;
use serde::de::Deserializer;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::model_field::ModelField;
use super::splice::Splice;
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
    cache_salt: Option<&'a RawValue>,
    previous_response_id: Option<&'a RawValue>,
    stream: Option<&'a RawValue>,
    background: Option<&'a RawValue>,
    max_tokens: Option<&'a RawValue>,
    max_completion_tokens: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    stream_options: Option<&'a RawValue>,
}

pub(super) fn even_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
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
    let span_of = |it: Option<&RawValue>| it.map_or(0..0, |it| self::span(json, it.get()));
    let previous_response = fields.previous_response_id.map(RawValue::get);
    Ok(ModelField {
        value,
        prompt: fields.prompt().map(span_of),
        salt: span_of(fields.cache_salt),
        previous_response: previous_response.and_then(|it| serde_json::from_str(it).ok()),
        is_stream: fields.stream.is_some_and(|it| it.get() == "true"),
        has_tools: fields.tools.is_some(),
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
pub(super) fn span(json: &[u8], part: &str) -> Range<usize> {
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

    /// In the order in which a chat template has them.
    fn prompt(&self) -> [Option<&RawValue>; 3] {
        let setting = self.system.or(self.instructions);
        [
            self.tools,
            setting,
            self.messages.or(self.prompt).or(self.input),
        ]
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
    fn only_the_prompt_its_model_and_its_salt_make_a_prefix() {
        let prefix = |model: &str, more: Value| {
            let mut request = json!({"messages": [{"role": "user", "content": "a".repeat(300)}]});
            request
                .as_object_mut()
                .unwrap()
                .extend(more.as_object().unwrap().clone());
            let body = request.to_string();
            find(body.as_bytes())
                .unwrap()
                .prefix(model, body.as_bytes())
        };
        let first = prefix("m", json!({}));
        assert_eq!(
            first,
            prefix("m", json!({"max_tokens": 3, "cache_salt": null}))
        );
        assert_ne!(first, prefix("adapter", json!({})));
        assert_ne!(first, prefix("m", json!({"cache_salt": "mine"})));
        assert_ne!(first, prefix("m", json!({"tools": [1]})));
    }
}
