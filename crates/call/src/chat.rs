//! A conversation with a language model, whose replies stream.

use std::time::Duration;

use futures::TryStreamExt;
use salver_analysis::excerpt;
use salver_api::json::each;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use crate::endpoint::whole;
use crate::error::Error;
use crate::model::Model;
use crate::terminal::harmless;

/// KServe's own servers have OpenAI's paths under the second.
const ROOTS: [&str; 2] = ["/v1", "/openai/v1"];
const LONGEST_LINE: usize = 16 << 20;

pub struct Chat<'a> {
    model: &'a Model,
    path: String,
    /// The fields of each request besides its messages.
    fields: Map<String, Value>,
    messages: Vec<Value>,
    /// For a response to begin, and for each piece of it.
    patience: Duration,
}

/// A piece of a reply, with no character that controls a terminal.
pub enum Piece {
    Text(String),
    Reasoning(String),
}

#[derive(Default)]
struct Reply {
    text: String,
    finish_reason: Option<String>,
    has_ended: bool,
}

impl<'a> Chat<'a> {
    /// Unless `fields` names a model, it is the server's base model, or its only one.
    pub async fn start(
        model: &'a Model,
        system: Option<&str>,
        mut fields: Map<String, Value>,
        patience: Duration,
    ) -> Result<Self, Error> {
        let (root, cards) = list(model, patience).await?;
        if !fields.contains_key("model") {
            fields.insert("model".to_owned(), choose(model, &cards)?.into());
        }
        fields.insert("stream".to_owned(), true.into());
        let system = system.map(|text| json!({"role": "system", "content": text}));
        Ok(Self {
            model,
            path: format!("{root}/chat/completions"),
            fields,
            messages: Vec::from_iter(system),
            patience,
        })
    }

    /// Goes on from earlier turns.
    pub fn resume(&mut self, messages: Vec<Value>) {
        self.messages.extend(messages);
    }

    /// The path and the body with which it would say this.
    pub fn request(&self, prompt: &str) -> (&str, String) {
        let (mut body, asked) = (self.fields.clone(), question(prompt));
        let messages = self.messages.iter().chain([&asked]).cloned();
        body.insert("messages".to_owned(), messages.collect());
        (&self.path, Value::Object(body).to_string())
    }

    /// Forgets all but the system's message.
    pub fn clear(&mut self) {
        self.messages.retain(|message| message["role"] == "system");
    }

    /// Returns whether a limit on tokens cut the reply short. A turn that fails or is dropped is no
    /// part of the conversation. `show` returns whether to go on.
    pub async fn say(
        &mut self,
        prompt: &str,
        mut show: impl FnMut(Piece) -> bool,
    ) -> Result<bool, Error> {
        let (model, (path, body)) = (self.model, self.request(prompt));
        let sending = model.endpoint.send(path, Some(body.into()));
        let response = within(self.patience, model, sending).await?;
        if !response.status().is_success() {
            return Err(model.failure(&within(self.patience, model, whole(response)).await?));
        }
        let (mut chunks, mut unread, mut reply) =
            (response.into_body(), Vec::new(), Reply::default());
        while !reply.has_ended
            && let Some(chunk) = within(self.patience, model, chunks.try_next()).await?
        {
            for part in chunk.split_inclusive(|it| *it == b'\n') {
                unread.extend_from_slice(part);
                if unread.len() > LONGEST_LINE {
                    return Err(Error::at(
                        &model.label,
                        "its response is no stream of events",
                    ));
                } else if part.ends_with(b"\n") {
                    let pieces = reply.read(&std::mem::take(&mut unread));
                    let pieces = pieces.map_err(|cause| Error::at(&model.label, cause))?;
                    if !pieces.into_iter().all(&mut show) {
                        return Ok(false);
                    }
                }
            }
        }
        if !reply.has_ended && reply.finish_reason.is_none() {
            let error = Error::at(&model.label, "the reply broke off");
            return Err(error.help("its server's log may say why"));
        }
        let replied = json!({"role": "assistant", "content": reply.text});
        self.messages.extend([question(prompt), replied]);
        Ok(reply.finish_reason.as_deref() == Some("length"))
    }
}

fn question(prompt: &str) -> Value {
    json!({"role": "user", "content": prompt})
}

impl Reply {
    fn read(&mut self, line: &[u8]) -> Result<Vec<Piece>, String> {
        let data = line.strip_prefix(b"data:").unwrap_or_default().trim_ascii();
        self.has_ended |= data == b"[DONE]";
        if data.is_empty() || self.has_ended {
            return Ok(Vec::new());
        }
        let event: Value = serde_json::from_slice(data)
            .map_err(|error| format!("an event is no JSON: {error}"))?;
        if let Some(error) = event.get("error").filter(|it| !it.is_null()) {
            let message = error["message"].as_str().or(error.as_str());
            let message = message.map_or_else(|| error.to_string(), str::to_owned);
            return Err(format!("the reply failed: {}", excerpt(&message, 500)));
        }
        let choice = &event["choices"][0];
        if let Some(reason) = choice["finish_reason"].as_str() {
            self.finish_reason = Some(reason.to_owned());
        }
        let field = |name: &str| choice["delta"][name].as_str().filter(|it| !it.is_empty());
        self.text += field("content").unwrap_or_default();
        let reasoning = field("reasoning").or(field("reasoning_content"));
        let reasoning = reasoning.map(harmless).map(Piece::Reasoning);
        let text = field("content").map(harmless).map(Piece::Text);
        Ok(reasoning.into_iter().chain(text).collect())
    }
}

async fn within<T>(
    patience: Duration,
    model: &Model,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, Error> {
    let silent = |_| {
        let cause = format!("it has been silent for {} seconds", patience.as_secs());
        Error::at(&model.label, cause).help("raise --timeout")
    };
    let outcome = timeout(patience, work).await.map_err(silent)?;
    outcome.map_err(|cause| model.unreachable(cause))
}

/// The root of its OpenAI paths, and the cards of its models.
async fn list(model: &Model, patience: Duration) -> Result<(&'static str, Vec<Value>), Error> {
    for root in ROOTS {
        let path = format!("{root}/models");
        let response = within(patience, model, model.endpoint.fetch(&path, None)).await?;
        model.check_reached(&response)?;
        let list: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        if list["data"][0].is_object() {
            return Ok((root, each(&list["data"]).cloned().collect()));
        }
    }
    let error = Error::at(&model.label, "it lists no language model");
    Err(error.help("`salver predict` calls other models"))
}

fn choose(model: &Model, cards: &[Value]) -> Result<String, Error> {
    let bases = cards.iter().filter(|card| card["parent"].is_null());
    let names = Vec::from_iter(bases.filter_map(|card| card["id"].as_str()));
    match (model.base_model(), &names[..]) {
        (Some(name), _) | (None, &[name]) => Ok(name.to_owned()),
        _ => Err(model.which_of(&names)),
    }
}
