//! When gateways come or go, a component's new owner counts what the others still have under way,
//! so that the limit on concurrency holds through a rollout of the gateway.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::peers::{Outstanding, PeerMessage, Peers};
use crate::pool::Elsewhere;
use crate::table::Destination;

const INTERVAL: Duration = Duration::from_millis(50);
/// How long an earlier owner gets to learn that it no longer is one.
const AGREEMENT: Duration = Duration::from_secs(2);

pub(super) fn begin_if_due(peers: &Arc<Peers>, destination: &Destination) {
    let generation = peers.generation();
    if destination.pool().begin_handover(generation) {
        tokio::spawn(count_down(
            Arc::clone(peers),
            destination.clone(),
            generation,
        ));
    }
}

async fn count_down(peers: Arc<Peers>, destination: Destination, generation: u64) {
    let (pool, began) = (destination.pool(), Instant::now());
    let message = PeerMessage::CountOutstanding(destination.name());
    loop {
        let mut replies = peers.ask_all::<Outstanding>(&message).await;
        let is_contested = replies.iter().any(|reply| reply.is_owner);
        // Two gateways that both serve it would each wait for the other's queue.
        if is_contested && began.elapsed() >= AGREEMENT {
            replies.clear();
        }
        let mut elsewhere = Elsewhere::default();
        for reply in replies {
            elsewhere.may_grow |= reply.is_owner || reply.has_queue;
            for (member, load) in reply.loads {
                *elsewhere.loads.entry(member).or_default() += load;
            }
        }
        let is_over = !elsewhere.may_grow && elsewhere.loads.is_empty();
        if !pool.set_elsewhere(generation, elsewhere) || is_over {
            return;
        }
        sleep(INTERVAL).await;
    }
}
