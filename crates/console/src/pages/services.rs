//! All services, with those that need attention first.

use axum::extract::{Query, State};
use axum::response::Response;
use maud::{Markup, html};
use salver_admin::amounts::grouped;
use salver_inspect::status::ServiceStatus;
use serde::Deserialize;

use super::Shared;
use super::service::{Attention, badge, link, staleness};
use crate::layout::{Section, checked_name, or_problem, page, table, with_query};
use crate::source::Listing;

const PAGE_SIZE: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    search: String,
    namespace: String,
    /// How many to leave out.
    from: usize,
}

pub(super) async fn list(State(app): Shared, Query(filter): Query<Filter>) -> Response {
    let listing = async {
        app.source
            .services(checked_name(filter.namespace.trim())?)
            .await
    }
    .await;
    let services = listing.iter().flat_map(|it| &it.services);
    let mut namespaces = Vec::from_iter(services.map(|it| it.key.namespace.clone()));
    namespaces.dedup();
    let has_cluster = app.source.cluster().is_some();
    let content = html! {
        h1 { "Services" }
        form.filter role="search" data-filter {
            label { "Search" input name="search" type="search" value=(filter.search) autofocus; }
            label { "Namespace" input name="namespace" list="namespaces" value=(filter.namespace) placeholder="All"; }
            datalist #namespaces { @for name in namespaces { option value=(name) {} } }
            button { "Filter" }
        }
        div #services data-live { (or_problem(listing.map(|it| rows(&it, &filter, has_cluster)))) }
    };
    page(&app, Section::Services, "Services", content)
}

fn rows(listing: &Listing, filter: &Filter, has_cluster: bool) -> Markup {
    let search = filter.search.to_lowercase();
    let is_match = |it: &&ServiceStatus| {
        let reason = it.cause.as_ref().map_or("", |cause| &cause.reason);
        let text = format!(
            "{}/{} {} {reason}",
            it.key.namespace, it.key.name, it.key.kind
        );
        let text = text.to_lowercase();
        search.split_whitespace().all(|word| text.contains(word))
    };
    let mut found = Vec::from_iter(listing.services.iter().filter(is_match));
    found.sort_by_key(|it| Attention::of(it));
    let troubled = found.partition_point(|it| Attention::of(it) <= Attention::Warning);
    let shown = Vec::from_iter(found.iter().skip(filter.from).take(PAGE_SIZE));
    let end = filter.from.saturating_add(shown.len());
    let page_from = |from: usize| {
        let from = from.to_string();
        with_query(
            "./",
            &[
                ("search", &filter.search),
                ("namespace", &filter.namespace),
                ("from", &from),
            ],
        )
    };
    let count = |count: usize| grouped(count as u64);
    html! {
        (staleness(listing))
        @if let Some(namespace) = &listing.only_namespace {
            p.notice { "You may not list the services of all namespaces, so these are those of " b { (namespace) } ". You can name another above." }
        }
        @if listing.services.is_empty() {
            p.empty { "There are no services here yet." @if has_cluster { " " a href="deploy" { "Deploy a model" } "." } }
        } @else if found.is_empty() {
            p.empty { "No service matches that search." }
        } @else {
            p.quiet { (count(found.len())) " in all, and " (count(troubled)) " in need of attention" }
            (table(&["Name", "Namespace", "State", "Pods", "Kind", "Cause"], html! {
                @for service in shown {
                    tr {
                        th scope="row" { a href=(link(&service.key)) { (service.key.name) } }
                        td { (service.key.namespace) }
                        td { (badge(service)) }
                        td { (service.replicas) }
                        td { (service.key.kind) }
                        td.cause { @if let Some(cause) = &service.cause { b { (cause.reason) } " " (cause.message) } }
                    }
                }
            }))
            nav.actions aria-label="Pages" {
                @if filter.from > 0 { a.button href=(page_from(filter.from.saturating_sub(PAGE_SIZE))) { "Previous" } }
                @if end < found.len() { a.button href=(page_from(end)) { "Next" } }
            }
        }
    }
}
