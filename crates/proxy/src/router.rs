//! Decides who answers a request.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use http::{Method, Request, Response, StatusCode, header};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::error::Error;
use crate::openai::Target;
use crate::route::{Action, ModelRoute, Route};
use crate::wire::{self, Body, Server, Style};
use crate::{Backend, Llm, Protocol, inference, pool};

/// A name, and the servers behind it.
#[derive(Clone)]
pub struct Model {
    pub name: String,
    /// Gets the requests: the predictor, or a transformer in front of it.
    pub entry: Arc<Backend>,
    /// Each gets its percent of those requests, while it is ready.
    pub canaries: Vec<(u32, Arc<Backend>)>,
    pub turn: Arc<AtomicU32>,
    /// Gets `:explain` instead.
    pub explainer: Option<Arc<Backend>>,
    /// What those two call. The model is ready only while these are.
    pub dependencies: Vec<Arc<Backend>>,
}

impl Model {
    pub fn new(name: &str, entry: Arc<Backend>) -> Self {
        Self {
            name: name.to_owned(),
            entry,
            canaries: Vec::new(),
            turn: Arc::default(),
            explainer: None,
            dependencies: Vec::new(),
        }
    }

    fn choose(&self) -> &Arc<Backend> {
        let drawn = pool::draw(
            self.turn.fetch_add(1, Ordering::Relaxed),
            self.canaries.iter().map(|(percent, _)| *percent),
        );
        drawn
            .map(|index| &self.canaries[index].1)
            .filter(|canary| canary.dialect().is_ok())
            .unwrap_or(&self.entry)
    }

    pub fn is_ready(&self) -> bool {
        self.check(&self.entry).is_ok()
            && self
                .explainer
                .iter()
                .all(|explainer| explainer.dialect().is_ok())
    }

    /// Whether `backend` can answer now.
    fn check(&self, backend: &Arc<Backend>) -> Result<(), Error> {
        self.dependencies
            .iter()
            .chain([backend])
            .try_for_each(|backend| backend.dialect().map(drop))
    }
}

/// Serves until `stop`, then gives the requests under way a few seconds to finish.
pub async fn serve(listener: TcpListener, router: Router, stop: CancellationToken) {
    let (router, server) = (
        Arc::new(router),
        Server {
            drain: Duration::from_secs(5),
            ..Server::default()
        },
    );
    let handler = move |request, _| {
        let router = Arc::clone(&router);
        async move { router.handle(request).await }
    };
    server.serve(listener, stop, handler).await;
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

    pub(crate) async fn handle(&self, request: Request<Body>) -> Response<Body> {
        let uri = request.uri().clone();
        let style = Style::of(&request);
        match Target::find(&self.llms, uri.path()) {
            Some(target) => target.answer(request).await,
            None => self
                .dispatch(request)
                .await
                .unwrap_or_else(|error| error.respond(style)),
        }
    }

    async fn dispatch(&self, request: Request<Body>) -> Result<Response<Body>, Error> {
        let uri = request.uri().clone();
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        match Route::parse(uri.path()) {
            Route::Live if is_read => Ok(ok(json!({"live": true, "status": "alive"}))),
            Route::Ready if is_read => {
                let ready =
                    self.models.iter().all(Model::is_ready) && self.llms.iter().all(Llm::is_ready);
                Ok(readiness(ready, json!({"ready": ready})))
            }
            Route::ServerMetadata if is_read => Ok(ok(
                json!({"name": "salver", "version": env!("CARGO_PKG_VERSION"), "extensions": []}),
            )),
            Route::ModelList if is_read && !self.llms.is_empty() => {
                let cards = Vec::from_iter(self.llms.iter().flat_map(Llm::cards));
                Ok(ok(
                    json!({"models": self.names(), "object": "list", "data": cards}),
                ))
            }
            Route::ModelList if is_read => Ok(ok(json!({"models": self.names()}))),
            Route::Model(route) => answer_for(self.by_name(route.name)?, route, request).await,
            _ => {
                let model = self.by_host(&request)?;
                let backend = model.choose();
                model.check(backend)?;
                backend.send(uri.path(), request).await
            }
        }
    }

    /// A client that is written for the cluster may use the name that the server itself was given.
    fn by_name(&self, name: &str) -> Result<&Model, Error> {
        (self.models.iter().find(|model| model.name == name))
            .or_else(|| self.models.iter().find(|model| model.entry.model == name))
            .ok_or_else(|| Error::UnknownModel {
                name: name.to_owned(),
                known: self.names().join(", "),
            })
    }

    /// For a path that names no model: the only one, or the one in a host such as `NAME.localhost`.
    fn by_host(&self, request: &Request<Body>) -> Result<&Model, Error> {
        let host = request
            .uri()
            .host()
            .or_else(|| request.headers().get(header::HOST)?.to_str().ok());
        let name = host.and_then(|host| host.split(['.', ':']).next());
        (self
            .models
            .iter()
            .find(|model| self.models.len() == 1 || Some(model.name.as_str()) == name))
        .ok_or_else(
            || match self.llms.first().filter(|_| self.models.is_empty()) {
                Some(llm) => Error::NoOpenAiPath {
                    own: format!("/{}/{}", llm.namespace, llm.name),
                },
                None => Error::UnknownPath {
                    known: self.names().join(", "),
                },
            },
        )
    }

    fn names(&self) -> Vec<&str> {
        self.models
            .iter()
            .map(|model| model.name.as_str())
            .collect()
    }
}

