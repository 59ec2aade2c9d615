//! The cached models of each node.

use axum::extract::State;
use axum::response::Response;
use futures::future::join_all;
use maud::{Markup, html};
use salver_api::Kind;
use salver_api::model_node::{ModelNode, ModelState};
use salver_cluster::Collection;
use salver_inspect::{Error, Reader, events};
use salver_plan::Key;

use super::Shared;
use crate::app::App;
use crate::layout::{Section, or_problem, page, table};

/// Each costs a request at every refresh, and nodes mostly fail alike.
const MOST_CAUSES: usize = 10;

pub(super) async fn list(State(app): Shared) -> Response {
    let content =
        html! { h1 { "Caches" } div #caches data-live { (or_problem(nodes(&app).await)) } };
    page(&app, Section::Caches, "Caches", content)
}

async fn nodes(app: &App) -> Result<Markup, Error> {
    let all = Collection::of(Kind::ModelNode, "");
    let reader = app.cluster()?;
    let mut nodes: Vec<ModelNode> = reader.list(&all).await?;
    nodes.retain(|node| !node.spec.local_models.is_empty());
    nodes.sort_by_key(|node| !has_failure(node));
    let failed = nodes.iter().take_while(|node| has_failure(node));
    let causes = join_all(failed.take(MOST_CAUSES).map(|node| cause(reader, node))).await;
    let badge = |state| {
        let (class, text) = match state {
            ModelState::ModelDownloaded => ("good", "downloaded"),
            ModelState::ModelDownloading => ("", "downloading"),
            ModelState::ModelDownloadError => ("bad", "failed"),
            ModelState::ModelDownloadPending | ModelState::Unknown => ("", "waiting"),
        };
        html! { span class={"badge " (class)} { (text) } }
    };
    Ok(html! {
        @if nodes.is_empty() {
            p.empty { "No node has a cached model. A LocalModelCache keeps one on the disks of a group of nodes." }
        }
        @for (index, node) in nodes.iter().enumerate() {
            h2 { (name(node)) }
            @if let Some(Some(cause)) = causes.get(index) { p.notice.bad { (cause) } }
            (table(&["Cache", "State", "Node group", "Source"], html! {
                @for model in &node.spec.local_models {
                    tr {
                        th scope="row" { (model.status_key()) }
                        td { (badge(node.state(model))) }
                        td { (model.node_group.as_deref().unwrap_or_default()) }
                        td { (salver_storage::redact(&model.source_model_uri)) }
                    }
                }
            }))
        }
    })
}

fn name(node: &ModelNode) -> &str {
    node.metadata.name.as_deref().unwrap_or_default()
}

fn has_failure(node: &ModelNode) -> bool {
    let mut states = node.spec.local_models.iter().map(|it| node.state(it));
    states.any(|it| it == ModelState::ModelDownloadError)
}

/// KServe's status of a node has no place for it, so it is only in an event.
async fn cause(reader: &Reader, node: &ModelNode) -> Option<String> {
    let key = Key::new(Kind::ModelNode, "", name(node));
    let warning = events::last_warning(reader, key).await;
    warning.unwrap_or_else(|error| Some(format!("The cause is unknown: {error}")))
}
