//! Tells the other gateways what keys have used here, and learns what they have used there.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::keys::{Keys, Telling};
use crate::ledger::Unstored;
use crate::peers::{PeerMessage, Peers};

/// Between rounds that no request waits for. A gateway that is killed loses this much of its usage.
const PAUSE: Duration = Duration::from_millis(50);
const IDLE_CHECK: Duration = Duration::from_secs(1);
const KEYS_AT_ONCE: usize = 500;

#[derive(Default)]
pub(crate) struct Exchange {
    begun: AtomicU64,
    ended: watch::Sender<u64>,
    is_awaited: Notify,
}

impl Exchange {
    pub async fn run(self: Arc<Self>, keys: Arc<Keys>, peers: Arc<Peers>) {
        let mut generation = peers.generation();
        loop {
            tokio::select! {
                () = keys.has_queue.notified() => {}
                () = self.is_awaited.notified() => {}
                () = sleep(IDLE_CHECK) => {}
            }
            // A gateway that is new, or can be reached again, has missed the earlier rounds.
            if mem::replace(&mut generation, peers.generation()) != generation {
                keys.enqueue_unstored();
            }
            let round = self.begun.fetch_add(1, SeqCst) + 1;
            let queue = keys.take_queue();
            if peers.count() > 1 {
                let parts = queue.chunks(KEYS_AT_ONCE);
                join_all(parts.map(|part| tell(part, &keys, &peers))).await;
            }
            queue.into_iter().for_each(Telling::finish);
            self.ended.send_replace(round);
            if timeout(PAUSE, self.is_awaited.notified()).await.is_ok() {
                self.is_awaited.notify_one();
            }
        }
    }

    /// Returns once all that is in the keys' queue now has been exchanged.
    pub async fn complete(&self) {
        let begun = self.begun.load(SeqCst);
        self.is_awaited.notify_one();
        let _ = self.ended.subscribe().wait_for(|it| *it > begun).await;
    }
}

async fn tell(part: &[Telling], keys: &Keys, peers: &Arc<Peers>) {
    let news = Vec::from_iter(part.iter().map(Telling::message));
    let body = serde_json::to_vec(&news).unwrap_or_default();
    let replies = peers.tell_all::<Vec<Unstored>>(&PeerMessage::ExchangeUsage, body.into());
    for reply in replies.await.into_iter().flatten() {
        keys.merge(reply);
    }
}

/// The other side of [`tell`].
pub(crate) fn reply(keys: &Keys, news: Vec<Unstored>) -> Vec<Unstored> {
    let known = news.into_iter().filter_map(|it| keys.merge(it));
    known.filter_map(|key| key.unstored()).collect()
}
