//! One service: why it is not ready, its parts, its plots, its events and its logs.

use axum::extract::{FromRequestParts, Path, State};
use axum::response::Response;
use http::StatusCode;
use http::request::Parts;
use maud::{Markup, html};
use salver_api::graph::{Nodes, ROOT};
use salver_api::{Kind, Reason};
use salver_inspect::logs::plain;
use salver_inspect::release::{self, ComponentVersions};
use salver_inspect::status::{ServiceStatus, TreeNode};
use salver_inspect::traffic::Rates;
use salver_inspect::{Error, Reader, ServiceName, duration, events, short_kind};
use salver_plan::Key;
use serde::Deserialize;
use serde_json::Value;

use super::Shared;
use crate::app::App;
use crate::chart::{Line, chart};
use crate::history::Sample;
use crate::layout::{Section, checked_name, or_problem, page, problem, sentence};
use crate::source::Listing;

/// The service that a link names.
pub(super) struct Named(pub Key);

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Self::Rejection> {
        let path = Path::<[String; 3]>::from_request_parts(parts, state).await;
        let key = path.ok().and_then(|Path([kind, namespace, name])| {
            let (namespace, name) = (checked_name(&namespace).ok()?, checked_name(&name).ok()?);
            let meant: ServiceName = format!("{kind}/{name}").parse().ok()?;
            let mut keys = Kind::ROUTED.iter().map(|it| Key::new(*it, namespace, name));
            keys.find(|key| meant.matches(key))
        });
        (key.map(Named)).ok_or((StatusCode::NOT_FOUND, "That link names no service.\n"))
    }
}

pub(super) fn link(key: &Key) -> String {
    format!(
        "services/{}/{}/{}",
        short_kind(key.kind),
        key.namespace,
        key.name
    )
}

/// The most urgent comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Attention {
    Down,
    Warning,
    Ready,
    Resting,
}

impl Attention {
    pub fn of(service: &ServiceStatus) -> Attention {
        match (service.ready, &service.cause) {
            _ if is_stopped(service) => Attention::Resting,
            (false, _) => Attention::Down,
            (true, Some(_)) => Attention::Warning,
            (true, None) if service.replicas.asleep => Attention::Resting,
            (true, None) => Attention::Ready,
        }
    }
}

fn is_stopped(service: &ServiceStatus) -> bool {
    (service.cause.as_ref()).is_some_and(|it| it.reason == Reason::Stopped)
}

pub(super) fn badge(service: &ServiceStatus) -> Markup {
    let (class, text) = match Attention::of(service) {
        Attention::Down => ("bad", service.state()),
        Attention::Warning => ("warn", service.state()),
        Attention::Ready => ("good", "ready"),
        Attention::Resting if is_stopped(service) => ("", "stopped"),
        Attention::Resting => ("", "asleep"),
    };
    html! { span class={"badge " (class)} { (text) } }
}

pub(super) fn staleness(listing: &Listing) -> Markup {
    html! {
        @if let Some(cause) = &listing.stale_cause {
            p.notice.bad role="alert" { "The cluster cannot be reached, so this may be out of date: " (cause) }
        }
    }
}

/// Puts the service's heading and tabs around `content`. `tab` is the end of the page's link.
pub(super) async fn frame(app: &App, key: &Key, tab: &str, content: Markup) -> Response {
    let (link, has_cluster) = (link(key), app.source.cluster().is_some());
    let has_releases = has_cluster && key.kind != Kind::Graph;
    let tabs = [
        ("", "Overview"),
        ("/playground", "Playground"),
        ("/logs", "Logs"),
    ];
    let tabs = (tabs.into_iter()).chain(has_releases.then_some(("/release", "Release")));
    let listing = app.source.service(key).await;
    let service = listing.as_ref().ok().and_then(|it| it.services.first());
    let page_content = html! {
        div #heading data-live {
            div.heading {
                h1 { span.quiet { (key.namespace) " / " } (key.name) }
                @if let Some(service) = service {
                    (badge(service))
                    @if has_cluster {
                        span.actions {
                            @if is_stopped(service) {
                                a.button href={(link) "/do?action=start"} { "Start" }
                            } @else {
                                a.button href={(link) "/do?action=stop"} { "Stop" }
                            }
                            a.button href={(link) "/do?action=delete"} { "Delete" }
                        }
                    }
                }
            }
            p.quiet { (key.kind) @if let Some(url) = service.and_then(|it| it.url.as_ref()) { " · " code { (url) } } }
            @match &listing {
                Ok(listing) => {
                    (staleness(listing))
                    @if service.is_none() { p.empty { "There is no such service. It may have been deleted." } }
                }
                Err(error) => (problem(error)),
            }
        }
        nav.tabs aria-label="This service" {
            @for (end, name) in tabs {
                a href={(link) (end)} aria-current=[(end == tab).then_some("page")] { (name) }
            }
        }
        (content)
    };
    page(app, Section::Services, &key.name, page_content)
}

