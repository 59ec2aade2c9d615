//! Decides who answers a request.

use std::sync::Arc;

use http::{Method, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use serde_json::{Value, json};

use crate::body::{self, Body};
use crate::error::Error;
use crate::openai::Target;
use crate::route::{Action, ModelRoute, Route};
use crate::{Backend, Llm, Protocol, inference};

/// A name, and the servers behind it.
#[derive(Clone)]
pub struct Model {
    pub name: String,
    /// Gets the requests: the predictor, or a transformer in front of it.
    pub entry: Arc<Backend>,
    /// Gets `:explain` instead.
    pub explainer: Option<Arc<Backend>>,
    /// What those two call. The model is ready only while these are.
    pub dependencies: Vec<Arc<Backend>>,
}

impl Model {
    pub fn new(name: &str, entry: Arc<Backend>) -> Self {
        Self { name: name.to_owned(), entry, explainer: None, dependencies: Vec::new() }
    }

    pub fn is_ready(&self) -> bool {
        self.check(&self.entry).is_ok() && self.explainer.iter().all(|explainer| explainer.dialect().is_ok())
    }

    /// Whether `backend` can answer now.
    fn check(&self, backend: &Arc<Backend>) -> Result<(), Error> {
        self.dependencies.iter().chain([backend]).try_for_each(|backend| backend.dialect().map(drop))
    }
}

/// The models on one port.
pub struct Router {
    models: Vec<Model>,
    llms: Vec<Llm>,
}

impl Router {
    pub fn new(models: Vec<Model>, llms: Vec<Llm>) -> Self {
        Self { models, llms }
    }

    pub(crate) async fn handle(&self, request: Request<Incoming>) -> Response<Body> {
        let uri = request.uri().clone();
        match Target::find(&self.llms, uri.path()) {
            Some(target) => target.answer(request).await,
            None => self.dispatch(request).await.unwrap_or_else(Error::into_response),
        }
    }

    async fn dispatch(&self, request: Request<Incoming>) -> Result<Response<Body>, Error> {
        let uri = request.uri().clone();
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        match Route::parse(uri.path()) {
            Route::Live if is_read => Ok(ok(json!({"live": true, "status": "alive"}))),
            Route::Ready if is_read => {
                let ready = self.models.iter().all(Model::is_ready) && self.llms.iter().all(Llm::is_ready);
                Ok(readiness(ready, json!({"ready": ready})))
            }
            Route::ServerMetadata if is_read => {
                Ok(ok(json!({"name": "salver", "version": env!("CARGO_PKG_VERSION"), "extensions": []})))
            }
            Route::ModelList if is_read && !self.llms.is_empty() => {
                let cards = Vec::from_iter(self.llms.iter().flat_map(Llm::cards));
                Ok(ok(json!({"models": self.names(), "object": "list", "data": cards})))
            }
            Route::ModelList if is_read => Ok(ok(json!({"models": self.names()}))),
            Route::Model(route) => answer_for(self.by_name(route.name)?, route, request).await,
            _ => {
                let model = self.by_host(&request)?;
                model.check(&model.entry)?;
                pass(&model.entry, uri.path(), request).await
            }
        }
    }

    /// A client that is written for the cluster may use the name that the server itself was given.
    fn by_name(&self, name: &str) -> Result<&Model, Error> {
        (self.models.iter().find(|model| model.name == name))
            .or_else(|| self.models.iter().find(|model| model.entry.model == name))
            .ok_or_else(|| Error::UnknownModel { name: name.to_owned(), known: self.names().join(", ") })
    }

    /// For a path that names no model: the only one, or the one in a host such as `NAME.localhost`.
    fn by_host(&self, request: &Request<Incoming>) -> Result<&Model, Error> {
        let host = request.uri().host().or_else(|| request.headers().get(header::HOST)?.to_str().ok());
        let name = host.and_then(|host| host.split(['.', ':']).next());
        (self.models.iter().find(|model| self.models.len() == 1 || Some(model.name.as_str()) == name)).ok_or_else(
            || match self.llms.first().filter(|_| self.models.is_empty()) {
                Some(llm) => Error::NoOpenAiPath { own: format!("/{}/{}", llm.namespace, llm.name) },
                None => Error::UnknownPath { known: self.names().join(", ") },
            },
        )
    }

    fn names(&self) -> Vec<&str> {
        self.models.iter().map(|model| model.name.as_str()).collect()
    }
}

async fn answer_for(model: &Model, route: ModelRoute<'_>, request: Request<Incoming>) -> Result<Response<Body>, Error> {
    match (route.action, request.method()) {
        (Action::Other, _) | (_, &Method::OPTIONS) => {}
        (Action::Infer | Action::Explain, &Method::POST) => {}
        (Action::Infer | Action::Explain, _) => return Err(Error::WrongMethod(Method::POST)),
        (Action::Ready, &Method::GET | &Method::HEAD) => {
            let ready = model.is_ready();
            return Ok(readiness(ready, json!({"name": model.name, "ready": ready})));
        }
        (Action::Metadata, &Method::GET | &Method::HEAD) => {}
        (Action::Ready | Action::Metadata, _) => return Err(Error::WrongMethod(Method::GET)),
    }

    let backend = model.explainer.as_ref().filter(|_| route.action == Action::Explain).unwrap_or(&model.entry);
    model.check(backend)?;
    let dialect = backend.dialect()?;
    match (route.action, route.protocol, dialect.protocol) {
        (Action::Infer, asked, spoken) if asked != spoken && request.method() == Method::POST => {
            inference::translated(backend, dialect, request).await
        }
        (Action::Explain, _, Protocol::V2) if model.explainer.is_none() => Err(Error::NoExplainer(model.name.clone())),
        (Action::Infer, Protocol::V2, Protocol::V2) => {
            pass(backend, &backend.path(route.protocol, route.rest), labelled_as_json(request)).await
        }
        (Action::Metadata, _, Protocol::V2) => pass(backend, &backend.path(Protocol::V2, ""), request).await,
        // V1 does not describe tensors.
        (Action::Metadata, Protocol::V2, Protocol::V1) => {
            Ok(ok(json!({"name": model.name, "versions": [], "platform": "", "inputs": [], "outputs": []})))
        }
        _ => pass(backend, &backend.path(route.protocol, route.rest), request).await,
    }
}

/// Streams the request to the backend, and its answer back.
async fn pass(backend: &Backend, path: &str, request: Request<Incoming>) -> Result<Response<Body>, Error> {
    Ok(backend.send(path, request.map(body::streamed)).await?.map(body::streamed))
}

/// V2 has no forms. This is what `curl -d` and urllib call JSON unless told otherwise, and MLServer would refuse it.
fn labelled_as_json(mut request: Request<Incoming>) -> Request<Incoming> {
    if request.headers().get(header::CONTENT_TYPE).is_some_and(|label| label == "application/x-www-form-urlencoded") {
        request.headers_mut().insert(header::CONTENT_TYPE, body::JSON);
    }
    request
}

fn ok(value: Value) -> Response<Body> {
    body::json(StatusCode::OK, &value)
}

fn readiness(ready: bool, value: Value) -> Response<Body> {
    body::json(if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, &value)
}
