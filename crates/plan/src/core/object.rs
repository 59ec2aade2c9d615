//! Live objects as the planner reads them, and the keys that identify objects.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::convert::FromJson;
use salver_api::json::{compact, each};
use salver_api::llm::AppliedConfig;
use salver_api::schema::Schema;
use salver_api::{Kind, Reason};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::core::packed_json::Text;
use crate::core::{PlanFailure, Result, Tag};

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
        Key {
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// Kubernetes keeps the events of cluster-scoped objects in `default`.
    pub fn events_namespace(&self) -> &str {
        match self.namespace.as_str() {
            "" => "default",
            namespace => namespace,
        }
    }

    pub fn of(kind: Kind, metadata: &ObjectMeta) -> Key {
        Key::new(
            kind,
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        )
    }

    /// Of a config or a runtime that an LLM's status lists.
    pub(crate) fn of_applied(applied: &AppliedConfig) -> Key {
        let kind = match applied.source.as_str() {
            AppliedConfig::RUNTIME if applied.namespace.is_empty() => Kind::ClusterServingRuntime,
            AppliedConfig::RUNTIME => Kind::ServingRuntime,
            _ => Kind::LlmConfig,
        };
        Key::new(kind, &applied.namespace, &applied.name)
    }

    /// Kubernetes lets a namespaced object own only what is in its namespace.
    pub fn can_own(&self, child: &Key) -> bool {
        self.namespace.is_empty() || self.namespace == child.namespace
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// A live object, kept as compact JSON and typed only when read. One that is malformed therefore
/// fails only its readers.
#[derive(Clone)]
pub struct Object {
    pub key: Key,
    pub uid: String,
    pub resource_version: String,
    /// The UID of the owner that controls it.
    pub controller: Option<String>,
    pub tags: Vec<Tag>,
    pub terminating: bool,
    json: Text,
    shared: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Object {
    pub fn new(kind: Kind, mut value: Value) -> Object {
        // The types in `live` take a field that is absent, but not one that is null.
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|_, field| !field.is_null());
        }
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let metadata = &value["metadata"];
        let owners = each(&metadata["ownerReferences"]);
        let name = |field: &str| metadata[field].as_str().unwrap_or_default();
        let mut tags = Tag::all(kind, &value);
        tags.shrink_to_fit();
        let mut object = Object {
            key: Key::new(kind, name("namespace"), name("name")),
            uid: name("uid").to_owned(),
            resource_version: name("resourceVersion").to_owned(),
            controller: owners
                .filter(|owner| owner["controller"] == true)
                .find_map(|owner| text(&owner["uid"])),
            tags,
            terminating: !metadata["deletionTimestamp"].is_null(),
            json: Text::default(),
            shared: OnceLock::new(),
        };
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("resourceVersion");
        }
        object.json = Text::new(compact(&value));
        object
    }

    /// Whether its labels say that it was made for `owner`.
    pub fn is_for(&self, owner: &Key) -> bool {
        self.tags
            .iter()
            .any(|tag| matches!(tag, Tag::For(key) if key == owner))
    }

    /// Whether the owner with this key and UID controls it. Where there can be no owner reference,
    /// labels decide.
    pub fn belongs_to(&self, owner: &Key, uid: &str) -> bool {
        self.controller.as_ref().map_or_else(
            || !owner.can_own(&self.key) && self.is_for(owner),
            |own| own == uid,
        )
    }

    /// Everything but the resource version, so that two of these are equal when nothing that we
    /// keep has changed.
    pub fn json(&self) -> Cow<'_, str> {
        self.json.get()
    }

    /// The same object in less memory, if it is much like `model`.
    pub fn packed_against(&self, model: &Object) -> Option<Object> {
        self.json.packed_against(&model.json).map(|json| Object {
            json,
            ..self.clone()
        })
    }

    /// Reads a kind, or another large type.
    pub fn typed<T: FromJson>(&self) -> Result<T> {
        T::from_json(&self.decode()?).map_err(|error| self.malformed(error))
    }

    /// Reads a small type straight from the text, such as a few fields of a large object.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.json()).map_err(|error| self.malformed(error))
    }

    /// Like [`Object::typed`], for the few objects that every plan reads: the result is kept.
    pub(crate) fn shared<T: FromJson + Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        if let Some(Ok(typed)) = self.shared.get().map(|any| any.clone().downcast()) {
            return Ok(typed);
        }
        let value = canonical(self.key.kind, self.decode()?);
        let typed = Arc::new(T::from_json(&value).map_err(|error| self.malformed(error))?);
        self.shared.get_or_init(|| typed.clone());
        Ok(typed)
    }

    pub(crate) fn malformed(&self, error: serde_json::Error) -> PlanFailure {
        // The decoder's error may quote a value, which must not leak from a Secret.
        let detail = if self.key.kind == Kind::Secret {
            String::new()
        } else {
            format!(": {error}")
        };
        PlanFailure::new(
            Reason::MalformedObject,
            format!("{} is malformed{detail}", self.key),
        )
    }
}

/// `object` with each quantity spelt as the API server would.
pub(crate) fn canonical(kind: Kind, mut object: Value) -> Value {
    if let Some(schema) = Schema::of_kind(kind) {
        schema.canonicalize(&mut object);
    }
    object
}
