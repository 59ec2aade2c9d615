//! A gateway that is told to stop waits until no Service leads to it.
//!
//! Each Service behind the gateway has an EndpointSlice of its own, which only the operator
//! rewrites. With a thousand of them, or with the operator away, that takes longer than any fixed
//! delay.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use futures::future::join_all;
use salver_api::Kind;
use salver_api::gateway::{LONGEST_WITHDRAWAL, OUR_SLICE};
use salver_cluster::watch::{Event, RawObject, Watch};
use salver_cluster::{Client, Collection};
use serde::Deserialize;
use tokio::time::timeout;
use tracing::{info, warn};

#[derive(Deserialize)]
struct Slice {
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Deserialize)]
struct Endpoint {
    addresses: Vec<IpAddr>,
}

pub(super) async fn wait(client: &Client, namespaces: &[&str], own: &[IpAddr]) {
    if own.is_empty() {
        return;
    }
    info!("waiting until no Service leads here");
    let labels = format!("{}={}", OUR_SLICE.0, OUR_SLICE.1);
    let slices = |namespace: &&str| Collection::of(Kind::EndpointSlice, namespace).labels(&labels);
    let waits = namespaces
        .iter()
        .map(|it| until_unlisted(Watch::new(client, slices(it)), own));
    if timeout(
        Duration::from_secs(LONGEST_WITHDRAWAL.into()),
        join_all(waits),
    )
    .await
    .is_err()
    {
        warn!("some Services may still lead here; check that the operator runs");
    }
}

async fn until_unlisted(mut slices: Watch, own: &[IpAddr]) {
    let (mut listing, mut is_current) = (HashSet::new(), false);
    while !(is_current && listing.is_empty()) {
        match slices.next().await {
            Event::Applied(slice) if lists(&slice, own) => drop(listing.insert(slice.name)),
            Event::Applied(RawObject { name, .. }) | Event::Deleted { name, .. } => {
                listing.remove(&name);
            }
            Event::Synced { .. } => is_current = true,
            // Its account has been deleted, so Salver is being uninstalled.
            Event::Stale(error) if error.is_unauthorized() || error.is_forbidden() => return,
            Event::Stale(_) => is_current = false,
        }
    }
}

fn lists(slice: &RawObject, own: &[IpAddr]) -> bool {
    let endpoints = slice
        .decode::<Slice>()
        .ok()
        .and_then(|slice| slice.endpoints);
    let mut addresses = endpoints
        .into_iter()
        .flatten()
        .flat_map(|endpoint| endpoint.addresses);
    addresses.any(|address| own.contains(&address))
}
