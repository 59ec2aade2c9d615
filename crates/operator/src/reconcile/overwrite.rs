//! Undoes an edit that an apply cannot merge with, such as a renumbered port or a probe of another
//! type.

use salver_cluster::Client;
use salver_cluster::names::MANAGER;
use salver_plan::Key;
use serde_json::Value;

use crate::error::TaskError;

const ATTEMPTS: usize = 10;

pub(super) async fn overwrite(
    client: &Client,
    key: &Key,
    wanted: &Value,
) -> Result<Value, TaskError> {
    update(client, key, wanted, |live| {
        let old = std::mem::replace(&mut live["spec"], wanted["spec"].clone());
        // These may be someone else's, and the apply that follows restores our part of them.
        if let Some(replicas) = old.get("replicas") {
            live["spec"]["replicas"] = replicas.clone();
        }
        if let Some(metadata) = old.pointer("/template/metadata") {
            live["spec"]["template"]["metadata"] = metadata.clone();
        }
    })
    .await?;
    // Fields that an update owns would outlive their removal from a later apply.
    update(client, key, wanted, |live| {
        if let Some(managers) = live["metadata"]["managedFields"].as_array_mut() {
            managers.retain(|entry| entry["manager"] != MANAGER || entry["operation"] == "Apply");
        }
    })
    .await?;
    Ok(client.apply(key, MANAGER, wanted).await?)
}

/// Retries on a conflict, since the object's own controller reacts to each write.
async fn update(
    client: &Client,
    key: &Key,
    wanted: &Value,
    edit: impl Fn(&mut Value),
) -> Result<(), TaskError> {
    for _ in 0..ATTEMPTS {
        let live = client
            .get::<Value>(key)
            .await?
            .filter(|live| live["metadata"]["uid"] == wanted["metadata"]["uid"]);
        let mut live = live.ok_or(TaskError::Deleted)?;
        edit(&mut live);
        match client.replace(key, &live).await {
            Err(error) if error.is_conflict() => {}
            result => return Ok(result.map(drop)?),
        }
    }
    Err(TaskError::KeepsChanging)
}
