//! Stops and starts KServe's controllers.

use salver_api::Kind;
use salver_cluster::lease;
use salver_cluster::objects::Workload;
use salver_inspect::Doing;
use salver_plan::Key;
use serde_json::json;

use crate::error::{Error, Result};
use crate::record::TakeoverRecord;
use crate::session::Session;
use crate::wait;

const LEASES: [&str; 4] = [
    "kserve-controller-manager-leader-lock",
    "llminferenceservice-kserve-controller-manager",
    "kserve-local-model-manager-leader-lock",
    "kserve-local-model-node-manager-leader-lock",
];
/// A DaemonSet is stopped by a node selector that no node meets.
const STOPPED: &str = "salver.dev/stopped-by-takeover";

fn workloads(home: &str, record: &TakeoverRecord) -> Vec<Key> {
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

async fn set_running(
    session: &Session,
    key: &Key,
    record: &TakeoverRecord,
    runs: bool,
) -> Result<()> {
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
    session.patch(key, &json!({"spec": spec})).await
}

/// Their leases are seized too, so that a controller which something starts again does not
/// reconcile.
pub(crate) async fn stop(session: &Session, home: &str, record: &TakeoverRecord) -> Result<()> {
    let workloads = workloads(home, record);
    for key in &workloads {
        set_running(session, key, record, false).await?;
    }
    for key in &workloads {
        if let Some(workload) = session.reader.get::<Workload>(key).await? {
            let labels = workload.spec.selector.to_query();
            session
                .until(|| wait::has_no_pods(session, home, &labels))
                .await?;
        }
    }
    for name in LEASES {
        lease::seize(session.client(), home, name)
            .await
            .doing(format!("take the lease {name}"))?;
    }
    Ok(())
}

pub(crate) async fn require(session: &Session, home: &str, record: &TakeoverRecord) -> Result<()> {
    for key in workloads(home, record) {
        if session.reader.get_metadata(&key).await?.is_none() {
            return Err(Error::KServeIsRetired(key.to_string()));
        }
    }
    Ok(())
}

/// They serve webhooks at once, and reconcile after [`free_leases`].
pub(crate) async fn start(session: &Session, home: &str, record: &TakeoverRecord) -> Result<()> {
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
        lease::free(session.client(), home, name)
            .await
            .doing(format!("free the lease {name}"))?;
    }
    Ok(())
}
