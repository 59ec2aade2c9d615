//! Makes the fields that another manager wrote ours. An apply removes only what its own manager
//! once set.

use salver_api::json::each;
use salver_api::keys;
use serde_json::{Value, json};

use super::apply::HOLDING_MANAGER;
use crate::api::{Api, ApiError, MANAGER};

/// The managed fields of an object, with those of the entries that `is_taken` picks as our own
/// apply's.
pub fn claimed_fields(entries: &Value, is_taken: impl Fn(&Value) -> bool) -> Vec<Value> {
    let is_ours = |entry: &Value| entry["manager"] == MANAGER && entry["operation"] == "Apply";
    let (moved, mut entries): (Vec<_>, Vec<_>) = each(entries)
        .cloned()
        .partition(|it| is_taken(it) || is_ours(it));
    let mut ours = json!({});
    moved
        .iter()
        .for_each(|entry| json_patch::merge(&mut ours, entry));
    // Other operators add finalizers.
    let left = json!({"f:status": null, "f:metadata": {"f:finalizers": null}});
    json_patch::merge(
        &mut ours,
        &json!({"manager": MANAGER, "operation": "Apply", "fieldsV1": left}),
    );
    // Removing the stamp of a restart would be another restart.
    let annotations = ours.pointer_mut("/fieldsV1/f:spec/f:template/f:metadata/f:annotations");
    annotations
        .and_then(Value::as_object_mut)
        .map(|all| all.remove(&format!("f:{}", keys::RESTART_STAMP)));
    ours["fieldsV1"]
        .as_object_mut()
        .into_iter()
        .for_each(|all| all.retain(|_, fields| *fields != json!({})));
    entries.push(ours);
    entries
}

/// Takes a restored child's fields from whoever restored it. Returns the child.
pub(super) async fn claim_restored(api: &Api, path: &str) -> Result<Value, ApiError> {
    let read = async || {
        api.read_whole(path)
            .await?
            .ok_or_else(|| ApiError::local("the object was deleted meanwhile"))
    };
    let mut live = read().await?;
    if each(&live["metadata"]["managedFields"]).len() == 0 {
        // The API server starts to track an object's fields with its first apply, and gives them
        // all to one manager.
        let metadata = json!({"name": live["metadata"]["name"], "uid": live["metadata"]["uid"]});
        let nothing =
            json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata});
        api.apply(path, HOLDING_MANAGER, &nothing).await?;
        live = read().await?;
    }
    let (metadata, digest) = (&live["metadata"], format!("f:{}", keys::APPLIED));
    let has_restored =
        |entry: &Value| entry["fieldsV1"]["f:metadata"]["f:annotations"][&digest].is_object();
    if !each(&metadata["managedFields"]).any(has_restored) {
        return Ok(crate::lean::parse(&live.to_string()).unwrap_or(live));
    }
    let entries = claimed_fields(&metadata["managedFields"], has_restored);
    api.merge(path, &json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "managedFields": entries}}))
        .await
}
