//! Health checks and scrapes, which must neither wake a model nor keep it awake.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use serde_json::json;

use crate::route::{Action, ModelRoute, Route};
use crate::wire::{self, Body, is_grpc};

const PATHS: [&str; 7] = [
    "/health", "/healthz", "/livez", "/readyz", "/ready", "/ping", METRICS,
];
const METRICS: &str = "/metrics";

const CALLS: [&str; 4] = [
    "/grpc.health.v1.Health/Check",
    "/inference.GRPCInferenceService/ServerLive",
    "/inference.GRPCInferenceService/ServerReady",
    "/inference.GRPCInferenceService/ModelReady",
];
/// A gRPC message whose first field is 1. For each of the calls above, that means yes.
const YES: &[u8] = &[0, 0, 0, 0, 2, 0x08, 1];

pub(super) fn is_health_check(request: &Request<Body>) -> bool {
    let path = request.uri().path();
    match *request.method() {
        Method::GET | Method::HEAD if request.headers().contains_key(header::UPGRADE) => false,
        Method::GET | Method::HEAD => match Route::parse(path) {
            Route::Live
            | Route::Ready
            | Route::Model(ModelRoute {
                action: Action::Ready,
                ..
            }) => true,
            Route::Model(ModelRoute { rest, .. }) => {
                rest.starts_with("/versions/") && rest.ends_with("/ready")
            }
            _ => PATHS.contains(&path),
        },
        _ => is_grpc(request) && CALLS.contains(&path),
    }
}

/// The answer for a model that sleeps.
pub(super) fn asleep(request: &Request<Body>) -> Response<Body> {
    if is_grpc(request) {
        let trailers = HeaderMap::from_iter([(
            header::HeaderName::from_static("grpc-status"),
            HeaderValue::from(0),
        )]);
        let body = Body::whole(Bytes::from_static(YES))
            .with_trailers(std::future::ready(Some(Ok(trailers))));
        let mut response = Response::new(Body::new(body));
        response.headers_mut().insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/grpc"),
        );
        return response;
    }
    match Route::parse(request.uri().path()) {
        Route::Model(route) => {
            wire::json(StatusCode::OK, &json!({"name": route.name, "ready": true}))
        }
        _ if request.uri().path() == METRICS => Response::default(),
        _ => wire::json(
            StatusCode::OK,
            &json!({"live": true, "ready": true, "status": "alive"}),
        ),
    }
}
