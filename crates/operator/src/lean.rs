//! Reads the API server's JSON at the least cost. Managed fields are half of it, and a watch mostly
//! echoes our own writes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ApiResource;
use kube::core::DynamicResourceScope;
use salver_api::{Kind, keys};
use salver_plan::Key;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::api::MANAGER;

/// Stands in a workload for the one fact that we need from its managed fields.
pub(crate) const OWNS_REPLICAS: &str = "salverOwnsReplicas";

/// Marks a child that we once wrote and whose fields are not ours, as after a restore.
pub(crate) const IS_RESTORED: &str = "salverIsRestored";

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

/// An object without its managed fields.
pub(crate) fn parse(json: &str) -> serde_json::Result<Value> {
    let parsed = |fields: Fields| -> serde_json::Result<Map<_, _>> {
        fields
            .into_iter()
            .map(|(name, raw)| Ok((name, serde_json::from_str(raw.get())?)))
            .collect()
    };
    let mut fields: Fields = serde_json::from_str(json)?;
    let Some(metadata) = fields.remove("metadata") else {
        return parsed(fields).map(Value::Object);
    };
    let (mut object, mut metadata) = (
        parsed(fields)?,
        serde_json::from_str::<Fields>(metadata.get())?,
    );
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

/// An object from a watch, of which only the name and the version have been read.
#[derive(Clone, Debug)]
pub(crate) struct Unparsed {
    metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl Unparsed {
    pub fn key(&self, kind: Kind) -> Key {
        Key::of(kind, &self.metadata)
    }

    pub fn version(&self) -> &str {
        self.metadata
            .resource_version
            .as_deref()
            .unwrap_or_default()
    }

    pub fn parse(&self) -> serde_json::Result<Value> {
        parse(self.json.get())
    }
}

impl<'de> Deserialize<'de> for Unparsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Unparsed, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Head {
            metadata:
                Identity {
                    name,
                    namespace,
                    resource_version,
                },
        } = serde_json::from_str(json.get()).map_err(Error::custom)?;
        Ok(Unparsed {
            metadata: ObjectMeta {
                name,
                namespace,
                resource_version,
                ..ObjectMeta::default()
            },
            json,
        })
    }
}

impl kube::Resource for Unparsed {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_our_own_claim_to_the_replicas_is_kept_of_the_managed_fields() {
        let parsed = |manager: &str| {
            let managers = json!([{"manager": manager, "fieldsV1": {"f:spec": {"f:replicas": {}}}}, {"manager": MANAGER}]);
            parse(&json!({"metadata": {"name": "a", "managedFields": managers}, "spec": {"replicas": 2}}).to_string())
        };
        let mut lean = json!({"metadata": {"name": "a"}, "spec": {"replicas": 2}});
        assert_eq!(parsed("kube-controller-manager").unwrap(), lean);
        lean[OWNS_REPLICAS] = json!(true);
        assert_eq!(parsed(MANAGER).unwrap(), lean);
    }
}
