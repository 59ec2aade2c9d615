//! Leases, and how a command pauses whoever holds one.

mod election;

pub(crate) use election::Lease;
pub use election::RENEW_DEADLINE;
use serde_json::json;

use crate::NAME;
use crate::api::{self, Api, ApiError};

/// The holder of a Lease that a command has seized. Such a Lease never expires.
const COMMAND: &str = "salver-command";

fn collection(namespace: &str) -> String {
    api::resources("coordination.k8s.io/v1", "leases", namespace)
}

pub fn path(namespace: &str, name: &str) -> String {
    format!("{}/{name}", collection(namespace))
}

pub async fn holder(api: &Api, namespace: &str, name: &str) -> Result<Option<String>, ApiError> {
    let lease = api.read(&path(namespace, name)).await?.unwrap_or_default();
    Ok(lease["spec"]["holderIdentity"]
        .as_str()
        .filter(|holder| !holder.is_empty())
        .map(str::to_owned))
}

/// Whether a command has paused the operator. It then answers webhooks, and writes nothing but its
/// certificate.
pub async fn is_seized(api: &Api, namespace: &str) -> Result<bool, ApiError> {
    Ok(holder(api, namespace, NAME)
        .await?
        .is_some_and(|holder| holder == COMMAND))
}

/// Takes a Lease from whoever has it, until [`free`]. Kubernetes' own election goes by the duration
/// that is written.
pub async fn seize(api: &Api, namespace: &str, name: &str) -> Result<(), ApiError> {
    let spec = json!({"holderIdentity": COMMAND, "leaseDurationSeconds": i32::MAX});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": spec});
    api.apply(&path(namespace, name), COMMAND, &lease)
        .await
        .map(drop)
}

pub async fn free(api: &Api, namespace: &str, name: &str) -> Result<(), ApiError> {
    if holder(api, namespace, name)
        .await?
        .is_some_and(|holder| holder == COMMAND)
    {
        api.delete(&path(namespace, name), &json!({})).await?;
    }
    Ok(())
}
