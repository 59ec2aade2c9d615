//! Leader election on a Lease.
//!
//! Every write is a compare-and-swap. Expiry is judged by how long the Lease has stood unchanged on
//! our own monotonic clock, so the replicas' wall clocks need not agree.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::warn;

use super::COMMAND;
use crate::backoff;
use crate::client::Client;
use crate::collection::ObjectPath;
use crate::error::ApiError;
use crate::names::OPERATOR;

const DURATION: Duration = Duration::from_secs(15);
/// A leader that could not renew for this long stops, well before another may start.
pub const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

/// One replica's part in the election.
pub struct Election {
    client: Client,
    lease: ObjectPath,
    identity: String,
    /// The resource version last seen under another holder, and since when.
    seen: Option<(Value, Instant)>,
    /// When the last request that renewed it was sent.
    renewed: Instant,
}

impl Election {
    /// `suffix` ends its identity, and must be unique to this process.
    pub fn new(client: Client, namespace: &str, suffix: &str) -> Election {
        let identity = format!(
            "{}_{suffix}",
            std::env::var(salver_api::env::HOSTNAME).unwrap_or(OPERATOR.to_owned()),
        );
        Election {
            client,
            lease: super::path(namespace, OPERATOR),
            identity,
            seen: None,
            renewed: Instant::now(),
        }
    }

    pub async fn acquire(&mut self) {
        loop {
            match timeout(RENEW_DEADLINE, self.claim()).await {
                Ok(Ok(true)) => return,
                Ok(Err(error)) if !error.is_conflict() => warn!(%error, "cannot take the lease"),
                _ => {}
            }
            sleep(backoff::spread(RETRY)).await;
        }
    }

    /// Renews the lease, and returns when it is lost.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(RETRY).await;
                self.claim().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => warn!(%error, "cannot renew the lease"),
                Ok(Ok(false)) | Err(_) => return,
            }
        }
    }

    /// Lets the next leader start at once.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self
                .client
                .get_unmanaged(&self.lease)
                .await
                .ok()?
                .filter(|lease| lease["spec"]["holderIdentity"] == self.identity)?;
            lease["spec"]["holderIdentity"] = json!("");
            self.client.replace(&self.lease, &lease).await.ok()
        };
        let _ = timeout(RETRY, release).await;
    }

    /// Returns whether we hold it now.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let sent = Instant::now();
        let now = json!(format!("{:.6}", jiff::Timestamp::now()));
        let live = self.client.get_unmanaged(&self.lease).await?;
        let mut lease = live
            .clone()
            .unwrap_or_else(|| json!({"metadata": {"name": OPERATOR}}));
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        if holder != self.identity {
            if holder == COMMAND
                || (!holder.is_empty() && !self.has_expired(&lease["metadata"]["resourceVersion"]))
            {
                return Ok(false);
            }
            let transitions = lease["spec"]["leaseTransitions"]
                .as_i64()
                .map_or(0, |count| count + 1);
            lease["spec"] = json!({
                "holderIdentity": self.identity,
                "leaseDurationSeconds": DURATION.as_secs(),
                "acquireTime": now,
                "leaseTransitions": transitions,
            });
        }
        lease["spec"]["renewTime"] = now;
        match live {
            Some(_) => self.client.replace(&self.lease, &lease).await?,
            None => self.client.create(&self.lease, &lease).await?,
        };
        self.renewed = sent;
        Ok(true)
    }

    fn has_expired(&mut self, version: &Value) -> bool {
        self.seen.take_if(|(seen, _)| seen != version);
        self.seen
            .get_or_insert_with(|| (version.clone(), Instant::now()))
            .1
            .elapsed()
            >= DURATION
    }
}
