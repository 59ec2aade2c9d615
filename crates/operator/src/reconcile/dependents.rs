//! What goes with an owner, although no owner reference says so.

use salver_api::Kind;
use salver_cluster::objects::Partial;
use salver_cluster::{ApiError, DeleteParams, Preconditions};
use salver_plan::{Key, Object, Tag};

use crate::context::Operator;

/// Whether a deletion with `--cascade=orphan` has been carried out already, and its finalizer
/// lifted.
///
/// The garbage collector then has taken the owner reference from each child, so one of those is
/// read to find out.
pub(super) async fn were_orphaned(operator: &Operator, owner: &Object) -> Result<bool, ApiError> {
    let sample = match owner.key.kind {
        Kind::InferenceService if !trained_models(operator, owner).is_empty() => Kind::ConfigMap,
        Kind::NamespaceModelCache => Kind::PersistentVolumeClaim,
        _ => return Ok(false),
    };
    let child = operator.cache.look(|view| {
        let mut children = view
            .peek(&Tag::For(owner.key.clone()))
            .map(|child| &child.key);
        children
            .find(|child| child.kind == sample && owner.key.can_own(child))
            .cloned()
    });
    let Some(child) = child else { return Ok(false) };
    let live: Option<Partial> = operator.client.get(&child).await?;
    Ok(live.is_some_and(|live| live.metadata.owner_references.is_empty()))
}

/// An owner reference would get an exported TrainedModel deleted in any other cluster, so its
/// service's finalizer does this.
pub(super) async fn delete(operator: &Operator, owner: &Object) -> Result<(), ApiError> {
    for (key, uid) in trained_models(operator, owner) {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: Some(uid),
            resource_version: None,
        });
        operator.client.delete(&key, params).await?;
        operator.metrics.wrote(key.kind, "delete");
    }
    Ok(())
}

fn trained_models(operator: &Operator, owner: &Object) -> Vec<(Key, String)> {
    let parent = Tag::Parent(owner.key.clone());
    operator.cache.look(|view| {
        view.peek(&parent)
            .map(|model| (model.key.clone(), model.uid.clone()))
            .collect()
    })
}
