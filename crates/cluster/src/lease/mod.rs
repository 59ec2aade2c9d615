//! Leases: the operator's leader election, and how a command pauses whoever holds one.

mod election;

pub use election::{Election, RENEW_DEADLINE};
use serde::Deserialize;
use serde_json::json;

use crate::DeleteParams;
use crate::client::Client;
use crate::collection::{Collection, ObjectPath};
use crate::error::ApiError;
use crate::names::OPERATOR;
use crate::objects::Partial;
use crate::watch::RawObject;

/// The holder of a Lease that a command has seized. Such a Lease never expires.
const COMMAND: &str = "salver-command";
const API_VERSION: &str = "coordination.k8s.io/v1";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Holder {
    holder_identity: String,
}

pub fn collection(namespace: &str) -> Collection {
    Collection::new(API_VERSION, "leases", namespace)
}

pub fn path(namespace: &str, name: &str) -> ObjectPath {
    collection(namespace).object(name)
}

/// The `suffix` that the holder of this Lease gave [`Election::new`].
pub fn holder_suffix(lease: &RawObject) -> Option<String> {
    let holder = lease.decode::<Partial<Holder>>().ok()?.spec.holder_identity;
    Some(holder.rsplit_once('_')?.1.to_owned())
}

pub async fn holder(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<Option<String>, ApiError> {
    let lease = client
        .get::<Partial<Holder>>(&path(namespace, name))
        .await?;
    let holder = lease.map(|lease| lease.spec.holder_identity);
    Ok(holder.filter(|holder| !holder.is_empty()))
}

/// Whether a command has paused the operator. It then serves webhooks, and writes nothing but its
/// certificate.
pub async fn is_seized(client: &Client, namespace: &str) -> Result<bool, ApiError> {
    Ok(holder(client, namespace, OPERATOR).await?.as_deref() == Some(COMMAND))
}

/// Takes a Lease from whoever has it, until [`free`]. client-go's election, which KServe uses, goes
/// by the duration that is written.
pub async fn seize(client: &Client, namespace: &str, name: &str) -> Result<(), ApiError> {
    let lease = json!({
        "apiVersion": API_VERSION,
        "kind": "Lease",
        "metadata": {"name": name},
        "spec": {"holderIdentity": COMMAND, "leaseDurationSeconds": i32::MAX},
    });
    client
        .apply(&path(namespace, name), COMMAND, &lease)
        .await?;
    Ok(())
}

pub async fn free(client: &Client, namespace: &str, name: &str) -> Result<(), ApiError> {
    if holder(client, namespace, name).await?.as_deref() == Some(COMMAND) {
        client
            .delete(&path(namespace, name), DeleteParams::default())
            .await?;
    }
    Ok(())
}
