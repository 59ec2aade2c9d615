//! Makes KServe's children Salver's, without changing what they run.
//!
//! Owner references and finalizers need nothing: Salver uses KServe's.

use std::sync::Arc;

use salver_api::{Kind, keys};
use salver_operator::{api, claimed_fields};
use salver_plan::{Key, Object, handover};
use serde_json::{Value, json};

use crate::session::for_all;
use crate::survey::Survey;
use crate::{Result, Session, each};

/// Each of KServe's controllers writes under the name of its binary.
const THEIR_MANAGER: &str = "manager";

fn is_theirs(entry: &Value) -> bool {
    entry["manager"] == THEIR_MANAGER
        && entry["operation"] == "Update"
        && entry["subresource"].is_null()
}

pub(crate) fn was_written_by_kserve(object: &Value) -> bool {
    each(&object["metadata"]["managedFields"]).any(is_theirs)
}

/// What a child of `owner` lacks, as a merge patch. It never reaches a pod template or a selector.
pub(crate) fn patch(child: &Value, owner: &Key) -> Option<Value> {
    let (metadata, badges) = (&child["metadata"], json!(handover::badges(owner)));
    let mut patch = json!({});
    for field in ["labels", "annotations"] {
        for (key, value) in badges[field]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| metadata[field][key].is_null())
        {
            patch[field][key] = value.clone();
        }
    }
    // By this the operator knows an object for its own that has no owner, now or after a restore.
    let has_owner = !metadata["ownerReferences"].is_null();
    if metadata["annotations"][keys::APPLIED].is_null()
        && (!has_owner || Kind::ROUTED.contains(&owner.kind))
    {
        patch["annotations"][keys::APPLIED] = json!(if has_owner {
            handover::UNTOUCHED
        } else {
            "adopted"
        });
    }
    if was_written_by_kserve(child) {
        // KServe wrote with updates. A field that an update owns would outlive its removal from
        // Salver's apply.
        patch["managedFields"] = json!(claimed_fields(&metadata["managedFields"], is_theirs));
    }
    (patch != json!({})).then(|| json!({"metadata": patch}))
}

pub(crate) async fn children(session: &Session, survey: &Survey) -> Result<()> {
    let adopt = async |(child, owner): (&Key, &Key)| {
        session
            .edit(&api::path(child), |live| patch(live, owner))
            .await
    };
    for_all(survey.unadopted.iter().map(adopt)).await.map(drop)
}

/// Marks each service, so that its children stay as they are until its next edit. `anew` is for
/// while KServe still runs: later, a new mark would hide an edit that nobody has carried out.
pub(super) async fn hold_all(session: &Session, survey: &Survey, anew: bool) -> Result<()> {
    let hold = async |owner: Arc<Object>| {
        let service: Value = owner.decode().unwrap_or_default();
        let Some(mut patch) = survey.hold(session, &owner).await? else {
            return Ok(());
        };
        let mark = &service["status"]["annotations"][keys::HELD];
        if anew && service["spec"]["predictor"]["workerSpec"].is_object() {
            // The write would wake KServe, which makes the workers anew on every pass.
            return Ok(());
        } else if anew {
            // KServe would only write its own again.
            patch["status"]
                .as_object_mut()
                .and_then(|status| status.remove("observedGeneration"));
        } else if mark.is_string() && !survey.cache.look(|view| handover::is_held(&owner, view)) {
            return Ok(());
        }
        session
            .patch(&format!("{}/status", api::path(&owner.key)), &patch)
            .await
    };
    for_all(survey.owners(Kind::ROUTED).into_iter().map(hold))
        .await
        .map(drop)
}

#[cfg(test)]
mod tests {
    use salver_operator::api::MANAGER;

    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields})
    }

    #[test]
    fn kserves_fields_become_ours_and_nobody_elses_do() {
        let other = entry("kubectl-rollout", "Update", json!({"f:spec": {"f:c": {}}}));
        let theirs = json!({"f:metadata": {"f:finalizers": {}}, "f:spec": {"f:a": {}}});
        let managers = [
            entry("manager", "Update", theirs),
            other.clone(),
            entry(MANAGER, "Apply", json!({"f:spec": {"f:b": {}}})),
        ];
        let mut child = json!({"metadata": {"ownerReferences": [], "managedFields": managers}});
        let owner = Key::new(Kind::InferenceService, "team", "iris");

        let adoption = patch(&child, &owner).unwrap();
        let ours = entry(MANAGER, "Apply", json!({"f:spec": {"f:a": {}, "f:b": {}}}));
        assert_eq!(
            adoption,
            json!({"metadata": {"labels": {keys::SERVICE_LABEL: "iris"}, "annotations": {keys::APPLIED: "never"}, "managedFields": [other, ours]}})
        );
        json_patch::merge(&mut child, &adoption);
        assert_eq!(patch(&child, &owner), None);
    }
}
