//! Decides whether the gateway takes the place of llm-d's scheduler.

use salver_api::llm::Spec;
use salver_api::release::ROLLOUT;
use salver_api::{Kind, Reason, gateway};

use super::{can_redirect, sleeps};
use crate::core::Event;
use crate::core::state::State;
use crate::gateway::{NO_REDIRECT, Routing};
use crate::llm::workload::sidecar;
use crate::llm::{Context, names};

/// Whether the gateway schedules the service only because the cluster has no InferencePool, or had
/// none when that was decided.
pub(in crate::llm) fn is_default(cx: &Context, routing: &Routing) -> bool {
    let needs_pool = cx.spec().scheduler().is_some() || sidecar::wants_pool(cx);
    let scheduler = cx.key(Kind::Deployment, &cx.name(names::SCHEDULER_SUFFIX));
    let was_default = State::of(&cx.service.metadata).is_scheduled_by_gateway == Some(true);
    needs_pool
        && cx.service.annotation(gateway::SCHEDULER) != Some("llm-d")
        && can_redirect(cx, routing)
        && !has_own_pool(cx.spec())
        && !cx.live.owns(&scheduler)
        && (was_default || !cx.view.serves(Kind::InferencePool))
}

/// Such a pool may have pods or ports that the gateway would leave idle.
pub(super) fn has_own_pool(spec: &Spec) -> bool {
    let mut ports = spec.pool_spec().into_iter().flat_map(|it| &it.target_ports);
    spec.pool_ref().is_some() || ports.any(|port| port.number != names::PORT)
}

/// A scheduler sends requests straight to the pods, so a service that sleeps, is protected or has
/// releases cannot have one either. Returns a warning if its owner has asked for what the gateway cannot do.
pub(in crate::llm) fn replace_scheduler(
    cx: &mut Context,
    routing: &Routing,
    is_default: bool,
) -> Option<Event> {
    let asked_by = match cx.service.annotation(gateway::SCHEDULER) {
        _ if sleeps(&cx.service) => Some(gateway::SCALE_TO_ZERO),
        _ if cx.service.annotation(ROLLOUT).is_some() => Some(ROLLOUT),
        Some("gateway") => Some(gateway::SCHEDULER),
        _ => None,
    };
    if !can_redirect(cx, routing) {
        let key = asked_by.filter(|_| cx.is_spec_new())?;
        return Some(Event::warning(
            Reason::NoGateway,
            format!("{key} {NO_REDIRECT}"),
        ));
    }
    cx.is_scheduled_by_gateway = is_default || asked_by.is_some() || routing.is_protecting();
    if cx.is_scheduled_by_gateway {
        cx.service.spec.router.as_mut()?.scheduler = None;
    }
    None
}
