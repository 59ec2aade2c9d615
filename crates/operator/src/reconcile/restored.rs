//! Takes a restored child's fields from whoever restored it, so that an apply can remove them.

use salver_api::keys;
use salver_cluster::Client;
use salver_cluster::compare::claimed_fields;
use salver_cluster::objects::{ManagedFields, Metadata, Partial};
use salver_plan::Key;
use serde_json::{Value, json};

use super::child::HANDOVER_MANAGER;
use crate::error::TaskError;

/// Returns the child.
pub(super) async fn claim_fields(client: &Client, key: &Key) -> Result<Value, TaskError> {
    let mut live = metadata(client, key).await?;
    if live.managed_fields.is_empty() {
        // The API server starts to track an object's fields with its first apply, and gives them
        // all to one manager.
        let nothing = json!({
            "apiVersion": key.kind.api_version(),
            "kind": key.kind.name(),
            "metadata": {"name": live.name, "uid": live.uid},
        });
        client.apply(key, HANDOVER_MANAGER, &nothing).await?;
        live = metadata(client, key).await?;
    }
    let digest = format!("f:{}", keys::APPLIED);
    let is_restorer =
        |entry: &ManagedFields| entry.fields["f:metadata"]["f:annotations"][&digest].is_object();
    if !live.managed_fields.iter().any(is_restorer) {
        return client.get_unmanaged(key).await?.ok_or(TaskError::Deleted);
    }
    let patch = json!({"metadata": {
        "resourceVersion": live.resource_version,
        "managedFields": claimed_fields(&live.managed_fields, is_restorer),
    }});
    Ok(client.merge(key, &patch).await?)
}

async fn metadata(client: &Client, key: &Key) -> Result<Metadata, TaskError> {
    let live: Partial = client.get(key).await?.ok_or(TaskError::Deleted)?;
    Ok(live.metadata)
}
