//! Parses an object without its managed fields, which are half of its JSON.

use std::collections::BTreeMap;

use salver_api::keys;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::names::MANAGER;

/// Marks a workload whose `spec.replicas` Salver manages.
pub const OWNS_REPLICAS: &str = "salverOwnsReplicas";

/// Marks a child that we once wrote and whose fields are not ours, as after a restore.
pub const IS_RESTORED: &str = "salverIsRestored";

type Fields<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager {
    manager: String,
    operation: String,
    #[serde(rename = "fieldsV1")]
    fields: Owned,
}

#[derive(Default, Deserialize)]
struct Owned {
    #[serde(rename = "f:spec")]
    spec: Option<OwnedSpec>,
}

#[derive(Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:replicas")]
    replicas: Option<IgnoredAny>,
}

/// The two facts that the operator needs of them become [`OWNS_REPLICAS`] and [`IS_RESTORED`].
pub fn without_managed_fields(json: &[u8]) -> serde_json::Result<Value> {
    let parsed = |fields: Fields| -> serde_json::Result<Map<_, _>> {
        fields
            .into_iter()
            .map(|(name, raw)| Ok((name, serde_json::from_str(raw.get())?)))
            .collect()
    };
    let mut fields: Fields = serde_json::from_slice(json)?;
    let Some(metadata) = fields.remove("metadata") else {
        return parsed(fields).map(Value::Object);
    };
    let mut object = parsed(fields)?;
    let mut metadata: Fields = serde_json::from_str(metadata.get())?;
    let managers = metadata.remove("managedFields");
    let metadata = Value::from(parsed(metadata)?);
    let is_child = metadata["annotations"][keys::APPLIED].is_string();
    if is_child
        || object
            .get("spec")
            .is_some_and(|spec| spec["replicas"].is_number())
    {
        let mut ours: Vec<Manager> = managers.map_or(Ok(Vec::new()), |managers| {
            serde_json::from_str(managers.get())
        })?;
        ours.retain(|it| it.manager == MANAGER);
        if ours.iter().any(|it| {
            it.fields
                .spec
                .as_ref()
                .is_some_and(|spec| spec.replicas.is_some())
        }) {
            object.insert(OWNS_REPLICAS.to_owned(), true.into());
        }
        if is_child && !ours.iter().any(|it| it.operation == "Apply") {
            object.insert(IS_RESTORED.to_owned(), true.into());
        }
    }
    object.insert("metadata".to_owned(), metadata);
    Ok(object.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_our_own_claim_to_the_replicas_is_kept_of_the_managed_fields() {
        let parsed = |manager: &str| {
            let theirs = json!({"manager": manager, "fieldsV1": {"f:spec": {"f:replicas": {}}}});
            let metadata = json!({"name": "a", "managedFields": [theirs, {"manager": MANAGER}]});
            let object = json!({"metadata": metadata, "spec": {"replicas": 2}});
            without_managed_fields(object.to_string().as_bytes())
        };
        let mut expected = json!({"metadata": {"name": "a"}, "spec": {"replicas": 2}});
        assert_eq!(parsed("kube-controller-manager").unwrap(), expected);
        expected[OWNS_REPLICAS] = json!(true);
        assert_eq!(parsed(MANAGER).unwrap(), expected);
    }
}
