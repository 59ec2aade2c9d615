//! The frame of every page, and the pieces that several pages have.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use maud::{DOCTYPE, Markup, html};
use salver_inspect::Error;

use crate::app::App;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Services,
    Keys,
    Caches,
    Deploy,
}

/// Links are relative to the console's root. The script reloads each element with `data-live`.
pub(crate) fn page(app: &App, section: Section, title: &str, content: Markup) -> Response {
    let has_cluster = app.source.cluster().is_some();
    let sections = [
        (Section::Services, "./", "Services"),
        (Section::Keys, "keys", "Keys"),
        (Section::Caches, "caches", "Caches"),
        (Section::Deploy, "deploy", "Deploy"),
    ];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Salver" }
                base href=(app.root);
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="console.css";
                script src="console.js" {}
            }
            body {
                header {
                    a.brand href="./" { img src="icon.svg" alt="" width="22" height="22"; "Salver" }
                    nav aria-label="Sections" {
                        @for (it, link, name) in &sections[..if has_cluster { 4 } else { 1 }] {
                            a href=(link) aria-current=[(*it == section).then_some("page")] { (name) }
                        }
                    }
                    button #theme type="button" { "Light or dark" }
                }
                main {
                    p #disconnected .notice.bad role="alert" hidden {
                        "Salver has stopped, so this page is out of date. Start it again, and open "
                        "the link that it prints."
                    }
                    (content)
                }
            }
        }
    };
    Html(page.into_string()).into_response()
}

pub(crate) fn problem(error: &Error) -> Markup {
    let is_denied = matches!(error, Error::Request(_, cause) if cause.is_forbidden());
    html! {
        p.notice.bad role="alert" {
            (sentence(&error.to_string()))
            @if is_denied { " Ask an administrator of the cluster for that right." }
        }
    }
}

/// What `outcome` has, or why it has nothing.
pub(crate) fn or_problem(outcome: Result<Markup, Error>) -> Markup {
    outcome.unwrap_or_else(|error| problem(&error))
}

/// The page for an action that has failed.
pub(crate) fn failure(app: &App, section: Section, back: &str, error: &Error) -> Response {
    let content = html! { h1 { "That did not work" } (problem(error)) a href=(back) { "Go back" } };
    (
        StatusCode::BAD_REQUEST,
        page(app, section, "Error", content),
    )
        .into_response()
}

/// The page that asks before an action. Its form is posted to the same link.
pub(crate) fn confirmation(question: &str, effect: &str, verb: &str, back: &str) -> Markup {
    html! {
        form.card.narrow method="post" {
            h1 { (question) }
            p { (effect) }
            p.actions { button.danger { (verb) } a.button href=(back) autofocus { "Cancel" } }
        }
    }
}

pub(crate) fn table(head: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll {
            table {
                thead { tr { @for title in head { th scope="col" { (title) } } } }
                tbody { (rows) }
            }
        }
    }
}

pub(crate) fn sentence(text: &str) -> String {
    let mut letters = text.trim_end_matches('.').chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).chain(['.']).collect()
}

/// `pairs` as a query, without those that are empty.
pub(crate) fn with_query(link: &str, pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    let mut query = form_urlencoded::Serializer::new(String::new());
    format!("{link}?{}", query.extend_pairs(given).finish())
}

/// Names go into the paths of requests to the cluster.
pub(crate) fn checked_name(name: &str) -> Result<&str, Error> {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.".contains(it);
    match name.chars().all(is_plain) && !name.starts_with('.') {
        true => Ok(name),
        false => Err(Error::Input(format!(
            "{name:?} is no name; those have lower-case letters, digits, dashes and dots"
        ))),
    }
}
