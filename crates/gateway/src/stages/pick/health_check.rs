//! Health checks and scrapes, which must neither wake a model nor keep it awake.

use http::{Method, Response, StatusCode, header};
use salver_http::{Body, BodyError};
use salver_inference::InferencePath;
use serde_json::json;

use crate::context::Context;
use crate::error::{Error, quoted};
use crate::stages::grpc::{self, Call};
use crate::table::Destination;

const PATHS: [&str; 6] = [
    "/health", "/healthz", "/livez", "/readyz", "/ready", "/ping",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Check {
    Server,
    Model,
    Metrics,
}

impl Check {
    pub fn of(context: &Context) -> Option<Self> {
        let (request, path) = (&context.request, context.path());
        if context.is_grpc() {
            return match Call::of(path) {
                Call::ServerLive | Call::ServerReady => Some(Self::Server),
                Call::ModelReady => Some(Self::Model),
                Call::ForModel | Call::Other => None,
            };
        }
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        if !is_read || request.headers().contains_key(header::UPGRADE) {
            return None;
        }
        match InferencePath::parse(path) {
            _ if context.is_poll || PATHS.contains(&path) => Some(Self::Server),
            _ if path == "/metrics" => Some(Self::Metrics),
            InferencePath::Live | InferencePath::Ready => Some(Self::Server),
            InferencePath::Model(path) => path.is_readiness_check().then_some(Self::Model),
            _ => None,
        }
    }

    /// The model that it asks about.
    pub async fn model(self, context: &mut Context) -> Result<Option<String>, BodyError> {
        if self == Self::Model && context.is_grpc() {
            return grpc::model_name(context.request.body_mut()).await;
        }
        Ok(match InferencePath::parse(context.path()) {
            InferencePath::Model(path) if self == Self::Model => Some(path.name.to_owned()),
            _ => None,
        })
    }

    /// What a sleeping component would say if it were woken. `None` if only a pod can tell.
    pub fn while_asleep(
        self,
        context: &Context,
        destination: &Destination,
        model: Option<&str>,
    ) -> Result<Option<Response<Body>>, Error> {
        if let Some(name) = model {
            let (component, remembered) = (destination.component(), &destination.pool().remembered);
            let by_spec = component.model.as_ref().map(|own| own == name);
            let by_convention = (name == destination.service.spec.id.name).then_some(true);
            // A server may have more models than its spec tells of.
            let has_model = by_spec.filter(|it| *it).or(remembered.has_model(name));
            let has_model = has_model.or(by_spec).or(by_convention);
            match has_model {
                Some(true) => {}
                Some(false) => {
                    let (label, name) = (&component.label, quoted(name));
                    return Err(Error::NotFound(format!(
                        "{label} has no model named {name}"
                    )));
                }
                None => return Ok(None),
            }
        }
        Ok(Some(match self {
            _ if context.is_grpc() => grpc::verdict(true),
            Self::Metrics => Response::default(),
            Self::Model => {
                salver_http::json(StatusCode::OK, &json!({"name": model, "ready": true}))
            }
            Self::Server => {
                let body = json!({"live": true, "ready": true, "status": "alive"});
                salver_http::json(StatusCode::OK, &body)
            }
        }))
    }
}

/// Remembers what a pod has said of a model, for when it sleeps.
pub(in crate::stages) async fn learn_from(
    response: &mut Response<Body>,
    is_grpc: bool,
    destination: &Destination,
    model: String,
) -> Result<(), BodyError> {
    let has_model = match response.status() {
        _ if is_grpc => grpc::has_model(response).await?,
        StatusCode::OK => Some(true),
        StatusCode::NOT_FOUND => Some(false),
        _ => None,
    };
    if let Some(has_model) = has_model {
        destination
            .pool()
            .remembered
            .set_has_model(model, has_model);
    }
    Ok(())
}
