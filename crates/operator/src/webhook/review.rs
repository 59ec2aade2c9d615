//! Serves AdmissionReviews and ConversionReviews over HTTP.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{DefaultBodyLimit, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use k8s_openapi::ByteString;
use salver_cluster::cache::Fetched;
use salver_plan::View;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::admit::{Allowed, Request, default, inject, validate};
use super::convert::convert;
use crate::context::Operator;

/// The API server takes objects of up to 3 MiB, and a review holds the old one too.
const MAX_REVIEW: usize = 8 << 20;
/// The cost of a review grows with its size. A larger one than this leaves the webhooks' thread to
/// the others.
const QUICK_REVIEW: usize = 32 << 10;
/// A list is converted in one request.
const MAX_CONVERSION: usize = 256 << 20;

#[derive(Deserialize)]
struct Review {
    request: Request,
}

type Webhook = fn(&Request, &View) -> Result<Allowed, String>;

pub(super) fn router(operator: Arc<Operator>) -> Router {
    let webhooks: [(_, Webhook); 3] = [
        ("default", default),
        ("validate", validate),
        ("inject", inject),
    ];
    let router = webhooks
        .into_iter()
        .fold(Router::new(), |router, (name, webhook)| {
            let handler = post(move |State(operator), body| respond(operator, name, webhook, body));
            router
                .route(&format!("/{name}"), handler.clone())
                .route(&format!("/{name}/{{token}}"), handler)
        });
    router
        .fallback(async || StatusCode::NOT_FOUND)
        .layer(middleware::from_fn_with_state(
            operator.clone(),
            only_registered,
        ))
        // It gives back nothing but what it was sent.
        .route(
            "/convert",
            post(convert).layer(DefaultBodyLimit::max(MAX_CONVERSION)),
        )
        .layer(DefaultBodyLimit::max(MAX_REVIEW))
        .with_state(operator)
}

async fn only_registered(
    State(operator): State<Arc<Operator>>,
    request: axum::extract::Request,
    next: Next,
) -> Response {
    match operator
        .webhook_paths
        .is_registered(request.uri().path(), &operator.priority_client)
        .await
    {
        true => next.run(request).await,
        false => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn respond(
    operator: Arc<Operator>,
    name: &'static str,
    webhook: Webhook,
    body: Bytes,
) -> Result<Json<Value>, Response> {
    let started = Instant::now();
    let Json(Review { request }) = Json::from_bytes(&body).map_err(IntoResponse::into_response)?;
    // A validation plans the service, and a small one may name a costly runtime.
    let is_quick =
        body.len() <= QUICK_REVIEW && !(name == "validate" && request.needs_validation());
    let review = |view: &View| {
        let verdict = if is_quick {
            webhook(&request, view)
        } else {
            block_in_place(|| webhook(&request, view))
        };
        view.config_error()
            .filter(|error| !error.has_fallback)
            .map_or(verdict, |error| Err(error.to_string()))
    };
    let verdict = operator
        .cache
        .consult(&operator.priority_client, &mut Fetched::new(), None, review)
        .await;
    let mut response = match verdict {
        Ok(Ok(Allowed { patch, warnings })) => {
            let warnings = Vec::from_iter(warnings.iter().map(ToString::to_string));
            let mut response = json!({"allowed": true, "warnings": warnings});
            if !patch.0.is_empty() {
                response["patchType"] = json!("JSONPatch");
                response["patch"] =
                    json!(ByteString(serde_json::to_vec(&patch).unwrap_or_default()));
            }
            response
        }
        Ok(Err(message)) => {
            let mut status = request.denial();
            status["message"] = json!(message);
            json!({"allowed": false, "status": status})
        }
        Err(error) => {
            json!({"allowed": false, "status": {"code": 500, "message": error.to_string()}})
        }
    };
    response["uid"] = json!(request.uid);
    operator
        .metrics
        .admitted(name, response["allowed"] == true, started.elapsed());
    let mut review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"});
    review["response"] = response;
    Ok(Json(review))
}
