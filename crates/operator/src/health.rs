//! Serves /metrics, /healthz and /readyz.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use salver_api::Kind;
use tokio::net::TcpListener;

use crate::context::Operator;

pub(crate) async fn serve(listener: TcpListener, operator: Arc<Operator>) {
    let router = Router::new()
        .route("/metrics", get(export))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness));
    if let Err(error) = axum::serve(listener, router.with_state(operator)).await {
        tracing::error!(%error, "cannot serve metrics");
    }
}

async fn readiness(State(operator): State<Arc<Operator>>) -> impl IntoResponse {
    if operator.metrics.ready.get() == 1 {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n")
    }
}

async fn export(State(operator): State<Arc<Operator>>) -> impl IntoResponse {
    let metrics = &operator.metrics;
    metrics.queue_depth.set(operator.queue.len() as i64);
    metrics.services.set(
        [Kind::InferenceService, Kind::LlmService]
            .iter()
            .map(|kind| operator.cache.count(*kind) as i64)
            .sum(),
    );
    metrics
        .config_errors
        .set(operator.cache.config_errors().len() as i64);
    let mut text = String::new();
    let status = prometheus_client::encoding::text::encode(&mut text, &metrics.registry)
        .map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::OK);
    (
        status,
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    )
}
