//! The protocol of vLLM's NixlConnector. One engine reads a prompt and keeps its KV cache, and says
//! in `kv_transfer_params` where that is. Another gets the same request with those, and fetches it.

use bytes::Bytes;
use memchr::{memchr, memchr2};
use salver_http::Body;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::json::{even_null, span};
use super::{Operation, Splice, spliced};
use crate::usage::cached_tokens;

/// The fields that make an engine connect to a host, for a KV cache and for an encoder's.
const HOST_FIELDS: [&str; 2] = ["kv_transfer_params", "ec_transfer_params"];
const KEEP_CACHE: &str =
    r#""kv_transfer_params":{"do_remote_decode":true,"do_remote_prefill":false},"#;

/// The error says why an engine that has a connector must not get this body from a caller.
///
/// Some paths take those fields further down, so they count at any depth. What is not JSON here may
/// yet be JSON to Python, which takes `NaN` and UTF-16.
pub(crate) fn check_names_no_host(body: &[u8]) -> Result<(), String> {
    let is_form = body.trim_ascii_start().starts_with(b"--");
    if body.is_empty() || is_form {
        return Ok(());
    }
    serde_json::from_slice::<IgnoredAny>(body)
        .map_err(|error| format!("the body must be JSON or a multipart form: {error}"))?;
    let mut rest = body;
    while let Some(start) = memchr(b'"', rest) {
        let string;
        (string, rest) = rest[start..].split_at(string_length(&rest[start..]));
        if rest.trim_ascii_start().starts_with(b":")
            && let Ok(key) = serde_json::from_slice::<String>(string)
            && let Some(field) = HOST_FIELDS.iter().find(|it| it.eq_ignore_ascii_case(&key))
        {
            return Err(format!("only the gateway may set `{field}`; leave it out"));
        }
    }
    Ok(())
}

/// That of the string which `json` begins with, and its quotes.
fn string_length(json: &[u8]) -> usize {
    let mut length = 1;
    while let Some(found) = json.get(length..).and_then(|it| memchr2(b'"', b'\\', it)) {
        length += found + 1;
        if json[length - 1] == b'"' {
            return length;
        }
        length += 1;
    }
    json.len()
}

#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow, default, deserialize_with = "even_null")]
    max_tokens: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    max_output_tokens: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    store: Option<&'a RawValue>,
    max_completion_tokens: Option<&'a RawValue>,
    min_tokens: Option<&'a RawValue>,
    stream: Option<&'a RawValue>,
    stream_options: Option<&'a RawValue>,
    prompt: Option<&'a RawValue>,
    prompt_embeds: Option<&'a RawValue>,
    prompt_logprobs: Option<&'a RawValue>,
    previous_response_id: Option<&'a RawValue>,
    n: Option<&'a RawValue>,
    best_of: Option<&'a RawValue>,
    use_beam_search: Option<&'a RawValue>,
    echo: Option<&'a RawValue>,
}

impl Fields<'_> {
    /// The parameters describe the cache of one sequence, and carry no probabilities of its prompt.
    /// Only the decode pod has an earlier response.
    fn can_split(&self) -> bool {
        let is = |field: Option<&RawValue>, plain: &str| field.is_none_or(|it| it.get() == plain);
        let list = self.prompt.and_then(|it| it.get().strip_prefix('['));
        let is_one_prompt = list.is_none_or(|it| it.trim_start().starts_with(char::is_numeric));
        let unwanted = [
            self.prompt_embeds,
            self.prompt_logprobs,
            self.previous_response_id,
        ];
        is_one_prompt
            && unwanted.iter().all(Option::is_none)
            && [self.n, self.best_of].into_iter().all(|it| is(it, "1"))
            && [self.use_beam_search, self.echo]
                .into_iter()
                .all(|it| is(it, "false"))
    }
}

/// The same request for one token, as a whole response. `None` if one engine must do all of it.
pub(crate) fn for_prefill(json: &Bytes, operation: Operation) -> Option<Body> {
    let fields: Fields = serde_json::from_slice(json)
        .ok()
        .filter(Fields::can_split)?;
    let required = match operation {
        Operation::Embeddings => return None,
        Operation::Responses => vec![
            ("max_output_tokens", fields.max_output_tokens, "1"),
            ("store", fields.store, "false"),
        ],
        _ => vec![("max_tokens", fields.max_tokens, "1")],
    };
    let mut changes = vec![
        (fields.max_completion_tokens, "1"),
        (fields.min_tokens, "0"),
        (fields.stream, "false"),
        (fields.stream_options, "null"),
    ];
    let mut added = KEEP_CACHE.to_owned();
    for (name, field, value) in required {
        match field {
            Some(_) => changes.push((field, value)),
            None => added += &format!("\"{name}\":{value},"),
        }
    }
    let changes = changes.into_iter().filter_map(|(field, value)| {
        Some(Splice {
            span: span(json, field?.get()),
            text: value.to_owned(),
        })
    });
    Some(spliced(
        json.clone(),
        changes.chain([first_in(json, added)]),
    ))
}

