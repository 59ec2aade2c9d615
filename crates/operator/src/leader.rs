//! What only the holder of the Lease does.

use std::sync::Arc;
use std::time::Duration;

use salver_api::Kind;
use salver_cluster::cache::WorkQueue;
use salver_cluster::lease::Election;
use salver_cluster::{backoff, last_valid};
use salver_gateway::report::token_digest;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};
use uuid::Uuid;

use crate::context::Operator;
use crate::{evidence, gateway_certificate, loads, reconcile, reinject, scaler, seed, usage};

/// How long the passes under way get to finish, once the operator is told to stop.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
const SEED_LIMIT: Duration = Duration::from_secs(60);

/// Leads whenever it can, until `stop`.
pub(crate) async fn campaign(operator: &Arc<Operator>, stop: &CancellationToken) {
    // Gateways read its digest in the Lease, and so obey the leader and no other pod.
    let token: Arc<str> = Uuid::new_v4().to_string().into();
    let mut lease = Election::new(
        operator.priority_client.clone(),
        &operator.options.installation.namespace,
        &token_digest(&token),
    );
    while stop.run_until_cancelled(lease.acquire()).await.is_some() {
        info!("leading");
        operator.metrics.leader.set(1);
        let give_up = async {
            stop.cancelled().await;
            tokio::time::sleep(DRAIN_LIMIT).await;
        };
        // Dropping it drops its requests in flight, so nothing is written once the lease is in
        // doubt.
        let leading = AbortOnDropHandle::new(operator.worker.spawn(lead(
            operator.clone(),
            token.clone(),
            stop.clone(),
        )));
        tokio::select! {
            _ = leading => {}
            () = give_up => warn!("some services were still being reconciled"),
            () = lease.hold() => warn!("lost the lease"),
        }
        operator.metrics.leader.set(0);
        operator.queue.reset(false);
    }
    lease.release().await;
}

async fn lead(operator: Arc<Operator>, token: Arc<str>, stop: CancellationToken) {
    let mut tasks = JoinSet::new();
    // A service that chose from half a catalogue would keep the wrong runtime. But a catalogue that
    // cannot be written must not block the rest for ever.
    tasks.spawn(until(stop.clone(), seed::run(operator.clone())));
    let _ = tokio::time::timeout(SEED_LIMIT, tasks.join_next()).await;
    tasks.spawn(until(stop.clone(), store_configuration(operator.clone())));
    tasks.spawn(until(stop.clone(), reinject::run(operator.clone())));
    tasks.spawn(until(stop.clone(), loads::run(operator.clone())));
    if operator.options.installation.has_gateway {
        tasks.spawn(until(
            stop.clone(),
            usage::run(operator.clone(), token.clone()),
        ));
        tasks.spawn(until(
            stop.clone(),
            evidence::run(operator.clone(), token.clone()),
        ));
        tasks.spawn(until(stop.clone(), scaler::run(operator.clone(), token)));
    }
    if operator.options.certifies_gateway {
        tasks.spawn(until(
            stop.clone(),
            gateway_certificate::run(operator.clone()),
        ));
    }
    operator.queue.reset(true);
    for key in Kind::OWNERS
        .iter()
        .flat_map(|kind| operator.cache.keys(*kind))
    {
        operator.queue.add(&key);
    }
    for _ in 0..operator.options.workers {
        tasks.spawn(work(operator.clone(), stop.clone()));
    }
    while tasks.join_next().await.is_some() {}
}

async fn until(stop: CancellationToken, task: impl Future<Output = ()>) {
    stop.run_until_cancelled(task).await;
}

/// It finishes its pass before it stops.
async fn work(operator: Arc<Operator>, stop: CancellationToken) {
    while let Some(key) = stop.run_until_cancelled(operator.queue.next()).await {
        reconcile::run(&operator, key).await;
        // A pass that writes nothing never waits, and thousands in a row would starve the watches.
        tokio::task::yield_now().await;
    }
}

async fn store_configuration(operator: Arc<Operator>) {
    let store =
        async || last_valid::store(&operator.client, &operator.cache.last_valid_config()).await;
    loop {
        backoff::persist("store the last valid configuration", &store).await;
        operator.cache.reconfigured().await;
    }
}
