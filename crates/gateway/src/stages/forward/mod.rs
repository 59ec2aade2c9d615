//! Forward: sends the request on, and streams the response back.
//!
//! A request goes to another pod only if no byte of it has been sent, since a prediction may have
//! effects. Prompts are the exception, in `repeat`.

mod adapt;
mod attempts;
mod repeat;
mod translate;
mod until_gone;

use std::mem;

pub(crate) use attempts::Attempts;
use http::{Method, Response, header};
use salver_http::{Body, BodyError};

use self::repeat::Spare;
use self::until_gone::Unserved;
use super::Next;
use super::pick::{Hop, finish_prefill, learn_from};
use crate::context::{Context, Prefill};
use crate::error::Error;
use crate::lease::AnyPermit;
use crate::openai::{Renamed, response_id};
use crate::peers::Placement;
use crate::pool::{Member, Outcome, PoolError, Progress};
use crate::spec::ServiceKind;
use crate::state::Shared;
use crate::table::Destination;

/// `None` if the request is still in the context, and should be given another hop.
type Forwarded = Result<Option<Response<Body>>, Error>;

pub(crate) async fn forward(
    shared: &Shared,
    context: &mut Context,
    destination: &Destination,
    hop: Hop,
    attempts: &mut Attempts,
) -> Forwarded {
    let Hop {
        member,
        checked_model,
    } = hop;
    let creates_response = destination.service.spec.id.kind == ServiceKind::Llm
        && context.request.method() == Method::POST
        && context.path().trim_end_matches('/') == "/v1/responses";
    let mut response = to_pod(shared, context, destination, &member, attempts).await?;
    if let Prefill::Done(_) = context.prefill {
        response = Box::pin(finish_prefill(shared, context, response)).await?;
    }
    let Some(mut response) = response else {
        return Ok(None);
    };
    let broken =
        |error: BodyError| Error::of(destination, PoolError::NoResponse(error.to_string()));
    if let Some(model) = checked_model {
        let learning = learn_from(&mut response, context.is_grpc(), destination, model);
        Box::pin(learning).await.map_err(broken)?;
    }
    if creates_response
        && let Some(id) = Box::pin(response_id(response.body_mut()))
            .await
            .map_err(broken)?
    {
        let (destination, member) = (destination.name(), Some(member.id));
        shared.responses.add(
            id,
            Placement {
                destination,
                member,
            },
        );
    }
    Ok(Some(with_model_name(response, context, destination)))
}

async fn to_pod(
    shared: &Shared,
    context: &mut Context,
    destination: &Destination,
    member: &Member,
    attempts: &mut Attempts,
) -> Forwarded {
    let (pool, failed) = (destination.pool(), |cause| Error::of(destination, cause));
    let mut adaptation = None;
    if let Some(dialect) = member.dialect.as_ref().filter(|_| !context.is_grpc()) {
        match Box::pin(adapt::adapt(shared, context, destination, dialect)).await? {
            Next::Continue(made) => adaptation = made,
            Next::Respond(response) => return Ok(Some(response)),
        }
    }
    let upstream = member.upstream(destination.port_for(context.is_grpc()));
    let is_expected = destination.expects(context.is_grpc());
    let timeout = destination.component().policy.timeout;
    let spare = Spare::of(shared, context, destination, attempts);
    context.set_sent(true);
    let sending = upstream.send(mem::take(&mut context.request));
    let sent = match spare {
        Some(_) => {
            Box::pin(repeat::first_byte(
                sending,
                member,
                timeout,
                context.permit.as_mut(),
            ))
            .await
        }
        None => until_gone::head(sending, member, timeout).await,
    };
    let is_prompt = context.hints.job.is_some();
    let mut note = |outcome| {
        if is_expected || outcome == Outcome::Responded {
            AnyPermit::note(context.permit.as_mut(), pool, member, outcome);
        }
    };
    context.request = match sent {
        Ok(response) => {
            // An engine that has died says 500, which must not count for its health.
            if !(is_prompt && response.status().is_server_error()) {
                note(Outcome::Responded);
            }
            return match adaptation {
                Some(it) => Box::pin(it.finish(shared, response))
                    .await
                    .map(Some)
                    .map_err(failed),
                None => Ok(Some(response)),
            };
        }
        Err(Unserved::NotSent { request, cause }) => {
            note(Outcome::Unreachable);
            if !attempts.allows_another(is_expected && pool.has_trusted_member()) {
                return Err(failed(PoolError::NoResponse(cause)));
            }
            *request
        }
        Err(Unserved::Lost(outcome, error)) => {
            note(outcome);
            let spare = spare.ok_or_else(|| failed(error))?;
            attempts.note_repeat();
            context.hints.avoided = Some(member.id);
            spare.request
        }
        Err(Unserved::Final(error)) => {
            if is_prompt && matches!(error, PoolError::TimedOut(_)) {
                note(Outcome::Broke);
            }
            return Err(failed(error));
        }
    };
    context.set_sent(false);
    context.hints.member = None;
    if let Some(adaptation) = adaptation {
        adaptation.undo(&mut context.request);
    }
    if let Some(permit) = &mut context.permit {
        permit.report(Progress::Left);
    }
    Box::pin(attempts.back_off()).await;
    Ok(None)
}

/// Puts the model's own name where the engine has written its alias.
fn with_model_name(
    mut response: Response<Body>,
    context: &Context,
    destination: &Destination,
) -> Response<Body> {
    let alias = destination
        .service
        .spec
        .engine
        .as_ref()
        .and_then(|it| it.alias.as_ref());
    let Some((alias, model)) = alias.zip(context.aliased_model.as_ref()) else {
        return response;
    };
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.map(|body| Body::new(Renamed::new(body, alias, model)))
}
