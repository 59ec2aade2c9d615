//! What makes one of KServe's children Salver's, without changing what it runs.
//!
//! Owner references and finalizers need no change, since Salver uses KServe's.

use salver_api::{Kind, StringMap, keys};
use salver_cluster::compare::claimed_fields;
use salver_cluster::objects::{ManagedFields, Metadata};
use salver_plan::{Key, handover};
use serde::Serialize;
use serde_json::{Value, json};

/// Each of KServe's controllers writes under the name of its binary.
const KSERVE_MANAGER: &str = "manager";

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct MetadataPatch {
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    labels: StringMap,
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    annotations: StringMap,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    managed_fields: Vec<Value>,
}

/// What a takeover writes into a service's status.
pub struct AdoptedStatus {
    /// KServe writes a child's generation here. With any but its own, the service would choose its
    /// runtime anew.
    pub observed_generation: Option<i64>,
    /// The digests of what the service was made from. `None` removes them.
    pub mark: Option<String>,
}

impl AdoptedStatus {
    pub fn to_patch(&self) -> Value {
        let annotations = json!({keys::ADOPTED: self.mark});
        match self.observed_generation {
            Some(generation) => {
                json!({"status": {"annotations": annotations, "observedGeneration": generation}})
            }
            None => json!({"status": {"annotations": annotations}}),
        }
    }
}

fn is_kserves(entry: &ManagedFields) -> bool {
    entry.manager == KSERVE_MANAGER && entry.operation == "Update" && entry.subresource.is_none()
}

pub(crate) fn was_written_by_kserve(object: &Metadata) -> bool {
    object.managed_fields.iter().any(is_kserves)
}

/// What a child of `owner` lacks, as a merge patch. It never reaches a pod template or a selector.
pub fn patch(child: &Metadata, owner: &Key) -> Option<Value> {
    let missing = |wanted: Option<StringMap>, present: &StringMap| {
        let mut wanted = wanted.unwrap_or_default();
        wanted.retain(|key, _| !present.contains_key(key));
        wanted
    };
    let badges = handover::identifying_metadata(owner);
    let mut patch = MetadataPatch {
        labels: missing(badges.labels, &child.labels),
        annotations: missing(badges.annotations, &child.annotations),
        managed_fields: Vec::new(),
    };
    // The operator recognises a child by this annotation if it has no owner, as after a restore.
    let has_owner = !child.owner_references.is_empty();
    if child.annotation(keys::APPLIED).is_none()
        && (!has_owner || Kind::ROUTED.contains(&owner.kind))
    {
        let digest = if has_owner {
            handover::UNTOUCHED
        } else {
            "adopted"
        };
        patch
            .annotations
            .insert(keys::APPLIED.into(), digest.into());
    }
    if was_written_by_kserve(child) {
        // KServe wrote with updates. A field that an update owns would outlive its removal from
        // Salver's apply.
        patch.managed_fields = claimed_fields(&child.managed_fields, is_kserves);
    }
    (patch != MetadataPatch::default()).then(|| json!({"metadata": patch}))
}

#[cfg(test)]
mod tests {
    use salver_cluster::names::MANAGER;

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
        let owners = json!([{"name": "iris"}]);
        let mut child = json!({"metadata": {"ownerReferences": owners, "managedFields": managers}});
        let owner = Key::new(Kind::InferenceService, "team", "iris");

        let adoption = patch(&Metadata::of(&child), &owner).unwrap();
        let ours = entry(MANAGER, "Apply", json!({"f:spec": {"f:a": {}, "f:b": {}}}));
        let expected = json!({"metadata": {
            "labels": {keys::SERVICE_LABEL: "iris"},
            "annotations": {keys::APPLIED: "never"},
            "managedFields": [other, ours],
        }});
        assert_eq!(adoption, expected);
        json_patch::merge(&mut child, &adoption);
        assert_eq!(patch(&Metadata::of(&child), &owner), None);
    }
}
