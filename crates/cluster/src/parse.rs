//! Parses an object without its managed fields, which are half of its JSON.

use std::fmt;

use salver_api::keys;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::names::MANAGER;

/// Marks a workload whose `spec.replicas` Salver manages.
pub const OWNS_REPLICAS: &str = "salverOwnsReplicas";

/// Marks a child that we once wrote and whose fields are not ours, as after a restore.
pub const IS_RESTORED: &str = "salverIsRestored";

/// An object read in one pass, with its managed fields set aside as text. It must be read from
/// text.
pub struct Unmanaged<'a> {
    pub object: Value,
    managed_fields: Option<&'a RawValue>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Unmanaged<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut managed_fields = None;
        let top = Level {
            is_metadata: false,
            managed_fields: &mut managed_fields,
        };
        let object = top.deserialize(deserializer)?;
        Ok(Unmanaged {
            object,
            managed_fields,
        })
    }
}

/// Reads an object's own fields, or those of its metadata.
struct Level<'out, 'de> {
    is_metadata: bool,
    managed_fields: &'out mut Option<&'de RawValue>,
}

impl<'de> DeserializeSeed<'de> for Level<'_, 'de> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Level<'_, 'de> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(name) = access.next_key::<String>()? {
            let value = match (self.is_metadata, name.as_str()) {
                (false, "metadata") => access.next_value_seed(Level {
                    is_metadata: true,
                    managed_fields: self.managed_fields,
                })?,
                (true, "managedFields") => {
                    *self.managed_fields = access.next_value()?;
                    continue;
                }
                _ => access.next_value()?,
            };
            fields.insert(name, value);
        }
        Ok(fields.into())
    }
}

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

/// The object, in which the two facts that the operator needs of its managed fields have become
/// [`OWNS_REPLICAS`] and [`IS_RESTORED`].
pub fn without_managed_fields(json: &[u8]) -> serde_json::Result<Value> {
    let Unmanaged {
        mut object,
        managed_fields,
    } = serde_json::from_slice(json)?;
    let is_child = object["metadata"]["annotations"][keys::APPLIED].is_string();
    if is_child || object["spec"]["replicas"].is_number() {
        let managers = managed_fields.map_or("[]", RawValue::get);
        let mut ours: Vec<Manager> = serde_json::from_str(managers)?;
        ours.retain(|entry| entry.manager == MANAGER);
        let mut specs = ours.iter().filter_map(|entry| entry.fields.spec.as_ref());
        if specs.any(|spec| spec.replicas.is_some()) {
            object[OWNS_REPLICAS] = true.into();
        }
        if is_child && !ours.iter().any(|entry| entry.operation == "Apply") {
            object[IS_RESTORED] = true.into();
        }
    }
    Ok(object)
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