/// `json` is an object with some field.
fn first_in(json: &[u8], text: String) -> Splice {
    let inside = json.len() - json.trim_ascii_start().len() + 1;
    Splice {
        span: inside..inside,
        text,
    }
}

/// Where a prefill pod has left a prompt's cache.
pub(crate) struct Transfer {
    /// As it stands in the decode pod's request.
    field: String,
    /// The tokens that the prefill pod did not have to read.
    pub cached: u64,
}

impl Transfer {
    /// `None` for the response of an engine that has no connector.
    pub fn of(response: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Response {
            kv_transfer_params: Map<String, Value>,
            #[serde(default)]
            usage: Value,
        }
        let Response {
            kv_transfer_params,
            usage,
        } = serde_json::from_slice(response).ok()?;
        Some(Self {
            field: format!("\"kv_transfer_params\":{},", json!(kv_transfer_params)),
            cached: cached_tokens(usage.to_string().as_bytes()),
        })
    }

    pub fn add_to(&self, json: Bytes) -> Body {
        let splice = first_in(&json, self.field.clone());
        spliced(json, [splice])
    }

    /// Undoes [`Self::add_to`].
    pub fn remove_from(&self, json: Bytes) -> Body {
        let mut splice = first_in(&json, String::new());
        splice.span.end += self.field.len();
        spliced(json, [splice])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_found_however_its_field_is_written() {
        let utf16 = r#"{"kv_transfer_params":{}}"#.bytes().flat_map(|it| [it, 0]);
        assert!(check_names_no_host(&Vec::from_iter(utf16)).is_err());
        for body in [
            r#"{"kv_transfer_params": {}}"#,
            r#"{"a": "\\", "\u006bv_transfer_params" : {}}"#,
            r#"{"a": "\"", "sampling_params": {"extra_args": {"kv_transfer_params": {}}}}"#,
            r#"[{"ec_transfer_params": {}}]"#,
            r#"{"seed": NaN, "kv_transfer_params": {}}"#,
            "\u{feff}{\"kv_transfer_params\": {}}",
        ] {
            assert!(check_names_no_host(body.as_bytes()).is_err(), "{body}");
        }
        for body in [
            "",
            "--boundary\r\n",
            r#"{"prompt": "kv_transfer_params", "seed": 1e400}"#,
            r#"{"prompt": "{\"kv_transfer_params\": {}} \ud83d"}"#,
        ] {
            assert_eq!(check_names_no_host(body.as_bytes()), Ok(()), "{body}");
        }
    }

    fn split(request: Value, operation: Operation) -> Option<Value> {
        let body = for_prefill(&format!(" {request}").into(), operation)?;
        let json = futures::executor::block_on(body.read(usize::MAX)).unwrap();
        let mut json: Map<String, Value> = serde_json::from_slice(&json).unwrap();
        assert_eq!(
            json.remove("kv_transfer_params").unwrap()["do_remote_decode"],
            true
        );
        Some(json.into())
    }

    #[test]
    fn a_prefill_pod_makes_one_token_and_stores_nothing() {
        for (operation, asked, sent) in [
            (
                Operation::Chat,
                json!({"max_tokens": null, "max_completion_tokens": 9, "min_tokens": 5, "n": 1}),
                json!({"max_tokens": 1, "max_completion_tokens": 1, "min_tokens": 0, "n": 1}),
            ),
            (
                Operation::Completion,
                json!({"prompt": [1, 2], "stream": true, "stream_options": {}}),
                json!({"prompt": [1, 2], "stream": false, "stream_options": null, "max_tokens": 1}),
            ),
            (
                Operation::Responses,
                json!({"input": "a", "store": true}),
                json!({"input": "a", "store": false, "max_output_tokens": 1}),
            ),
        ] {
            assert_eq!(split(asked, operation), Some(sent));
        }
    }

    #[test]
    fn what_one_cache_cannot_serve_is_not_split() {
        for asked in [
            json!({"prompt": ["a", "b"]}),
            json!({"prompt": [[1], [2]]}),
            json!({"n": 2}),
            json!({"use_beam_search": true}),
            json!({"echo": true}),
            json!({"prompt_logprobs": 0}),
            json!({"previous_response_id": "a"}),
        ] {
            assert_eq!(split(asked.clone(), Operation::Completion), None, "{asked}");
        }
    }
}
