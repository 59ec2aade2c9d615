//! Makes the fields that another manager wrote ours. An apply removes only what its own manager
//! once set.

use salver_api::keys;
use serde_json::{Value, json};

use crate::names::MANAGER;
use crate::objects::ManagedFields;

/// The managed fields of an object, with those of the entries that `is_taken` picks as our own
/// apply's.
pub fn claimed_fields(
    entries: &[ManagedFields],
    is_taken: impl Fn(&ManagedFields) -> bool,
) -> Vec<Value> {
    let mut ours = json!({});
    let mut others = Vec::new();
    for entry in entries {
        if is_taken(entry) || (entry.manager == MANAGER && entry.operation == "Apply") {
            json_patch::merge(&mut ours, &json!(entry));
        } else {
            others.push(json!(entry));
        }
    }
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
    others.push(ours);
    others
}
