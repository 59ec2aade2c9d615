//! When gateways come or go, a component's new owner counts what the others still have under way,
//! so that the limit on concurrency holds through a rollout of the gateway.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::peers::{Outstanding, PeerMessage, Peers};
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
    // If it is not the owner itself, it has been sent a request by a gateway that is behind or
    // ahead. The owner waits for that request, so that request must not wait for the owner.
    while peers.owner(pool.id).is_none() || began.elapsed() < AGREEMENT {
        let replies = peers.ask_all::<Outstanding>(&message).await;
        let is_contested = replies.iter().any(|reply| reply.is_owner);
        let requests = match (is_contested, began.elapsed() < AGREEMENT) {
            (true, true) => u32::MAX,
            // Two owners would each wait for the other's queue.
            (true, false) => 0,
            (false, _) => replies
                .iter()
                .fold(0, |sum, it| it.requests.saturating_add(sum)),
        };
        if !pool.set_load_elsewhere(generation, requests) || requests == 0 {
            return;
        }
        sleep(INTERVAL).await;
    }
    pool.set_load_elsewhere(generation, 0);
}
