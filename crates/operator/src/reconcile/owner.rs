//! The writes to an owner itself: its metadata, its finalizer and its status.

use std::sync::Arc;

use salver_api::{Kind, Reason};
use salver_cluster::ApiError;
use salver_cluster::cache::{Fetched, trimmed};
use salver_cluster::objects::Partial;
use salver_plan::{Event, Object, Plan};
use serde_json::{Value, json};

use super::{child, dependents};
use crate::context::Operator;

/// The owner's finalizers but for ours, and whether it has ours.
fn finalizers(owner: &Object) -> (Vec<String>, bool) {
    let Partial { metadata, .. }: Partial = owner.decode().unwrap_or_default();
    let mut others = metadata.finalizers;
    let count = others.len();
    others.retain(|name| Some(name.as_str()) != owner.key.kind.finalizer());
    let has_ours = others.len() < count;
    (others, has_ours)
}

pub(super) fn has_finalizer(owner: &Object) -> bool {
    finalizers(owner).1
}

/// Writes the metadata and the finalizer that a plan asks for, and updates `owner`. Returns false
/// if the cluster has rejected that write.
pub(super) async fn write_metadata(
    operator: &Operator,
    owner: &mut Arc<Object>,
    plan: &mut Plan,
) -> Result<bool, ApiError> {
    let mut patch = plan.metadata.take();
    let mut verb = "metadata";
    if plan.finalizer
        && let (mut all, false) = finalizers(owner)
    {
        all.extend(owner.key.kind.finalizer().map(str::to_owned));
        patch.get_or_insert_default()["finalizers"] = json!(all);
        verb = "finalizer";
    }
    let Some(patch) = patch else {
        return Ok(true);
    };
    match patch_metadata(operator, owner, patch, verb).await {
        // A policy of the cluster's must not keep the children from being written.
        Err(error) if error.is_rejection() && Kind::ROUTED.contains(&owner.key.kind) => {
            let message = format!("cannot write the metadata: {error}");
            operator
                .events
                .record(owner, Event::warning(Reason::UpdateFailed, message));
            Ok(false)
        }
        patched => {
            *owner = patched?;
            Ok(true)
        }
    }
}

pub(super) async fn write_status(
    operator: &Operator,
    owner: &Object,
    plan: Plan,
) -> Result<(), ApiError> {
    let kind = owner.key.kind;
    let Some(status) = plan.status else {
        return Ok(());
    };
    let response = operator
        .client
        .set_status(&owner.key, &owner.resource_version, status)
        .await
        .inspect_err(|error| {
            if error.is_rejection() {
                operator.events.record(
                    owner,
                    Event::warning(
                        Reason::UpdateFailed,
                        format!("cannot write the status: {error}"),
                    ),
                );
            }
        })?;
    operator.metrics.wrote(kind, "status");
    operator.cache.note_written(kind, response);
    plan.events
        .into_iter()
        .for_each(|event| operator.events.record(owner, event));
    Ok(())
}

/// Deletes the children, routes first, and then lets the owner go. `--cascade=orphan` keeps them.
pub(super) async fn finalize(operator: &Operator, owner: &Object) -> Result<(), ApiError> {
    let (others, true) = finalizers(owner) else {
        return Ok(());
    };
    let is_orphaning = others.iter().any(|name| name == "orphan");
    if !is_orphaning && !dependents::were_orphaned(operator, owner).await? {
        dependents::delete(operator, owner).await?;
        for child in operator.cache.children(owner, &Fetched::new()).iter().rev() {
            child::delete(operator, child).await?;
        }
    }
    let patch = json!({"finalizers": others});
    match patch_metadata(operator, owner, patch, "finalizer").await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

/// `verb` is what the metrics call the write.
async fn patch_metadata(
    operator: &Operator,
    owner: &Object,
    mut patch: Value,
    verb: &'static str,
) -> Result<Arc<Object>, ApiError> {
    patch["resourceVersion"] = json!(owner.resource_version);
    let response = operator
        .client
        .merge(&owner.key, &json!({"metadata": patch}))
        .await?;
    operator.metrics.wrote(owner.key.kind, verb);
    // The response to the patch that ends a deletion shows an object that no longer exists.
    Ok(if owner.terminating {
        trimmed(owner.key.kind, response)
    } else {
        operator.cache.note_written(owner.key.kind, response)
    })
}
