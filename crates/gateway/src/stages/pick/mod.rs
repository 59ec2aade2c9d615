//! Pick: the pod that gets a request, once one is free. The choice itself is the pool's.

mod handover;
mod health_check;

use std::sync::Arc;

pub(super) use health_check::learn_from;

use self::health_check::Check;
use super::Next;
use crate::context::Context;
use crate::error::Error;
use crate::peers::Peer;
use crate::pool::{Member, Permit};
use crate::state::Shared;
use crate::table::Destination;

/// Where a request goes next.
pub(crate) enum Hop {
    Pod {
        member: Arc<Member>,
        /// The model whose readiness it asks for.
        checked_model: Option<String>,
    },
    /// The gateway that owns the component.
    Peer(Arc<Peer>),
}

pub(crate) async fn pick(
    shared: &Shared,
    context: &mut Context,
    destination: &Destination,
) -> Result<Next<Hop>, Error> {
    let (pool, failed) = (destination.pool(), |cause| Error::of(destination, cause));
    let mut checked_model = None;
    if let Some(check) = Check::of(context) {
        checked_model = Box::pin(check.model(context)).await?;
        match pool.any_member().map_err(failed)? {
            Some(member) => {
                return Ok(Next::Continue(Hop::Pod {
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
    if destination.component().policy.concurrency.is_some() && context.permit.is_none() {
        match shared
            .peers
            .owner(pool.id)
            .filter(|_| !context.caller.is_peer)
        {
            Some(owner) => return Ok(Next::Continue(Hop::Peer(owner))),
            None => handover::begin_if_due(&shared.peers, destination),
        }
    }
    if let Some(record) = &context.record {
        record.begin_wait(matches!(pool.any_member(), Ok(None)));
    }
    let permit = context.permit.get_or_insert_with(|| Permit::new(pool));
    let member = permit
        .acquire(&context.hints, context.request.body_mut())
        .await;
    let member = member.map_err(failed)?;
    Ok(Next::Continue(Hop::Pod {
        member,
        checked_model,
    }))
}
