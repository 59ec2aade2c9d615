//! How an LLM's replica counts follow the gateway's load.

use salver_api::gateway::{self, ScaleTarget, Scaling};

use super::{COMPONENT, can_redirect, sleeps};
use crate::gateway::{Routing, number};
use crate::llm::Context;
use crate::llm::workload::{self, Engine};

const DEFAULT_CONCURRENCY: u32 = 100;

/// The gateway does not see the requests that llm-d's scheduler sends straight to the pods.
pub(super) fn follows_load(cx: &Context, routing: &Routing) -> bool {
    let (main, _) = workload::engines(cx);
    of(&main, cx).is_some() && cx.spec().scheduler().is_none() && can_redirect(cx, routing)
}

/// `None` if its owner has not asked for that, has another autoscaler, or has set it to no replicas.
pub(super) fn of(engine: &Engine, cx: &Context) -> Option<Scaling> {
    let setting = |key| number(&cx.service.metadata, key);
    let (name, replicas) = (cx.service.name(), engine.spec.replicas.unwrap_or(1));
    let maximum = setting(gateway::MAX_REPLICAS).map(|max| max as i32);
    let min = match maximum {
        _ if engine.spec.scaling.is_some() => return None,
        _ if sleeps(&cx.service) => 0,
        Some(_) if replicas > 0 => replicas,
        _ => return None,
    };
    let target = setting(gateway::TARGET_CONCURRENCY);
    Some(Scaling {
        of: format!("{name}/{COMPONENT}"),
        sized_by: (engine.is_prefill).then(|| format!("{name}/{}", gateway::PREFILL)),
        percent: 100,
        min,
        max: maximum.unwrap_or(replicas).max(min).max(1),
        target: ScaleTarget::Concurrency(target.unwrap_or(DEFAULT_CONCURRENCY)),
        follows_pressure: target.is_none(),
        idle: setting(gateway::IDLE_SECONDS).unwrap_or(gateway::DEFAULT_IDLE),
    })
}
