//! A release's evidence, or the figures of a canary that a person runs.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use salver_api::release::{CheckResult, Phase};
use salver_inspect::Error;
use salver_inspect::release::{self, RunningVersion};
use salver_plan::Key;

use super::Shared;
use super::service::{Named, frame, link};
use crate::app::App;
use crate::layout::{or_problem, sentence, table, with_query};

pub(super) async fn evidence(State(app): Shared, Named(key): Named) -> Response {
    let content = html! { div #release data-live { (or_problem(status(&app, &key).await)) } };
    frame(&app, &key, "/release", content).await
}

async fn status(app: &App, key: &Key) -> Result<Markup, Error> {
    let reader = app.cluster()?;
    let service = (key.clone(), reader.get(key).await?.unwrap_or_default());
    let status = release::status(reader, service, salver_storage::redact).await?;
    let action = |action, revision| {
        let link = format!("{}/do", link(key));
        with_query(&link, &[("action", action), ("revision", revision)])
    };
    let checks = status.components.iter();
    let checks =
        Vec::from_iter(checks.flat_map(|it| it.checks.iter().map(move |check| (it, check))));
    Ok(html! {
        section.notice.bad[status.is_rolled_out == Some(false)] {
            p { (sentence(&status.summary())) }
            @if let Some(release) = status.release.as_ref().filter(|it| it.phase != Phase::Promoted) {
                p.actions {
                    a.button href=(action("promote", &release.revision)) { "Promote" }
                    @if release.phase != Phase::Rejected {
                        a.button href=(action("abort", &release.revision)) { "Abort" }
                    }
                }
            }
        }
        h2 { "Versions" }
        (table(&RunningVersion::COLUMNS, html! {
            @for component in &status.components {
                @for row in component.rows() { tr { @for cell in row { td { (cell) } } } }
            }
        }))
        @if !checks.is_empty() {
            h2 { "Checks" }
            (table(&["Check", "Result", "Evidence"], html! {
                @for (component, check) in checks {
                    tr {
                        td { (component.name) " " (check.name) }
                        td { span.badge.good[check.result == CheckResult::Passed].bad[check.result == CheckResult::Failed] { (check.result.as_str()) } }
                        td { (check.evidence) }
                    }
                }
            }))
        }
    })
}
