//! The pages, a file for each.

mod actions;
mod caches;
mod deploy;
mod keys;
mod playground;
mod release;
mod service;
mod services;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use http::{StatusCode, header};
use maud::html;

use crate::app::App;
use crate::layout::{Section, page};

type Shared = State<Arc<App>>;

pub(crate) fn routes() -> Router<Arc<App>> {
    let service = "/{kind}/{namespace}/{name}";
    let of_service = |rest: &str| format!("/services{service}{rest}");
    Router::new()
        .route("/", get(services::list))
        .route(&of_service(""), get(service::overview))
        .route(&of_service("/logs"), get(service::logs))
        .route(&of_service("/playground"), get(playground::form))
        .route(&of_service("/fields"), get(playground::fields))
        .route(&of_service("/call"), post(playground::call))
        .route(&of_service("/release"), get(release::evidence))
        .route(&of_service("/do"), get(actions::ask).post(actions::act))
        .route("/keys", get(keys::list).post(keys::create))
        .route("/keys/revoke", get(keys::ask).post(keys::revoke))
        .route("/caches", get(caches::list))
        .route("/deploy", get(deploy::form).post(deploy::submit))
        .route(
            "/console.css",
            asset("text/css", include_str!("../../assets/console.css")),
        )
        .route(
            "/console.js",
            asset("text/javascript", include_str!("../../assets/console.js")),
        )
        .route(
            "/icon.svg",
            asset("image/svg+xml", include_str!("../../assets/icon.svg")),
        )
}

fn asset(kind: &'static str, text: &'static str) -> MethodRouter<Arc<App>> {
    get(async move || ([(header::CONTENT_TYPE, kind)], text))
}

pub(crate) async fn not_found(State(app): Shared) -> Response {
    let content = html! { h1 { "There is no such page" } a href="./" { "See all services" } };
    let page = page(&app, Section::Services, "Not found", content);
    (StatusCode::NOT_FOUND, page).into_response()
}
