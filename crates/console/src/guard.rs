//! The console acts with its user's rights, so it serves nobody else: no other user of the machine,
//! and no page of another origin.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, Method, StatusCode, header};

use crate::app::App;

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src \
         'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) async fn check(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match objection(&app, &request) {
        Some(cause) => (StatusCode::FORBIDDEN, cause).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}

fn objection(app: &App, request: &Request) -> Option<&'static str> {
    let text = |name| Some(request.headers().get(name)?.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    // A tunnel may have another port. Any other name may have been pointed here by its owner.
    let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
    let is_own = |origin: &str| origin.strip_prefix("http://") == Some(host);
    let start = request.uri().path().as_bytes().get(..app.root.len());
    if !["127.0.0.1", "localhost"].contains(&name) {
        Some("The console responds only as 127.0.0.1 or localhost.\n")
    } else if !text(header::ORIGIN).map_or(request.method() == Method::GET, is_own) {
        Some("The console takes no request from another origin.\n")
    } else if verify_slices_are_equal(start.unwrap_or_default(), app.root.as_bytes()).is_err() {
        Some("Open the link that Salver printed. It changes each time that Salver starts.\n")
    } else {
        None
    }
}
