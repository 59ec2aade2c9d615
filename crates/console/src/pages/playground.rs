//! A form from a model's metadata, or a chat, with the same call as a line of curl.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Form;
use axum::body::Body;
use axum::extract::State;
use axum::response::{Html, IntoResponse, Response};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, TryStreamExt};
use http::header::CONTENT_TYPE;
use maud::{Markup, html};
use salver_api::Kind;
use salver_call::requests::Payload;
use salver_call::{Endpoint, Error, Model};
use salver_plan::Key;
use serde_json::{Map, Value, json};

use super::Shared;
use super::service::{Named, frame, link};
use crate::app::App;
use crate::layout::sentence;

/// Begins the name of the field for each of a model's inputs.
const INPUT: &str = "input.";
const CHAT: &str = "/v1/chat/completions";
const EXAMPLE: &str = r#"{"instances": [[1.0, 2.0]]}"#;

type Fields = HashMap<String, String>;

/// The page comes at once, and the script then asks for [`fields`], since that may wake the model.
pub(super) async fn form(State(app): Shared, Named(key): Named) -> Response {
    let content = html! {
        div #transcript role="log" aria-label="Responses" {}
        form.card.grid data-playground data-fields={(link(&key)) "/fields"} action={(link(&key)) "/call"} method="post" {
            p.whole.quiet role="status" { "Asking the model what it takes…" }
        }
        h2 { "The same call with curl" }
        pre #curl { "Send a request to see it here." }
    };
    frame(&app, &key, "/playground", content).await
}

pub(super) async fn fields(State(app): Shared, Named(key): Named) -> Response {
    let fields = match app.source.model(&key).await {
        Ok(model) => {
            let fields = fields_of(&model, &key).await;
            model.close().await;
            fields
        }
        Err(error) => html! { p.whole.notice.bad role="alert" { (explained(&error)) } },
    };
    Html(fields.into_string()).into_response()
}

async fn fields_of(model: &Model, key: &Key) -> Markup {
    let names = match key.kind {
        Kind::LlmService => model.language_models().await,
        _ => &[],
    };
    let inputs = match key.kind {
        Kind::InferenceService => model.inputs().await,
        _ => &[],
    };
    html! {
        @if key.kind == Kind::LlmService {
            label.whole { "Message" textarea name="prompt" rows="3" required {} }
            @if !names.is_empty() {
                label { "Model" select name="model" { @for name in names { option { (name) } } } }
            }
        } @else if inputs.is_empty() {
            label.whole { "Request, in JSON" textarea name="body" rows="6" required { (EXAMPLE) } }
        } @else {
            @for name in inputs { label { (name) input name={(INPUT) (name)} required; } }
        }
        p.actions { button.primary { "Send" } }
    }
}

fn explained(error: &Error) -> String {
    let help = error.help.iter().map(|it| format!(" {}", sentence(it)));
    sentence(&error.message) + &String::from_iter(help)
}

/// What the script reads: a JSON object a line.
struct Messages(mpsc::Sender<Value>);

impl Messages {
    /// It fails once the page has gone, which ends the call.
    async fn send(&mut self, field: &str, text: impl Into<Value>) -> Result<(), Error> {
        (self.0.send(json!({field: text.into()})).await).map_err(Error::new)
    }
}

pub(super) async fn call(
    State(app): Shared,
    Named(key): Named,
    Form(fields): Form<Fields>,
) -> Response {
    let (sender, messages) = mpsc::channel(16);
    tokio::spawn(run(app, key, fields, Messages(sender)));
    let lines = messages.map(|message| Ok::<_, Infallible>(format!("{message}\n")));
    (
        [(CONTENT_TYPE, "application/x-ndjson")],
        Body::from_stream(lines),
    )
        .into_response()
}

async fn run(app: Arc<App>, key: Key, fields: Fields, mut messages: Messages) {
    let listing = app.source.service(&key).await.unwrap_or_default();
    let url = listing.services.first().and_then(|it| it.url.as_deref());
    let outcome = async {
        let model = app.source.model(&key).await?;
        let outcome = exchange(&model, url.unwrap_or_default(), &fields, &mut messages).await;
        model.close().await;
        outcome
    };
    if let Err(error) = outcome.await {
        let _ = messages.send("error", explained(&error)).await;
    }
}

async fn exchange(
    model: &Model,
    url: &str,
    fields: &Fields,
    messages: &mut Messages,
) -> Result<(), Error> {
    let (path, body) = match fields.get("prompt") {
        Some(prompt) => (CHAT.to_owned(), chat(prompt, fields).to_string().into()),
        None => model.fit(&Payload::Body(prediction(fields)?)).await?,
    };
    let is_protected = matches!(&model.endpoint, Endpoint::Cluster(it) if it.route.is_protected);
    let line = curl(
        &format!("{}{path}", url.trim_end_matches('/')),
        &body,
        is_protected,
    );
    messages.send("curl", line).await?;
    if !fields.contains_key("prompt") {
        let response = model.endpoint.fetch(&path, Some(body)).await;
        let (head, body) = response.map_err(Error::new)?.into_parts();
        let text = String::from_utf8_lossy(&body);
        return match head.status.is_success() {
            true => messages.send("text", text).await,
            false => Err(Error::at(head.status, text)),
        };
    }
    let response = model.endpoint.send(&path, Some(body)).await;
    let (head, mut chunks) = response.map_err(Error::new)?.into_parts();
    let mut unfinished = Vec::new();
    while let Some(chunk) = chunks.try_next().await.map_err(Error::new)? {
        unfinished.extend_from_slice(&chunk);
        while let Some(end) = unfinished
            .iter()
            .position(|it| *it == b'\n')
            .filter(|_| head.status.is_success())
        {
            let line = Vec::from_iter(unfinished.drain(..=end));
            let event: Value =
                serde_json::from_slice(line.strip_prefix(b"data:").unwrap_or_default())
                    .unwrap_or_default();
            messages
                .send("text", event["choices"][0]["delta"]["content"].clone())
                .await?;
        }
    }
    match head.status.is_success() {
        true => Ok(()),
        false => Err(Error::at(head.status, String::from_utf8_lossy(&unfinished))),
    }
}

fn chat(prompt: &str, fields: &Fields) -> Value {
    let history = fields.get("history").map(|it| serde_json::from_str(it));
    let mut messages: Vec<Value> = history.and_then(Result::ok).unwrap_or_default();
    messages.push(json!({"role": "user", "content": prompt}));
    json!({"model": fields.get("model"), "messages": messages, "stream": true})
}

/// A field that is no JSON is a text.
fn prediction(fields: &Fields) -> Result<Value, Error> {
    if let Some(body) = fields.get("body") {
        return serde_json::from_str(body).map_err(|it| Error::at("the request is no JSON", it));
    }
    let cell = |(name, text): (&String, &String)| {
        let value = serde_json::from_str(text).unwrap_or_else(|_| json!(text));
        Some((name.strip_prefix(INPUT)?.to_owned(), value))
    };
    Ok(json!({"instances": [Map::from_iter(fields.iter().filter_map(cell))]}))
}

fn curl(url: &str, body: &[u8], is_protected: bool) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let key = match is_protected {
        true => r#" -H "Authorization: Bearer $SALVER_API_KEY""#,
        false => "",
    };
    let body = quoted(&String::from_utf8_lossy(body));
    format!(
        "curl {} -H 'Content-Type: application/json'{key} \\\n  -d {body}",
        quoted(url)
    )
}
