//! The stages of the pipeline, in their order: `identify`, `route`, `fallback`, `admit`, `meter`,
//! `limit`, `pick`, `compare`, `forward` and `observe`.

mod admit;
mod authorize;
pub(crate) mod compare;
mod cors;
mod fallback;
mod forward;
mod grpc;
mod identify;
mod limit;
mod meter;
mod observe;
mod pick;
mod route;

pub(crate) use admit::admit;
pub(crate) use cors::cors;
pub(crate) use fallback::{Standby, wake};
pub(crate) use forward::{Attempts, forward};
use http::Response;
pub(crate) use identify::identify;
pub(crate) use limit::limit;
pub(crate) use meter::meter;
pub(crate) use observe::observe;
pub(crate) use pick::pick;
pub(crate) use route::route;
use salver_http::Body;

/// The result of a stage that may respond by itself.
pub(crate) enum Next<T> {
    Continue(T),
    Respond(Response<Body>),
}
