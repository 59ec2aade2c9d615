//! A place in a pool that another gateway owns.
//!
//! One gateway owns each pool that needs a single view: to schedule prompts, or to keep to a limit
//! on concurrency. The others ask it for a pod, call that pod themselves, and report how it goes. So
//! the owner sees no body, carries no stream, and takes none with it when it dies.
//!
//! A lease is one call over HTTP/2, with a line of JSON for each message in either direction. It ends
//! with that call.

mod holder;
mod lines;
mod owner;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use holder::Lease;
pub(crate) use owner::serve_lease;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::pool::{Hints, Member, Outcome, Permit, Pool, PoolError, Progress};
use crate::schedule::Pick;

/// How often an owner shows that it is there, until the request's response has begun.
const HEARTBEAT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
enum FromHolder {
    Ask(Hints),
    Report(Progress),
}

#[derive(Serialize, Deserialize)]
enum FromOwner {
    Granted { member: u64, pick: Option<Pick> },
    Denied(PoolError),
    Stalled,
    Alive,
}

/// A request's place in a pool, whichever gateway owns that.
pub(crate) enum AnyPermit {
    Own(Permit),
    Leased(Box<Lease>),
}

impl AnyPermit {
    pub fn report(&mut self, progress: Progress) {
        match self {
            Self::Own(permit) => permit.report(progress),
            Self::Leased(lease) => lease.report(progress),
        }
    }

    /// This gateway learns of the pod's health too, since it decides whether to try another.
    pub fn note(permit: Option<&mut Self>, pool: &Arc<Pool>, member: &Member, outcome: Outcome) {
        pool.note(member, outcome);
        if let Some(Self::Leased(lease)) = permit {
            lease.report(Progress::Outcome(outcome));
        }
    }

    /// Returns once its pod has stalled, and another could take the request.
    pub async fn stalled(permit: Option<&mut Self>) {
        match permit {
            Some(Self::Own(permit)) => {
                while !permit.is_stalled() {
                    sleep(HEARTBEAT).await;
                }
            }
            Some(Self::Leased(lease)) => lease.stalled().await,
            None => pending().await,
        }
    }
}
