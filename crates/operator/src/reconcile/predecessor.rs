//! Children that outlive a deleted owner, and stand in the way of a new one of the same name.
//!
//! Kubernetes' garbage collector never learns of a deletion if the name is taken again while its
//! watch is broken.

use salver_cluster::objects::Partial;
use salver_cluster::{ApiError, Client};
use salver_plan::Object;

/// Whether the only owner of `child` is an earlier object with the kind and name of `owner`.
pub(super) async fn owns(
    client: &Client,
    owner: &Object,
    child: &Object,
) -> Result<bool, ApiError> {
    if child
        .controller
        .as_ref()
        .is_none_or(|uid| *uid == owner.uid)
        || !owner.key.can_own(&child.key)
    {
        return Ok(false);
    }
    let child: Partial = child.decode().unwrap_or_default();
    let [only] = child.metadata.owner_references.as_slice() else {
        return Ok(false);
    };
    let kind = owner.key.kind;
    let group = only.api_version.split('/').next();
    if group != Some(kind.group()) || only.kind != kind.name() || only.name != owner.key.name {
        return Ok(false);
    }
    // If the cache lags, `owner` may be the earlier one.
    let live: Option<Partial> = client.get(&owner.key).await?;
    Ok(live.is_some_and(|live| live.metadata.uid == owner.uid))
}
