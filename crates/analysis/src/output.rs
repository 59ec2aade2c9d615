//! A response as one output for each row, choice or embedding, whichever protocol it is in.

use salver_inference::translate::{Signature, response_to_v1};
use serde_json::{Value, json};

use crate::excerpt;

/// What stands beside the result in a response of a server's own form.
const ENVELOPE: [&str; 5] = ["id", "model", "model_name", "model_version", "usage"];

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Value(Value),
    Generated(Generated),
}

/// What a language model has written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Generated {
    pub text: String,
    /// It ended at a limit, and not by the model's choice.
    pub is_cut: bool,
    /// Each tool that it calls, and whether the arguments are JSON.
    pub tools: Vec<(String, bool)>,
}

impl Output {
    pub fn to_json(&self) -> Value {
        match self {
            Self::Value(value) => value.clone(),
            Self::Generated(it) if it.tools.is_empty() => json!(it.text),
            Self::Generated(it) => {
                json!({"text": it.text, "tools": Vec::from_iter(it.tools.iter().map(|it| &it.0))})
            }
        }
    }
}

pub fn read(body: &[u8]) -> Result<Vec<Output>, String> {
    let no_json = |_| {
        format!(
            "the response is no JSON: {}",
            excerpt(&String::from_utf8_lossy(body), 200)
        )
    };
    let mut response: Value = serde_json::from_slice(body)
        .or_else(|error| join_stream(body).ok_or(error))
        .map_err(no_json)?;
    if response["outputs"][0]["datatype"].is_string() {
        let translated = response_to_v1(body, &Signature::default())?;
        response = serde_json::from_slice(&translated).map_err(no_json)?;
    }
    let values = |all: Vec<Value>| {
        all.into_iter()
            .map(|it| Output::Value(unwrapped(it)))
            .collect()
    };
    if let Some(Value::Array(rows)) = response.get_mut("predictions") {
        return Ok(values(std::mem::take(rows)));
    } else if response["data"][0].get("embedding").is_some() {
        return Ok(values(
            each(&response["data"])
                .map(|it| it["embedding"].clone())
                .collect(),
        ));
    } else if response["choices"].is_array() {
        return Ok(each(&response["choices"])
            .map(choice)
            .map(Output::Generated)
            .collect());
    } else if response["type"] == "message" || response["object"] == "response" {
        return Ok(vec![Output::Generated(blocks(&response))]);
    } else if let Some(fields) = response.as_object_mut() {
        fields.retain(|name, _| !ENVELOPE.contains(&name.as_str()));
    }
    Ok(values(vec![response]))
}

fn each(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// One server gives a row's single value in a list, and another does not.
fn unwrapped(value: Value) -> Value {
    match value {
        Value::Array(mut items) if items.len() == 1 => unwrapped(items.remove(0)),
        value => value,
    }
}

fn tool(call: &Value) -> (String, bool) {
    let name = call["name"].as_str().unwrap_or_default().to_owned();
    let arguments = call["arguments"].as_str().unwrap_or("{}");
    (name, serde_json::from_str::<Value>(arguments).is_ok())
}

fn choice(choice: &Value) -> Generated {
    let text = choice["message"]["content"]
        .as_str()
        .or(choice["text"].as_str());
    let calls = each(&choice["message"]["tool_calls"]);
    Generated {
        text: text.unwrap_or_default().to_owned(),
        is_cut: choice["finish_reason"] == "length" || choice["finish_reason"] == "content_filter",
        tools: calls.map(|call| tool(&call["function"])).collect(),
    }
}

/// A message of Anthropic's API, or a response of OpenAI's.
fn blocks(response: &Value) -> Generated {
    let items = || each(&response["content"]).chain(each(&response["output"]));
    let parts = items()
        .filter(|it| it["type"] != "reasoning")
        .flat_map(|it| each(&it["content"]).chain([it]));
    let calls = items().filter(|it| it["type"] == "tool_use" || it["type"] == "function_call");
    Generated {
        text: parts.filter_map(|it| it["text"].as_str()).collect(),
        is_cut: response["stop_reason"] == "max_tokens" || response["status"] == "incomplete",
        tools: calls.map(tool).collect(),
    }
}

/// The logger keeps a stream of chat or completions as its events. This gives their first choice whole.
fn join_stream(body: &[u8]) -> Option<Value> {
    let lines = str::from_utf8(body)
        .ok()?
        .lines()
        .filter_map(|it| it.strip_prefix("data:"));
    let events = Vec::from_iter(lines.filter_map(|it| serde_json::from_str::<Value>(it).ok()));
    let first = events
        .iter()
        .flat_map(|it| each(&it["choices"]))
        .filter(|it| it["index"] == 0);
    let (mut text, mut calls) = (String::new(), Vec::<[String; 2]>::new());
    for choice in first.clone() {
        text += choice["delta"]["content"]
            .as_str()
            .or(choice["text"].as_str())
            .unwrap_or_default();
        for call in each(&choice["delta"]["tool_calls"]).map(|it| &it["function"]) {
            calls.extend(
                call["name"]
                    .as_str()
                    .map(|name| [name.to_owned(), String::new()]),
            );
            calls.last_mut()?[1] += call["arguments"].as_str().unwrap_or_default();
        }
    }
    let calls = calls
        .iter()
        .map(|[name, text]| json!({"function": {"name": name, "arguments": text}}));
    let message = json!({"content": text, "tool_calls": Vec::from_iter(calls)});
    Some(
        json!({"choices": [{"message": message, "finish_reason": first.last()?["finish_reason"]}]}),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outputs(response: Value) -> Vec<Output> {
        read(response.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn v1_and_v2_give_the_same_rows() {
        let tensor = json!({"name": "y", "datatype": "INT64", "shape": [2, 1], "data": [1, 0]});
        let wanted = [1, 0].map(|it| Output::Value(json!(it)));
        assert_eq!(outputs(json!({"id": "a", "outputs": [tensor]})), wanted);
        assert_eq!(outputs(json!({"predictions": [1, 0]})), wanted);
        assert_eq!(
            outputs(json!({"id": "a", "score": 1})),
            [Output::Value(json!({"score": 1}))]
        );
    }

    #[test]
    fn each_form_of_generated_text_gives_the_same_output() {
        let wanted = [Output::Generated(Generated {
            text: "ab".to_owned(),
            is_cut: true,
            tools: vec![("find".to_owned(), true)],
        })];
        let call = json!({"type": "function_call", "name": "find", "arguments": "{}"});
        let message = json!({"content": "ab", "tool_calls": [{"function": call}]});
        let text = json!({"type": "text", "text": "ab"});
        for response in [
            json!({"choices": [{"message": message, "finish_reason": "length"}]}),
            json!({"type": "message", "stop_reason": "max_tokens", "content": [text, {"type": "tool_use", "name": "find"}]}),
            json!({"object": "response", "status": "incomplete", "output": [{"content": [text]}, call]}),
        ] {
            assert_eq!(outputs(response), wanted);
        }
        let events = [
            json!({"content": "a", "tool_calls": [{"function": {"name": "find", "arguments": "{"}}]}),
            json!({"content": "b", "tool_calls": [{"function": {"arguments": "}"}}]}),
        ];
        let event =
            |delta| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "length"}]});
        let stream = events.map(|it| format!("data: {}\n\n", event(it))).concat() + "data: [DONE]";
        assert_eq!(read(stream.as_bytes()).unwrap(), wanted);
    }
}
