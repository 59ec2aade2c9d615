//! What can be done to a service. Each action asks first.

use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use salver_admin::rollout;
use salver_api::keys;
use salver_api::release::Phase;
use salver_inspect::{Doing, Error, title};
use salver_plan::Key;
use serde::Deserialize;
use serde_json::json;

use super::Shared;
use super::service::{Named, link};
use crate::app::App;
use crate::layout::{Section, confirmation, failure, page};

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(super) enum Action {
    Stop,
    Start,
    Delete,
    /// Each names the revision that the user has seen.
    Promote {
        revision: String,
    },
    Abort {
        revision: String,
    },
}

pub(super) async fn ask(
    State(app): Shared,
    Named(key): Named,
    Query(action): Query<Action>,
) -> Response {
    let (verb, effect) = match action {
        Action::Stop => (
            "Stop",
            "Its pods and routes are removed, and its callers get errors until it is started again.",
        ),
        Action::Start => ("Start", "Its pods and routes are made again."),
        Action::Delete => (
            "Delete",
            "The service and all its pods are deleted. That cannot be undone.",
        ),
        Action::Promote { .. } => (
            "Promote",
            "The new version gets all requests, whatever its checks say.",
        ),
        Action::Abort { .. } => (
            "Abort",
            "The new version gets no more requests, and stays rejected until the spec changes.",
        ),
    };
    let question = match action {
        Action::Promote { revision } | Action::Abort { revision } => {
            format!("{verb} revision {revision} of {}?", title(&key))
        }
        _ => format!("{verb} {}?", title(&key)),
    };
    page(
        &app,
        Section::Services,
        verb,
        confirmation(&question, effect, verb, &link(&key)),
    )
}

pub(super) async fn act(
    State(app): Shared,
    Named(key): Named,
    Query(action): Query<Action>,
) -> Response {
    match run(&app, &key, action).await {
        Ok(next) => app.redirect(&next).into_response(),
        Err(error) => failure(&app, Section::Services, &link(&key), &error),
    }
}

/// Returns the link of the page that shows its effect.
async fn run(app: &App, key: &Key, action: Action) -> Result<String, Error> {
    let reader = app.cluster()?;
    let (phase, revision) = match action {
        Action::Promote { revision } => (Phase::Promoted, revision),
        Action::Abort { revision } => (Phase::Rejected, revision),
        Action::Delete => {
            let deleted = reader.client.delete(key, Default::default()).await;
            deleted.doing(format_args!("delete {key}"))?;
            return Ok(String::new());
        }
        Action::Stop | Action::Start => {
            let value = matches!(action, Action::Stop).then_some("true");
            let patch = json!({"metadata": {"annotations": {keys::STOP: value}}});
            let patched = reader.client.merge(key, &patch).await;
            patched.doing(format_args!("annotate {key}"))?;
            return Ok(link(key));
        }
    };
    let service = (key.clone(), reader.get(key).await?.unwrap_or_default());
    rollout::end(reader, service, Some(&revision), phase).await?;
    Ok(format!("{}/release", link(key)))
}