async fn answer_for(
    model: &Model,
    route: ModelRoute<'_>,
    request: Request<Body>,
) -> Result<Response<Body>, Error> {
    match (route.action, request.method()) {
        (Action::Other, _) | (_, &Method::OPTIONS) => {}
        (Action::Infer | Action::Explain, &Method::POST) => {}
        (Action::Infer | Action::Explain, _) => return Err(Error::WrongMethod(Method::POST)),
        (Action::Ready, &Method::GET | &Method::HEAD) => {
            let ready = model.is_ready();
            return Ok(readiness(
                ready,
                json!({"name": model.name, "ready": ready}),
            ));
        }
        (Action::Metadata, &Method::GET | &Method::HEAD) => {}
        (Action::Ready | Action::Metadata, _) => return Err(Error::WrongMethod(Method::GET)),
    }

    let backend = model
        .explainer
        .as_ref()
        .filter(|_| route.action == Action::Explain)
        .unwrap_or_else(|| model.choose());
    model.check(backend)?;
    let dialect = backend.dialect()?;
    let is_as_asked = backend.takes_either_protocol && route.action == Action::Infer;
    match (
        route.action,
        route.protocol,
        if is_as_asked {
            route.protocol
        } else {
            dialect.protocol
        },
    ) {
        (Action::Infer, asked, spoken) if asked != spoken && request.method() == Method::POST => {
            inference::translated(backend, dialect, request).await
        }
        (Action::Explain, _, Protocol::V2) if model.explainer.is_none() => {
            Err(Error::NoExplainer(model.name.clone()))
        }
        (Action::Infer, Protocol::V2, Protocol::V2) => {
            backend
                .send(
                    &backend.path(route.protocol, route.rest),
                    labelled_as_json(request),
                )
                .await
        }
        (Action::Metadata, _, Protocol::V2) => {
            backend.send(&backend.path(Protocol::V2, ""), request).await
        }
        // V1 does not describe tensors.
        (Action::Metadata, Protocol::V2, Protocol::V1) => Ok(ok(
            json!({"name": model.name, "versions": [], "platform": "", "inputs": [], "outputs": []}),
        )),
        _ => {
            backend
                .send(&backend.path(route.protocol, route.rest), request)
                .await
        }
    }
}

/// V2 has no forms. This is what `curl -d` and urllib call JSON unless told otherwise, and MLServer
/// would refuse it.
fn labelled_as_json(mut request: Request<Body>) -> Request<Body> {
    if request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|label| label == "application/x-www-form-urlencoded")
    {
        request
            .headers_mut()
            .insert(header::CONTENT_TYPE, wire::JSON);
    }
    request
}

fn ok(value: Value) -> Response<Body> {
    wire::json(StatusCode::OK, &value)
}

fn readiness(ready: bool, value: Value) -> Response<Body> {
    wire::json(
        if ready {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        },
        &value,
    )
}
