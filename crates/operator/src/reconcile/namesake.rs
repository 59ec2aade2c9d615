//! Children that outlive a deleted owner, and stand in the way of a new one of the same name.
//!
//! Kubernetes' garbage collector never learns of a deletion if the name is taken again while its
//! watch is broken.

use salver_plan::Object;
use serde_json::Value;

use crate::api::{self, Api, ApiError};

/// Whether the only owner of `child` is an earlier object with the kind and name of `owner`.
pub(super) async fn left(api: &Api, owner: &Object, child: &Object) -> Result<bool, ApiError> {
    if child
        .controller
        .as_ref()
        .is_none_or(|uid| *uid == owner.uid)
        || !owner.key.can_own(&child.key)
    {
        return Ok(false);
    }
    let value: Value = child.decode().unwrap_or_default();
    let Some([only]) = value["metadata"]["ownerReferences"]
        .as_array()
        .map(Vec::as_slice)
    else {
        return Ok(false);
    };
    let group = only["apiVersion"]
        .as_str()
        .and_then(|version| version.split('/').next());
    if group != Some(owner.key.kind.group())
        || only["kind"] != owner.key.kind.name()
        || only["name"] != owner.key.name
    {
        return Ok(false);
    }
    // If the cache lags, `owner` may be the earlier one.
    Ok(api
        .read(&api::path(&owner.key))
        .await?
        .is_some_and(|live| live["metadata"]["uid"] == owner.uid))
}
