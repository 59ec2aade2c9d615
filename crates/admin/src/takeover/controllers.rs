//! Stops and starts KServe's controllers.

use salver_api::Kind;
use salver_operator::{api, lease};
use salver_plan::Key;
use serde_json::json;

use super::record::Record;
use crate::error::Doing;
use crate::install::wait;
use crate::{Error, Result, Session};

const LEASES: [&str; 4] = [
    "kserve-controller-manager-leader-lock",
    "llminferenceservice-kserve-controller-manager",
    "kserve-local-model-manager-leader-lock",
    "kserve-local-model-node-manager-leader-lock",
];
/// A DaemonSet is stopped by a node selector that no node meets.
const STOPPED: &str = "salver.dev/stopped-by-takeover";

fn workloads(home: &str, record: &Record) -> Vec<Key> {
    let deployments = record
        .deployments
        .keys()
        .map(|name| Key::new(Kind::Deployment, home, name));
    deployments
        .chain(
            record
                .daemon_sets
                .iter()
                .map(|name| Key::new(Kind::DaemonSet, home, name)),
        )
        .collect()
}

async fn set_running(session: &Session, key: &Key, record: &Record, runs: bool) -> Result<()> {
    let spec = match record
        .deployments
        .get(&key.name)
        .filter(|_| key.kind == Kind::Deployment)
    {
        Some(replicas) => json!({"replicas": if runs { *replicas } else { 0 }}),
        None => {
            json!({"template": {"spec": {"nodeSelector": {STOPPED: (!runs).then_some("true")}}}})
        }
    };
    session.patch(&api::path(key), &json!({"spec": spec})).await
}

/// With its leases held, a controller that something starts again does not reconcile.
pub(super) async fn stop(session: &Session, home: &str, record: &Record) -> Result<()> {
    let workloads = workloads(home, record);
    for key in &workloads {
        set_running(session, key, record, false).await?;
    }
    for key in &workloads {
        if let Some(labels) = session
            .read(&api::path(key))
            .await?
            .as_ref()
            .map(wait::selector)
        {
            session
                .until(|| wait::has_no_pods(session, home, &labels))
                .await?;
        }
    }
    for name in LEASES {
        lease::seize(&session.api, home, name)
            .await
            .doing(format!("hold the lease {name}"))?;
    }
    Ok(())
}

pub(super) async fn require(session: &Session, home: &str, record: &Record) -> Result<()> {
    for key in workloads(home, record) {
        session
            .read(&api::path(&key))
            .await?
            .ok_or_else(|| Error::KServeIsRetired(key.to_string()))?;
    }
    Ok(())
}

/// They answer webhooks at once, and reconcile after [`free_leases`].
pub(super) async fn start(session: &Session, home: &str, record: &Record) -> Result<()> {
    for key in workloads(home, record) {
        set_running(session, &key, record, true).await?;
    }
    for name in record.deployments.keys() {
        session
            .until(|| wait::is_running(session, name, home))
            .await?;
    }
    Ok(())
}

pub(crate) async fn free_leases(session: &Session, home: &str) -> Result<()> {
    for name in LEASES {
        lease::free(&session.api, home, name)
            .await
            .doing(format!("free the lease {name}"))?;
    }
    Ok(())
}
