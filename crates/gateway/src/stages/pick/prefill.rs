//! The pod that reads a long prompt for a decode pod, where a model has pods for that.
//!
//! llm-d's routing sidecar in the decode pod does the rest. It calls whatever address a header
//! names, so only the gateway may set one.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::time::timeout;

use super::acquire;
use crate::context::Context;
use crate::pool::{Hints, Member};
use crate::schedule::Pick;
use crate::spec::PREFILL;
use crate::state::Shared;
use crate::table::Destination;

const PREFILLER: HeaderName = HeaderName::from_static("x-prefiller-host-port");
/// How the names of such headers end, for prefill pods and for other helpers.
const TARGETS: [&str; 3] = ["-host-port", "-hosts-ports", "-prefiller-url"];
/// After this, the decode pod had better read the prompt itself than go on keeping a slot for it.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// A decode pod reads fewer uncached tokens sooner than it could fetch their cache.
const FEWEST_TOKENS: u64 = 256;

pub(super) fn remove_targets(headers: &mut HeaderMap) {
    let is_target = |name: &&HeaderName| TARGETS.iter().any(|end| name.as_str().ends_with(end));
    for name in Vec::from_iter(headers.keys().filter(is_target).cloned()) {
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
    let is_long = pick.uncached >= FEWEST_TOKENS;
    let generates = (context.hints.job.as_ref()).is_some_and(|job| job.generates());
    if is_retry || !is_long || !generates || !prefill.pool().has_trusted_member() {
        return None;
    }
    let hints = Hints {
        member: None,
        ..context.hints.clone()
    };
    let (mut permit, mut body) = (None, context.request.body().try_clone()?);
    let acquiring = acquire(shared, &prefill, &mut permit, &hints, &mut body);
    let grant = timeout(LONGEST_WAIT, acquiring).await.ok()?.ok()?;
    context.prefill_permit = permit;
    let address = HeaderValue::try_from(grant.member.address.to_string()).ok()?;
    context.request.headers_mut().insert(PREFILLER, address);
    Some(grant.member)
}
