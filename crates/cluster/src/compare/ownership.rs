//! Marks a child as its owner's, and tells whether a live object is someone else's.

use salver_api::json::{compact, text};
use salver_api::{Kind, keys};
use salver_plan::{Child, Object, digest};
use serde_json::{Value, json};

use crate::objects::{OwnerReference, Partial};

/// The child with its owner, and a digest that shows after a restart whether the plan has changed.
pub fn stamped(mut body: Value, child: &Child, owner: &Object) -> Value {
    body["metadata"]["annotations"][keys::APPLIED] = json!(digest(compact(&body)));
    // The API server fills in either of these from the other, so one that is merely left out would
    // come back.
    let pod = body.pointer_mut("/spec/template/spec");
    if let Some(pod) = pod.filter(|_| matches!(child.key.kind, Kind::Deployment | Kind::DaemonSet))
    {
        let account = json!(
            [
                text(&pod["serviceAccountName"]),
                text(&pod["serviceAccount"])
            ]
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or_default()
        );
        pod["serviceAccountName"] = account.clone();
        pod["serviceAccount"] = account;
    }
    if !child.shared && owner.key.can_own(&child.key) {
        let kind = owner.key.kind;
        body["metadata"]["ownerReferences"] = json!([{
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "name": owner.key.name,
            "uid": owner.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        }]);
    }
    body
}

/// Why `live` may not be written, if it is not ours. Ours are those that we control, and those that
/// we once wrote for a service of this name and that were orphaned.
pub fn ownership_conflict(child: &Child, owner: &Object, live: &Object) -> Option<String> {
    if live.belongs_to(&owner.key, &owner.uid) {
        return None;
    }
    let Partial { metadata, .. }: Partial = live.decode().unwrap_or_default();
    // The children of an LLM that joins another's pool bear that one's name.
    let is_of_an_llm = owner.key.kind == Kind::LlmService && metadata.has_label(keys::PART_OF_LLM);
    let was_ours =
        (live.is_for(&owner.key) || is_of_an_llm) && metadata.annotation(keys::APPLIED).is_some();
    let noun = if Kind::OF_CACHES.contains(&owner.key.kind) {
        "cache"
    } else {
        "service"
    };
    let cause = match metadata.controller() {
        None if child.shared || was_ours => return None,
        None => format!("was not made for this {noun}"),
        Some(OwnerReference { kind, name, .. }) => format!("is owned by {kind} {name}"),
    };
    Some(format!(
        "{} already exists and {cause}; it is left alone, so delete it or rename the {noun}",
        child.key
    ))
}
