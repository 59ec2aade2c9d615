//! What goes with an owner, although no owner reference says so.

use salver_api::Kind;
use salver_api::json::each;
use salver_plan::{Key, Object, Tag};
use serde_json::json;

use crate::Operator;
use crate::api::{self, ApiError};

/// Whether a deletion with `--cascade=orphan` has been carried out already, and its finalizer
/// lifted.
///
/// The garbage collector then has taken the owner reference from each child, so one of those is
/// read to find out.
pub(super) async fn were_orphaned(operator: &Operator, owner: &Object) -> Result<bool, ApiError> {
    let witness = match owner.key.kind {
        Kind::InferenceService if !trained_models(operator, owner).is_empty() => Kind::ConfigMap,
        Kind::NamespaceModelCache => Kind::PersistentVolumeClaim,
        _ => return Ok(false),
    };
    let child = operator.cache.look(|view| {
        let mut children = view
            .glance(&Tag::For(owner.key.clone()))
            .map(|child| &child.key);
        children
            .find(|child| child.kind == witness && owner.key.can_own(child))
            .map(api::path)
    });
    let Some(child) = child else { return Ok(false) };
    Ok(operator
        .api
        .read(&child)
        .await?
        .is_some_and(|live| each(&live["metadata"]["ownerReferences"]).len() == 0))
}

/// An owner reference would get an exported TrainedModel deleted in any other cluster, so its
/// service's finalizer does this.
pub(super) async fn delete(operator: &Operator, owner: &Object) -> Result<(), ApiError> {
    for (key, uid) in trained_models(operator, owner) {
        operator
            .api
            .delete(&api::path(&key), &json!({"preconditions": {"uid": uid}}))
            .await?;
        operator.metrics.wrote(key.kind, "delete");
    }
    Ok(())
}

fn trained_models(operator: &Operator, owner: &Object) -> Vec<(Key, String)> {
    let parent = Tag::Parent(owner.key.clone());
    operator.cache.look(|view| {
        view.glance(&parent)
            .map(|model| (model.key.clone(), model.uid.clone()))
            .collect()
    })
}
