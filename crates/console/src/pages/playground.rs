//! A form from a model's metadata, or a chat, with the same call as a line of curl.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Form;
use axum::body::Body;
use axum::extract::State;
use axum::response::{Html, IntoResponse, Response};
use futures::StreamExt;
use futures::channel::mpsc;
use http::header::CONTENT_TYPE;
use maud::{Markup, html};
use salver_api::Kind;
use salver_call::chat::{Chat, Piece};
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
/// A sleeping model may take this long to load.
const PATIENCE: Duration = Duration::from_secs(600);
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
struct Messages(mpsc::UnboundedSender<Value>);

impl Messages {
    /// Returns whether the page is still there.
    fn send(&self, field: &str, text: &str) -> bool {
        self.0.unbounded_send(json!({field: text})).is_ok()
    }
}

pub(super) async fn call(
    State(app): Shared,
    Named(key): Named,
    Form(fields): Form<Fields>,
) -> Response {
    let (sender, messages) = mpsc::unbounded();
    tokio::spawn(run(app, key, fields, Messages(sender)));
    let lines = messages.map(|message| Ok::<_, Infallible>(format!("{message}\n")));
    (
        [(CONTENT_TYPE, "application/x-ndjson")],
        Body::from_stream(lines),
    )
        .into_response()
}

async fn run(app: Arc<App>, key: Key, fields: Fields, messages: Messages) {
    let listing = app.source.service(&key).await.unwrap_or_default();
    let url = listing.services.first().and_then(|it| it.url.as_deref());
    let outcome = async {
        let model = app.source.model(&key).await?;
        let is_protected =
            matches!(&model.endpoint, Endpoint::Cluster(it) if it.route.is_protected);
        let show_call = |path: &str, body: &[u8]| {
            let url = format!("{}{path}", url.unwrap_or_default().trim_end_matches('/'));
            messages.send("curl", &curl(&url, body, is_protected));
        };
        let outcome = match fields.get("prompt") {
            Some(prompt) => chat(&model, prompt, &fields, show_call, &messages).await,
            None => predict(&model, &fields, show_call, &messages).await,
        };
        model.close().await;
        outcome
    };
    if let Err(error) = outcome.await {
        messages.send("error", &explained(&error));
    }
}

async fn predict(
    model: &Model,
    fields: &Fields,
    show_call: impl Fn(&str, &[u8]),
    messages: &Messages,
) -> Result<(), Error> {
    let (path, body) = model.fit(&Payload::Body(prediction(fields)?)).await?;
    show_call(&path, &body);
    let response = model.endpoint.fetch(&path, Some(body)).await;
    let (head, body) = response.map_err(Error::new)?.into_parts();
    let text = String::from_utf8_lossy(&body);
    if !head.status.is_success() {
        return Err(Error::at(head.status, text));
    }
    messages.send("text", &text);
    Ok(())
}

async fn chat(
    model: &Model,
    prompt: &str,
    fields: &Fields,
    show_call: impl Fn(&str, &[u8]),
    messages: &Messages,
) -> Result<(), Error> {
    let chosen = fields
        .get("model")
        .map(|it| ("model".to_owned(), json!(it)));
    let mut chat = Chat::start(model, None, Map::from_iter(chosen), PATIENCE).await?;
    let history = fields.get("history").map(|it| serde_json::from_str(it));
    chat.resume(history.and_then(Result::ok).unwrap_or_default());
    let (path, body) = chat.request(prompt);
    show_call(path, body.as_bytes());
    let show = |piece| match piece {
        Piece::Text(text) => messages.send("text", &text),
        Piece::Reasoning(_) => messages.send("text", ""),
    };
    chat.say(prompt, show).await.map(drop)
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
