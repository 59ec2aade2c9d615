//! Deploys a model from its URI, after showing the manifest.

use axum::Form;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use salver_api::{Kind, manifest};
use salver_deploy::{Draft, Wishes};
use salver_inspect::{Doing, Error};
use salver_plan::Key;
use salver_scaffold::{Choices, Format, Model};
use salver_storage::Env;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Shared;
use super::service::link;
use crate::app::App;
use crate::layout::{Section, checked_name, page, problem, sentence};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    uri: String,
    name: String,
    format: String,
    namespace: String,
    account: String,
    /// The one that the user has seen, in JSON.
    manifest: Option<String>,
}

pub(super) async fn form(State(app): Shared) -> Response {
    let fields = Fields {
        namespace: app.source.namespace().to_owned(),
        ..Fields::default()
    };
    show(&app, &fields, html! {})
}

pub(super) async fn submit(State(app): Shared, Form(fields): Form<Fields>) -> Response {
    let outcome = match &fields.manifest {
        None => preview(&app, &fields)
            .await
            .map(|it| show(&app, &fields, it)),
        Some(seen) => create(&app, seen)
            .await
            .map(|key| app.redirect(&link(&key)).into_response()),
    };
    outcome.unwrap_or_else(|error| show(&app, &fields, problem(&error)))
}

fn show(app: &App, fields: &Fields, outcome: Markup) -> Response {
    let content = html! {
        h1 { "Deploy a model" }
        form #source .card.grid method="post" {
            label.whole { "URI" input name="uri" value=(fields.uri) placeholder="s3://models/iris, or hf://OWNER/MODEL" required; }
            label { "Namespace" input name="namespace" value=(fields.namespace) required; }
            label { "Name" input name="name" value=(fields.name) placeholder="From the URI"; }
            label {
                "Format"
                select name="format" {
                    option value="" { "From the files" }
                    @for format in Format::ALL.map(Format::name) { option selected[format == fields.format] { (format) } }
                }
            }
            label { "ServiceAccount" input name="account" value=(fields.account) placeholder="For a private model"; }
            p.actions { button { "Show the manifest" } }
        }
        (outcome)
    };
    page(app, Section::Deploy, "Deploy", content)
}

async fn preview(app: &App, fields: &Fields) -> Result<Markup, Error> {
    let uri = fields.uri.trim();
    if salver_deploy::is_local(uri) {
        let cause =
            "that is no URI; `salver deploy PATH --to URI` uploads a model from this machine";
        return Err(Error::Input(cause.to_owned()));
    }
    let given = |text: &str| Some(text.trim().to_owned()).filter(|it| !it.is_empty());
    let choices = Choices {
        name: given(&fields.name),
        format: fields.format.parse().ok(),
    };
    let model = Model::inspect(uri, &choices, &Env::from_process()).await;
    let model = model.map_err(|it| Error::Input(it.to_string()))?;
    let client = app.cluster()?.client.dry_run();
    let nodes = match model.is_generative() {
        true => salver_deploy::nodes(&client).await,
        false => None,
    };
    let wishes = Wishes {
        service_account: given(&fields.account),
        ..Wishes::default()
    };
    let draft = Draft::new(&model, uri, &wishes, nodes.as_deref());
    let mut manifest = draft.manifest;
    manifest["metadata"]["namespace"] = json!(fields.namespace.trim());
    let key = key_of(&manifest)?;
    let tried = client.create_and_discard(&key, &manifest).await;
    Ok(html! {
        h2 { "Manifest" }
        @for note in &draft.notes { p.quiet { (note) } }
        @for warning in &draft.warnings { p.notice { (sentence(warning)) } }
        pre #manifest .card { (manifest::to_yaml(std::slice::from_ref(&manifest))) }
        @match tried.doing(format_args!("create {key}")) {
            Ok(()) => { button.primary form="source" name="manifest" value=(manifest) { "Deploy" } }
            Err(error) => (problem(&error)),
        }
    })
}

fn key_of(manifest: &Value) -> Result<Key, Error> {
    let text = |pointer| {
        manifest
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let kind =
        Kind::find(text("/apiVersion"), text("/kind")).filter(|it| Kind::ROUTED.contains(it));
    let kind = kind.ok_or_else(|| Error::Input("the manifest is of no service".to_owned()))?;
    let namespace = checked_name(text("/metadata/namespace"))?;
    Ok(Key::new(
        kind,
        namespace,
        checked_name(text("/metadata/name"))?,
    ))
}

/// It never replaces a service.
async fn create(app: &App, manifest: &str) -> Result<Key, Error> {
    let manifest = serde_json::from_str(manifest).unwrap_or_default();
    let key = key_of(&manifest)?;
    let created = app
        .cluster()?
        .client
        .create_and_discard(&key, &manifest)
        .await;
    created.doing(format_args!("create {key}"))?;
    Ok(key)
}
