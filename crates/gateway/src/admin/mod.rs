//! The port for probes, metrics and the operator.

mod key_metrics;
mod metrics;
pub mod report;
mod reporter;
mod token_metrics;
pub(crate) mod traffic;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::{Method, Request, Response, StatusCode, header};
use salver_http::{Body, ErrorFormat};

pub(crate) use self::metrics::export as export_metrics;
use self::report::{Compared, EVIDENCE_PATH, LOAD_PATH, PAUSE_PATH, USAGE_PATH, token_digest};
use self::reporter::{PERIOD, Reporter};
use crate::spec::{ServiceId, ServiceKind};
use crate::state::Shared;
use crate::table::Destination;

pub(crate) fn handle(shared: &Arc<Shared>, request: &Request<Body>) -> Response<Body> {
    let error = |status, message: &str| ErrorFormat::Inference.response(status, message);
    match (request.method(), request.uri().path()) {
        (&Method::GET, "/metrics") => metrics::export(shared),
        (&Method::GET, "/readyz") if !shared.is_ready.load(Relaxed) => {
            error(StatusCode::SERVICE_UNAVAILABLE, "starting or stopping")
        }
        (&Method::GET, "/readyz" | "/healthz") => Response::new(Body::whole("ok\n")),
        (&Method::GET, salver_api::traffic::PATH) => {
            let query = request.uri().query().unwrap_or_default();
            let all = traffic::counters(shared, query.trim_start_matches("namespace="));
            Response::new(Body::whole(serde_json::to_vec(&all).unwrap_or_default()))
        }
        (&Method::GET, LOAD_PATH) => Response::new(Reporter::stream(shared)),
        (_, path)
            if ([USAGE_PATH, EVIDENCE_PATH].contains(&path) || path.starts_with(PAUSE_PATH))
                && !is_from_operator(shared, request) =>
        {
            error(StatusCode::FORBIDDEN, "this path is for the operator")
        }
        (&Method::GET, USAGE_PATH) => {
            let usage = serde_json::to_vec(&shared.keys.unstored());
            Response::new(Body::whole(usage.unwrap_or_default()))
        }
        (&Method::GET, EVIDENCE_PATH) => {
            let all = serde_json::to_vec(&compared(shared));
            Response::new(Body::whole(all.unwrap_or_default()))
        }
        (&Method::POST, path) if let Some(component) = path.strip_prefix(PAUSE_PATH) => {
            if pause(shared, component) {
                Response::default()
            } else {
                error(StatusCode::CONFLICT, "it is in use")
            }
        }
        _ => error(
            StatusCode::NOT_FOUND,
            "this port has /metrics, /healthz and /readyz",
        ),
    }
}

fn compared(shared: &Shared) -> Vec<Compared> {
    let table = shared.table.read();
    let of = |destination: Destination| {
        let comparison = destination.pool().comparison()?;
        Some(Compared {
            service: destination.service.spec.id.clone(),
            component: destination.component().name.clone(),
            id: comparison.id,
            versions: comparison.versions.clone(),
            trial: comparison.trial.clone(),
            evidence: comparison.evidence.lock().clone(),
        })
    };
    table.destinations().filter_map(of).collect()
}

/// Digests are compared, so the time that it takes says nothing of the token.
fn is_from_operator(shared: &Shared, request: &Request<Body>) -> bool {
    let header = request.headers().get(header::AUTHORIZATION);
    let token = header.and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    token.is_some_and(|token| *shared.operator_digest.lock() == Some(token_digest(token)))
}

/// The operator has found it idle in every report, so only a request since the last one matters.
fn pause(shared: &Shared, component: &str) -> bool {
    let [namespace, name, component] = Vec::from_iter(component.split('/'))[..] else {
        return false;
    };
    let table = shared.table.read();
    let ids = ServiceKind::ALL.map(|kind| ServiceId::new(kind, namespace, name));
    let mut found = ids
        .iter()
        .filter_map(|id| table.services.get(id)?.component(component));
    let scaled = found.find(|it| it.component().policy.is_scaled);
    scaled.is_some_and(|it| it.pool().pause_if_idle(PERIOD).is_ok())
}
