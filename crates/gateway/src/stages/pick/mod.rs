//! Pick: the pod that gets a request, once one is free. The choice itself is the pool's.

mod handover;
mod health_check;
mod prefill;
mod unread;

use std::sync::Arc;

pub(super) use health_check::learn_from;
pub(super) use prefill::finish as finish_prefill;

use salver_http::Body;

use self::health_check::Check;
use super::Next;
use crate::context::Context;
use crate::error::Error;
use crate::lease::{AnyPermit, Lease};
use crate::pool::{Grant, Hints, Member, Permit, PoolError};
use crate::spec::ServiceKind;
use crate::state::Shared;
use crate::table::Destination;

/// Where a request goes next.
pub(crate) struct Hop {
    pub member: Arc<Member>,
    /// The model whose readiness it asks for.
    pub checked_model: Option<String>,
}

pub(crate) async fn pick(
    shared: &Shared,
    context: &mut Context,
    destination: &Destination,
) -> Result<Next<Hop>, Error> {
    let (pool, failed) = (destination.pool(), |cause| Error::of(destination, cause));
    if destination.service.spec.id.kind == ServiceKind::Llm {
        prefill::remove_targets(context.request.headers_mut());
    }
    let mut checked_model = None;
    if let Some(check) = Check::of(context) {
        checked_model = Box::pin(check.model(context)).await?;
        match pool.any_member().map_err(failed)? {
            Some(member) => {
                return Ok(Next::Continue(Hop {
                    member,
                    checked_model,
                }));
            }
            None => {
                if let Some(response) =
                    check.while_asleep(context, destination, checked_model.as_deref())?
                {
                    return Ok(Next::Respond(response));
                }
            }
        }
    }
    if let Some(record) = &context.record {
        record.begin_wait(matches!(pool.any_member(), Ok(None)));
    }
    if context.hints.job.is_none() && context.tally.is_some() {
        context.hints.job = unread::job(context, destination).map(Arc::new);
    }
    let (hints, service) = (&mut context.hints, &destination.service.spec);
    hints.priority = context.caller.priority_with(service);
    if let Some(job) = hints.job.as_mut().and_then(Arc::get_mut) {
        job.flow = context.caller.flow();
    }
    let (permit, body) = (&mut context.permit, context.request.body_mut());
    let acquired = acquire(shared, destination, permit, hints, body).await;
    let Grant { member, pick } = acquired.map_err(failed)?;
    if let Some(pick) = pick {
        let prefiller = match destination.has_prefill() {
            true => Box::pin(prefill::run(shared, context, destination, pick)).await,
            false => None,
        };
        if service.explains_picks || context.record.is_some() {
            let prefiller = prefiller.map(|it| format!(", prefill-pod=\"{}\"", it.name));
            let reason = format!(
                "pod=\"{}\", {pick}{}",
                member.name,
                prefiller.unwrap_or_default()
            );
            context.explain_pick(reason, service.explains_picks);
        }
    }
    Ok(Next::Continue(Hop {
        member,
        checked_model,
    }))
}

/// A request that comes back for another pod brings its `permit`, and so keeps its rank.
async fn acquire(
    shared: &Shared,
    destination: &Destination,
    permit: &mut Option<AnyPermit>,
    hints: &Hints,
    body: &mut Body,
) -> Result<Grant, PoolError> {
    let pool = destination.pool();
    let needs_owner = hints.job.is_some() || destination.component().policy.concurrency.is_some();
    let owner = || needs_owner.then(|| shared.peers.owner(pool.id)).flatten();
    loop {
        let asked = permit.get_or_insert_with(|| match owner() {
            Some(owner) => AnyPermit::Leased(Box::new(Lease::new(owner))),
            None => AnyPermit::Own(own_permit(shared, destination)),
        });
        let lease = match asked {
            AnyPermit::Own(own) => match own.ask(hints)? {
                Some(grant) => return Ok(grant),
                None => return Box::pin(pool.read_during(own.granted(), body)).await,
            },
            AnyPermit::Leased(lease) => lease,
        };
        let generation = shared.peers.generation();
        let asking = lease.acquire(&shared.peers, destination, hints);
        if let Some(grant) = Box::pin(pool.read_during(asking, body)).await? {
            return Ok(grant);
        }
        // Either the pool has another owner now, or its owner's table differs from this one.
        let is_same = shared.peers.generation() == generation;
        *permit = is_same.then(|| AnyPermit::Own(own_permit(shared, destination)));
    }
}

pub(super) fn own_permit(shared: &Shared, destination: &Destination) -> Permit {
    if destination.component().policy.concurrency.is_some() {
        handover::begin_if_due(&shared.peers, destination);
    }
    Permit::new(destination.pool())
}