pub(super) async fn overview(State(app): Shared, Named(key): Named) -> Response {
    let listing = app.source.service(&key).await.unwrap_or_default();
    let service = listing.services.first();
    let reachable = app
        .source
        .cluster()
        .filter(|_| listing.stale_cause.is_none());
    let (parts, events) = match reachable.filter(|_| service.is_some()) {
        Some(reader) => {
            let (parts, events) = tokio::join!(parts(reader, &key), events(reader, &key));
            (or_problem(parts), Some(or_problem(events)))
        }
        None => (html! {}, None),
    };
    let content = html! {
        div #cause data-live { @if let Some(service) = service { (cause(service)) } }
        div #parts data-live {
            @if let Some(service) = service {
                h2 { "Parts" }
                div.parts { (parts) (tree(service.children.as_deref().unwrap_or_default())) }
            }
        }
        div #plots data-live { @if service.is_some() { h2 { "Traffic" } (plots(&app, &key)) } }
        div #events data-live { @if let Some(events) = events { h2 { "Events" } (events) } }
    };
    frame(&app, &key, "", content).await
}

fn cause(service: &ServiceStatus) -> Markup {
    html! {
        @if let Some(cause) = &service.cause {
            section.notice.bad[Attention::of(service) == Attention::Down] {
                h2 { (cause.reason) }
                p { (cause.message) }
                @if !cause.log.is_empty() { pre tabindex="0" { (text(&cause.log)) } }
                p { b { "Next: " } (with_code(&cause.next_step)) }
            }
        }
    }
}

fn text(log: &[String]) -> String {
    Vec::from_iter(log.iter().map(|line| plain(line))).join("\n")
}

