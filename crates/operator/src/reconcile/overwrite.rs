//! Undoes an edit that an apply cannot merge with, such as a renumbered port or a probe of another
//! type.

use serde_json::Value;

use crate::api::{Api, ApiError, MANAGER};

const ATTEMPTS: usize = 10;

pub(super) async fn overwrite(api: &Api, path: &str, wanted: &Value) -> Result<Value, ApiError> {
    update(api, path, wanted, |live| {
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
    update(api, path, wanted, |live| {
        if let Some(managers) = live["metadata"]["managedFields"].as_array_mut() {
            managers.retain(|entry| entry["manager"] != MANAGER || entry["operation"] == "Apply");
        }
    })
    .await?;
    api.apply(path, MANAGER, wanted).await
}

/// Retries on a conflict, since the object's own controller reacts to each write.
async fn update(
    api: &Api,
    path: &str,
    wanted: &Value,
    edit: impl Fn(&mut Value),
) -> Result<(), ApiError> {
    for _ in 0..ATTEMPTS {
        let live = api
            .read_whole(path)
            .await?
            .filter(|live| live["metadata"]["uid"] == wanted["metadata"]["uid"]);
        let mut live = live.ok_or_else(|| ApiError::local("the object was deleted meanwhile"))?;
        edit(&mut live);
        match api.replace(path, &live).await {
            Err(error) if error.is_conflict() => {}
            result => return result.map(drop),
        }
    }
    Err(ApiError::local("the object keeps changing"))
}
