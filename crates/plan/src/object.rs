//! Objects as the planner reads them, and as it asks for them.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::schema::Schema;
use salver_api::{Kind, keys};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Failure, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a kind of cluster scope.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Key {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        Key { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// A live object, kept as compact JSON and typed only when read. One that is malformed therefore fails only its readers.
pub struct Object {
    pub key: Key,
    pub uid: String,
    pub resource_version: String,
    /// The UID of the owner that controls it.
    pub controller: Option<String>,
    /// The service that its label names.
    pub service: Option<String>,
    pub terminating: bool,
    json: Box<str>,
    shared: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Object {
    pub fn new(kind: Kind, mut value: Value) -> Object {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let metadata = &value["metadata"];
        let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        let name = |field: &str| metadata[field].as_str().unwrap_or_default();
        let mut object = Object {
            key: Key::new(kind, name("namespace"), name("name")),
            uid: name("uid").to_owned(),
            resource_version: name("resourceVersion").to_owned(),
            controller: owners.filter(|owner| owner["controller"] == true).find_map(|owner| text(&owner["uid"])),
            service: text(&metadata["labels"][keys::SERVICE_LABEL]),
            terminating: !metadata["deletionTimestamp"].is_null(),
            json: Box::default(),
            shared: OnceLock::new(),
        };
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("resourceVersion");
        }
        object.json = value.to_string().into();
        object
    }

    /// Everything but the resource version, so that two of these are equal when nothing that we keep has changed.
    pub fn json(&self) -> &str {
        &self.json
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.json).map_err(|error| self.malformed(error))
    }

    /// Like [`Object::decode`], for the few objects that every plan reads: the result is kept.
    pub(crate) fn shared<T: DeserializeOwned + Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        if let Some(Ok(typed)) = self.shared.get().map(|any| any.clone().downcast()) {
            return Ok(typed);
        }
        let mut value: Value = self.decode()?;
        if let Some(schema) = Schema::of_kind(self.key.kind) {
            schema.canonicalize(&mut value);
        }
        let typed = Arc::new(serde_json::from_value::<T>(value).map_err(|error| self.malformed(error))?);
        self.shared.get_or_init(|| typed.clone());
        Ok(typed)
    }

    fn malformed(&self, error: serde_json::Error) -> Failure {
        // The decoder quotes what it stumbles on.
        let detail = if self.key.kind == Kind::Secret { String::new() } else { format!(": {error}") };
        Failure::new("MalformedObject", format!("{} is malformed{detail}", self.key))
    }
}

/// An object that a plan wants to exist.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub key: Key,
    pub body: Value,
    /// Used by every service in its namespace, and so owned by none.
    pub shared: bool,
}

impl Child {
    pub(crate) fn new(kind: Kind, metadata: ObjectMeta, field: &str, content: impl Serialize) -> Child {
        let key = Key::new(
            kind,
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        );
        let body = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, field: content});
        Child { key, body, shared: false }
    }
}
