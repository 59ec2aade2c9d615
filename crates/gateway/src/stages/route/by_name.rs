//! A port of `salver serve`, which acts as one model server that has every service as a model.

use std::sync::Arc;

use http::{Method, StatusCode};
use salver_http::ErrorFormat;
use salver_inference::{Action, InferencePath, ModelPath};
use serde_json::{Value, json};

use super::by_address::{explainer_if_asked, strip_prefix};
use super::{Routed, by_model};
use crate::admin::export_metrics;
use crate::context::Context;
use crate::error::{Error, quoted};
use crate::listener::LocalListener;
use crate::openai::OpenAiPath;
use crate::spec::{EXPLAINER, ServiceId, ServiceKind};
use crate::stages::Next;
use crate::stages::authorize::{authorize, learn_rights};
use crate::stages::grpc::{self, Call};
use crate::state::Shared;
use crate::table::{Destination, ServiceEntry, Table};
use crate::users::Rejection;

/// What a request can reach, in the order of the manifests.
struct Scope {
    models: Vec<Destination>,
    llms: Vec<Destination>,
    /// The listener or the path has named the one service.
    is_named: bool,
    /// The listener stands for one component, and not for its whole service.
    is_component: bool,
}

pub(super) async fn route(
    shared: &Shared,
    listener: &LocalListener,
    context: &mut Context,
) -> Routed {
    let scope = Scope::of(&shared.table.read(), listener, context)?;
    if let ([llm], true) = (&scope.llms[..], scope.is_named) {
        return by_model::within_service(shared, context, llm.clone()).await;
    } else if context.is_grpc() {
        return route_grpc(shared, &scope, context).await;
    }
    let is_read = matches!(*context.request.method(), Method::GET | Method::HEAD);
    let path = context.path().to_owned();
    let is_for_all = !scope.is_named && !listener.is_inner;
    if path == "/metrics" && is_read && is_for_all && scope.named_by_host(context).is_none() {
        return metrics(shared, context);
    }
    match OpenAiPath::parse(&path).filter(|_| !scope.llms.is_empty()) {
        Some(OpenAiPath::Models(Some(name)))
            if scope
                .llms
                .iter()
                .any(|it| it.service.model(&name).is_some()) =>
        {
            return by_model::among_all(shared, context, OpenAiPath::Models(Some(name)), None)
                .await;
        }
        Some(OpenAiPath::Models(_)) | None => {}
        Some(_) if scope.named_by_host(context).is_some() => {}
        // The one custom server may have a path such as /score too. It gets what names no LLM.
        Some(path @ OpenAiPath::NamesModel { has_prompt: false }) if scope.models.len() == 1 => {
            match by_model::among_all(shared, context, path, None).await {
                Err(Error::BadRequest(_) | Error::NotFound(_)) => {
                    context.error_format = ErrorFormat::Inference
                }
                routed => return routed,
            }
        }
        Some(path) => {
            let only = scope
                .llms
                .first()
                .filter(|_| scope.llms.len() == 1)
                .cloned();
            return by_model::among_all(shared, context, path, only).await;
        }
    }
    let body = match InferencePath::parse(&path) {
        InferencePath::Live if is_read => json!({"live": true, "status": "alive"}),
        InferencePath::Ready if is_read => return readiness(json!({"ready": scope.is_ready()})),
        InferencePath::ServerMetadata if is_read => {
            json!({"name": "salver", "version": env!("CARGO_PKG_VERSION"), "extensions": []})
        }
        InferencePath::ModelList if is_read && scope.llms.is_empty() => {
            learn_rights(shared, context, &scope.services()).await?;
            json!({"models": scope.names(context)})
        }
        InferencePath::ModelList if is_read => {
            learn_rights(shared, context, &scope.services()).await?;
            let cards = match by_model::list_models(shared, context).await {
                Err(Error::Unauthenticated(Rejection::Missing))
                    if !scope.names(context).is_empty() =>
                {
                    Vec::new()
                }
                cards => cards?,
            };
            json!({"models": scope.names(context), "object": "list", "data": cards})
        }
        InferencePath::Model(path) => return route_to_model(shared, &scope, &path, context).await,
        _ => return scope.unnamed(context).cloned().map(Next::Continue),
    };
    Ok(Next::Respond(salver_http::json(StatusCode::OK, &body)))
}

/// They name every service and key, and this port may be published.
fn metrics(shared: &Shared, context: &Context) -> Routed {
    // The last address is the one that `identify` has added.
    let hops = context.request.headers().get_all("x-forwarded-for").iter();
    let is_forwarded = hops
        .flat_map(|it| it.as_bytes().split(|byte| *byte == b','))
        .count()
        > 1;
    if context.caller.is_outside || is_forwarded {
        let message = "/metrics is only for callers on the machine that serves";
        return Err(Error::Forbidden(message.into()));
    }
    match context.caller.rejection() {
        Some(rejection) if context.caller.requires_auth => Err(rejection.into()),
        _ => Ok(Next::Respond(export_metrics(shared))),
    }
}

