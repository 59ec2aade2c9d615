//! The cached models of each node.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use salver_api::Kind;
use salver_api::model_node::{ModelNode, ModelState};
use salver_cluster::Collection;
use salver_inspect::Error;

use super::Shared;
use crate::app::App;
use crate::layout::{Section, or_problem, page, table};

pub(super) async fn list(State(app): Shared) -> Response {
    let content =
        html! { h1 { "Caches" } div #caches data-live { (or_problem(nodes(&app).await)) } };
    page(&app, Section::Caches, "Caches", content)
}

async fn nodes(app: &App) -> Result<Markup, Error> {
    let all = Collection::of(Kind::ModelNode, "");
    let mut nodes: Vec<ModelNode> = app.cluster()?.list(&all).await?;
    nodes.retain(|node| !node.spec.local_models.is_empty());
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
        @for node in &nodes {
            h2 { (node.metadata.name.as_deref().unwrap_or_default()) }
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
