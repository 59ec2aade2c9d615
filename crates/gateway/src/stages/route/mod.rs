//! Route: which component a request means. It may name one by its listener port, its host, its
//! path, or a model.
//!
//! What concerns no one component, such as the list of models, gets its response here.

mod by_address;
mod by_model;
mod by_name;
mod from_peer;

pub(super) use by_model::{read_body, readdress};
use http::Method;
use salver_http::is_grpc;

use super::Next;
use super::identify::check_token;
use crate::caller::Identity;
use crate::context::Context;
use crate::error::Error;
use crate::listener::{Listener, PortTarget};
use crate::openai::{OpenAiPath, Operation};
use crate::spec::ServiceKind;
use crate::state::Shared;
use crate::table::Destination;

type Routed = Result<Next<Destination>, Error>;

pub(crate) async fn route(shared: &Shared, listener: &Listener, context: &mut Context) -> Routed {
    if context.caller.requires_auth && matches!(context.caller.identity, Identity::Unchecked(_)) {
        Box::pin(check_token(shared, context)).await;
    }
    let next = find(shared, listener, context).await;
    let next = next.map_err(|error| match (error, context.caller.rejection()) {
        // A stranger does not learn which names exist.
        (Error::NotFound(_), Some(rejection)) if context.caller.requires_auth => rejection.into(),
        (error, _) => error,
    })?;
    if let Next::Continue(destination) = &next
        && context.prompt.is_none()
        && context.request.method() == Method::POST
        && Operation::of(context.path()).is_some()
        && destination.service.spec.id.kind != ServiceKind::Graph
    {
        Box::pin(by_model::read_prompt(shared, context, destination)).await?;
    }
    Ok(next)
}

/// The rarer ways are boxed, so that other requests do not carry their size.
async fn find(shared: &Shared, listener: &Listener, context: &mut Context) -> Routed {
    let found = match listener {
        Listener::Public | Listener::Internal | Listener::Pass => {
            by_address::find(&shared.table.read(), context)?
        }
        Listener::ServicePort(target) => Some(by_port(shared, target, context)?),
        Listener::Peer => return Box::pin(from_peer::route(shared, context)).await,
        Listener::Local(local) => return Box::pin(by_name::route(shared, local, context)).await,
    };
    match found {
        Some(destination) if destination.service.spec.id.kind == ServiceKind::Llm => {
            Box::pin(by_model::within_service(shared, context, destination)).await
        }
        Some(destination) => Ok(Next::Continue(destination)),
        None => match OpenAiPath::parse(context.path()).filter(|_| !is_grpc(&context.request)) {
            Some(path) => Box::pin(by_model::among_all(shared, context, path, None)).await,
            None => Err(Error::NotFound(
                "no service has this host or path; use a service's host, or start the path with \
                 /NAMESPACE/NAME"
                    .to_owned(),
            )),
        },
    }
}

fn by_port(
    shared: &Shared,
    target: &PortTarget,
    context: &mut Context,
) -> Result<Destination, Error> {
    let target = target.0.read();
    let found = target
        .as_ref()
        .and_then(|name| shared.table.read().destination(name));
    // A connection stays with the gateway for as long as it is open, wherever its Service now
    // leads.
    context.must_reconnect = context.request.version() < http::Version::HTTP_2
        && found.as_ref().is_none_or(|it| it.component().is_bypassed);
    found.ok_or(Error::NoService)
}