/// Advice has its commands between backticks.
fn with_code(text: &str) -> Markup {
    html! {
        @for (index, piece) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

/// Along the way that a request takes.
async fn parts(reader: &Reader, key: &Key) -> Result<Markup, Error> {
    let json: Value = reader.get(key).await?.unwrap_or_default();
    if key.kind == Kind::Graph {
        return Ok(graph(
            key,
            &Nodes::deserialize(&json["spec"]["nodes"]).unwrap_or_default(),
        ));
    }
    let status = release::status(reader, (key.clone(), json), salver_storage::redact).await?;
    let component = |it: &ComponentVersions| {
        html! {
            b { (it.name) }
            @for version in &it.versions {
                div.version {
                    span { (version.figures.name) " · " b { (version.figures.percent) "%" } }
                    @if it.versions.len() > 1 { meter max="100" value=(version.figures.percent) aria-hidden="true" {} }
                    span.quiet { (version.model.as_deref().unwrap_or_default()) }
                }
            }
        }
    };
    let running = Vec::from_iter(
        status
            .components
            .iter()
            .filter(|it| !it.versions.is_empty()),
    );
    Ok(html! {
        @if !running.is_empty() {
            ol.flow { li { b { "callers" } } @for it in running { li { (component(it)) } } }
        }
    })
}

fn graph(key: &Key, nodes: &Nodes) -> Markup {
    let mut nodes = Vec::from_iter(nodes);
    nodes.sort_by_key(|(name, _)| *name != ROOT);
    let service = |name| link(&Key::new(Kind::InferenceService, &key.namespace, name));
    html! {
        ul.flow.nodes {
            @for (name, node) in nodes {
                li {
                    span { b { (name) } " " span.quiet { (format!("{:?}", node.router_type)) } }
                    @for step in &node.steps {
                        div.version {
                            span {
                                "→ "
                                @if !step.node_name.is_empty() {
                                    "node " b { (step.node_name) }
                                } @else if !step.service_name.is_empty() {
                                    a href=[checked_name(&step.service_name).ok().map(service)] { (step.service_name) }
                                } @else {
                                    (salver_storage::redact(&step.service_url))
                                }
                                @if let Some(weight) = step.weight { " · " b { (weight) "%" } }
                            }
                            @if !step.condition.is_empty() { span.quiet { "if " code { (step.condition) } } }
                        }
                    }
                }
            }
        }
    }
}

fn tree(nodes: &[TreeNode]) -> Markup {
    html! {
        @if !nodes.is_empty() {
            ul.tree {
                @for node in nodes {
                    li { span.quiet { (node.kind) } " " (node.name) " " span.quiet { (node.detail) } (tree(&node.children)) }
                }
            }
        }
    }
}

fn plots(app: &App, key: &Key) -> Markup {
    let (samples, failure) = app.history.of(key);
    let line = |name, value: &dyn Fn(&Sample) -> Option<f64>| {
        let point = |it: &Sample| Some((it.at.elapsed().as_secs_f64(), value(it)?));
        let points = samples.iter().filter_map(point).collect();
        Line { name, points }
    };
    let rate = |name, of: fn(Rates) -> Option<f64>| line(name, &|it| of(it.rates?));
    let replicas = |name, index: usize| line(name, &|it| Some(it.replicas[index] as f64));
    let number = |value: f64| format!("{}", (value * 10.0).round() / 10.0);
    let has_rates = samples.iter().any(|it| it.rates.is_some());
    html! {
        @if let Some(failure) = failure {
            p.notice { (sentence(&failure)) }
        } @else if has_rates {
            p.quiet { "Requests that have passed the gateway since this page was opened." }
        } @else {
            p.quiet role="status" { "Measuring…" }
        }
        div.plots {
            @if has_rates {
                (chart("Requests a second", [rate("all", |it| Some(it.requests)), rate("errors", |it| Some(it.errors))], number))
                (chart("Latency", [rate("median", |it| it.median_seconds), rate("p99", |it| it.p99_seconds)], duration))
                @if key.kind == Kind::LlmService {
                    (chart("Tokens a second", [rate("output", |it| Some(it.output_tokens)), rate("input", |it| Some(it.input_tokens))], number))
                }
            }
            (chart("Replicas", [replicas("ready", 0), replicas("wanted", 1)], number))
        }
    }
}

async fn events(reader: &Reader, key: &Key) -> Result<Markup, Error> {
    let events = events::of(reader, key).await?;
    Ok(html! {
        @if events.is_empty() {
            p.empty { "The cluster has no recent event of this service." }
        } @else {
            ul.card.events {
                @for event in events {
                    li {
                        time.quiet datetime=(event.time) { (event.time.get(11..19).unwrap_or_default()) " UTC" }
                        " " span.badge.warn[event.is_warning] { (event.reason) }
                        " " (event.message) " " span.quiet { (event.object) }
                    }
                }
            }
        }
    })
}

pub(super) async fn logs(State(app): Shared, Named(key): Named) -> Response {
    let logs = app.source.logs(&key).await.map(|logs| {
        html! {
            @if logs.is_empty() { p.empty { "Nothing of this service has run yet." } }
            @for log in logs {
                h2 { (log.title) }
                // It is laid out from its end, so that it shows its last lines.
                div.log tabindex="0" role="log" aria-live="off" aria-label=(log.title) { pre { (text(&log.lines)) } }
            }
        }
    });
    let content = html! { div #logs data-live { (or_problem(logs)) } };
    frame(&app, &key, "/logs", content).await
}
