//! While the table may be out of date, finds the pods that end, even those that get no request in
//! between. Otherwise their next request could reach whichever pod has been given the address.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use tokio::time::sleep;

use crate::pool::{Member, Outcome, Pool};
use crate::probe::accepts_connections;
use crate::state::Shared;

/// A pod takes longer than this to be replaced.
const INTERVAL: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 256;

/// Runs for as long as the table has been stale since `since`.
pub(crate) async fn watch_addresses(shared: Arc<Shared>, since: Instant) {
    while shared.table.read().stale_since() == Some(since) {
        let pools = Vec::from_iter(
            shared
                .table
                .read()
                .destinations()
                .map(|it| Arc::clone(it.pool())),
        );
        let mut members = Vec::new();
        for pool in pools {
            members.extend(
                pool.ready_members()
                    .into_iter()
                    .map(|it| (Arc::clone(&pool), it)),
            );
        }
        stream::iter(members)
            .for_each_concurrent(AT_ONCE, check)
            .await;
        sleep(INTERVAL).await;
    }
}

async fn check((pool, member): (Arc<Pool>, Arc<Member>)) {
    if !accepts_connections(member.address).await {
        pool.note(&member, Outcome::Unreachable);
    }
}
