//! Finds out that a starting pod is ready before the kubelet does, while requests wait for it.
//!
//! The default readiness probe runs every ten seconds, which would add up to that much to each
//! wake. Changing it would change the pod template.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use http::StatusCode;
use salver_http::Upstream;
use salver_inference::Protocol;
use tokio::time::sleep;

use super::member::Member;
use super::{Pool, State};
use crate::probe::get;
use crate::spec::Probe;

const WHILE_WAITING: Duration = Duration::from_millis(50);
/// A pod that has passed is tried again at this interval, until the kubelet has its say.
const AFTERWARDS: Duration = Duration::from_secs(1);

impl Pool {
    pub(super) fn probe_starting_pods(self: &Arc<Self>, state: &mut State) {
        if !state.is_probing && !state.queue.is_empty() && !state.balancer.starting(true).is_empty()
        {
            state.is_probing = true;
            tokio::spawn(Arc::clone(self).keep_probing());
        }
    }

    async fn keep_probing(self: Arc<Self>) {
        loop {
            let (starting, port, model) = {
                let mut state = self.state.lock();
                let starting = state.balancer.starting(!state.queue.is_empty());
                state.is_probing = !starting.is_empty();
                (starting, state.http_port, state.model.clone())
            };
            if starting.is_empty() {
                return;
            }
            let passes = join_all(starting.iter().map(async |(member, probes)| {
                let is_ready = is_ready(member, probes, port, model.as_deref()).await;
                let mut state = self.state.lock();
                state.balancer.presume_ready(member, is_ready);
                state.advance_queue(Instant::now());
                is_ready
            }));
            let all_pass = passes.await.into_iter().all(|is_ready| is_ready);
            sleep(if all_pass { AFTERWARDS } else { WHILE_WAITING }).await;
        }
    }
}

async fn is_ready(
    member: &Member,
    probes: &[Probe],
    port: Option<usize>,
    model: Option<&str>,
) -> bool {
    for probe in probes {
        if !probe.passes(member.address.ip()).await {
            return false;
        }
    }
    let says_little =
        probes.is_empty() || probes.iter().any(|it| matches!(it, Probe::Connect { .. }));
    match port.filter(|_| says_little) {
        Some(port) => has_loaded(member.upstream(port), model).await,
        None => true,
    }
}

/// Some servers listen first and load afterwards. A probe every ten seconds mostly hides that, and
/// ours would not. A server that has none of the protocols' readiness routes is taken at its word.
async fn has_loaded(server: &Upstream, model: Option<&str>) -> bool {
    let status = async |path: &str| get(server, path).await.map(|(status, _)| status);
    let lacks_route = |status: StatusCode| matches!(status.as_u16(), 401 | 403 | 404 | 405 | 501);
    if let Some(model) = model {
        for path in [
            Protocol::V2.model_path(model, "/ready"),
            Protocol::V1.model_path(model, ""),
        ] {
            match status(&path).await {
                Some(status) if lacks_route(status) => {}
                status => return status.is_some_and(|status| status.is_success()),
            }
        }
    }
    // A server with this route that does not know its model has yet to begin loading it.
    let status = status("/v2/health/ready").await;
    status.is_some_and(|status| lacks_route(status) || (status.is_success() && model.is_none()))
}
