//! The pod that reads a long prompt for a decode pod, where a model has pods for that.
//!
//! llm-d's routing sidecar in the decode pod does the rest. It calls whatever address a header
//! names, so only the gateway may set one.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::acquire;
use crate::context::Context;
use crate::pool::{Hints, Member};
use crate::schedule::Pick;
use crate::spec::PREFILL;
use crate::state::Shared;
use crate::table::Destination;

const PREFILLER: HeaderName = HeaderName::from_static("x-prefiller-host-port");
const OTHER_TARGETS: [HeaderName; 3] = [
    HeaderName::from_static("x-prefiller-url"),
    HeaderName::from_static("x-encoder-hosts-ports"),
    HeaderName::from_static("x-data-parallel-host-port"),
];
/// A decode pod reads fewer uncached tokens sooner than it could fetch their cache.
const FEWEST_TOKENS: u64 = 256;

pub(super) fn remove_targets(headers: &mut HeaderMap) {
    for name in OTHER_TARGETS.iter().chain([&PREFILLER]) {
        headers.remove(name);
    }
}

/// With `None`, the decode pod does it all.
pub(super) async fn choose(
    shared: &Shared,
    context: &mut Context,
    decoder: &Destination,
    pick: Pick,
) -> Option<Arc<Member>> {
    // A second try must not depend on what may have failed the first.
    let is_retry = context.prefill_permit.take().is_some();
    let prefill = decoder.service.component(PREFILL)?;
    if is_retry || pick.uncached < FEWEST_TOKENS || !prefill.pool().has_trusted_member() {
        return None;
    }
    let hints = Hints {
        member: None,
        ..context.hints.clone()
    };
    let (permit, body) = (&mut context.prefill_permit, context.request.body_mut());
    let grant = acquire(shared, &prefill, permit, &hints, body).await.ok()?;
    let address = HeaderValue::try_from(grant.member.address.to_string()).ok()?;
    context.request.headers_mut().insert(PREFILLER, address);
    Some(grant.member)
}