async fn route_to_model(
    shared: &Shared,
    scope: &Scope,
    path: &ModelPath<'_>,
    context: &mut Context,
) -> Routed {
    let model = scope.named(path.name, context)?;
    authorize(shared, context, model).await?;
    match (path.action, context.request.method()) {
        (Action::Other, _) | (_, &Method::OPTIONS) => {}
        (Action::Infer | Action::Explain, &Method::POST) => {}
        (Action::Infer | Action::Explain, _) => return Err(Error::WrongMethod(Method::POST)),
        (Action::Ready, &Method::GET | &Method::HEAD) => {
            let name = model.service.spec.id.public_name();
            return readiness(json!({"name": name, "ready": scope.has_ready(model)}));
        }
        (Action::Metadata, &Method::GET | &Method::HEAD) => {}
        (Action::Ready | Action::Metadata, _) => return Err(Error::WrongMethod(Method::GET)),
    }
    let destination = match scope.is_component {
        true => model.clone(),
        false => explainer_if_asked(model.clone(), context.path()),
    };
    if let Some(own_name) = destination
        .component()
        .model
        .as_ref()
        .filter(|it| *it != path.name)
    {
        context.set_path(&path.protocol.model_path(own_name, path.rest))?;
    }
    Ok(Next::Continue(destination))
}

async fn route_grpc(shared: &Shared, scope: &Scope, context: &mut Context) -> Routed {
    let call = Call::of(context.path());
    let name = match call {
        Call::ServerLive => return Ok(Next::Respond(grpc::verdict(true))),
        Call::ServerReady => return Ok(Next::Respond(grpc::verdict(scope.is_ready()))),
        // The only server judges a name by itself, since a stream may begin before it names one.
        Call::ForModel if scope.models.len() == 1 => None,
        Call::ForModel | Call::ModelReady => grpc::model_name(context.request.body_mut()).await?,
        Call::Other => None,
    };
    let model = match name {
        Some(name) if scope.named_by_host(context).is_none() => scope.named(&name, context)?,
        _ => scope.unnamed(context)?,
    };
    authorize(shared, context, model).await?;
    Ok(match call {
        Call::ModelReady if !scope.has_ready(model) => Next::Respond(grpc::verdict(false)),
        _ => Next::Continue(model.clone()),
    })
}

fn readiness(body: Value) -> Routed {
    let status = match body["ready"] == true {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    };
    Ok(Next::Respond(salver_http::json(status, &body)))
}

impl Scope {
    fn of(table: &Table, listener: &LocalListener, context: &mut Context) -> Result<Self, Error> {
        let named = match &listener.component {
            Some((service, component)) => {
                let own = ServiceId::new(service.kind, &service.namespace, service.public_name());
                let found = (table.services.get(service))
                    .or_else(|| table.services.get(&own))
                    .and_then(|it| it.component(component));
                Some(found.ok_or(Error::NoService)?)
            }
            None => strip_prefix(table, context)?,
        };
        let is_named = named.is_some();
        let mut all = match named {
            Some(destination) => vec![destination],
            None => table.listed().filter_map(ServiceEntry::entry).collect(),
        };
        all.sort_by_key(|destination| destination.service.spec.created);
        let (llms, models) = all
            .into_iter()
            .partition(|it| it.service.spec.id.kind == ServiceKind::Llm);
        Ok(Self {
            models,
            llms,
            is_named,
            is_component: listener.component.is_some(),
        })
    }

    fn has_ready(&self, model: &Destination) -> bool {
        let explainer = model
            .service
            .component(EXPLAINER)
            .filter(|_| !self.is_component);
        model.is_healthy() && explainer.is_none_or(|explainer| explainer.is_healthy())
    }

    fn is_ready(&self) -> bool {
        self.models
            .iter()
            .chain(&self.llms)
            .all(|model| self.has_ready(model))
    }

    fn services(&self) -> Vec<Arc<ServiceEntry>> {
        Vec::from_iter(self.models.iter().map(|it| Arc::clone(&it.service)))
    }

    /// Of the models that the caller may use.
    fn names(&self, context: &Context) -> Vec<&str> {
        self.models
            .iter()
            .filter(|it| context.caller.may_use(&it.service.spec))
            .map(|it| it.service.spec.id.public_name())
            .collect()
    }

    /// A client that is written for the cluster may use the name that the server itself was given.
    fn named(&self, name: &str, context: &Context) -> Result<&Destination, Error> {
        let of_service = self
            .models
            .iter()
            .find(|it| it.service.spec.id.public_name() == name);
        let of_server = || {
            self.models
                .iter()
                .find(|it| it.component().model.as_deref() == Some(name))
        };
        of_service.or_else(of_server).ok_or_else(|| {
            let (name, known) = (quoted(name), self.names(context).join(", "));
            Error::NotFound(format!(
                "there is no model named {name}; this server has: {known}"
            ))
        })
    }

    /// The service in a host such as `NAME.localhost`.
    fn named_by_host(&self, context: &Context) -> Option<&Destination> {
        let name = salver_http::host(&context.request)?.split('.').next()?;
        self.models
            .iter()
            .find(|it| it.service.spec.id.public_name() == name)
    }

    /// For a request that names no model.
    fn unnamed(&self, context: &Context) -> Result<&Destination, Error> {
        let only = self.models.first().filter(|_| self.models.len() == 1);
        only.or_else(|| self.named_by_host(context)).ok_or_else(|| {
            Error::NotFound(match (&self.models[..], self.llms.first()) {
                ([], Some(llm)) => format!(
                    "this path names no model; use /v1/chat/completions, or a path below a \
                     service's own, such as /{}",
                    llm.service.spec.id
                ),
                _ => format!(
                    "this path names no model; use /v1/models/NAME:predict or \
                     /v2/models/NAME/infer, for one of: {}",
                    self.names(context).join(", ")
                ),
            })
        })
    }
}
