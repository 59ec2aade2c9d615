//! Where objects are in the API: a collection of them, or a single one.

use std::fmt;

use kube::Resource;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{ApiResource, DynamicObject, Request};
use salver_api::Kind;
use salver_plan::Key;
use serde_json::Value;

use crate::objects::Manifest;

/// The objects of one kind, in one namespace or in all, optionally narrowed by selectors.
#[derive(Clone, Debug)]
pub struct Collection {
    pub(crate) request: Request,
    labels: Option<String>,
    fields: Option<String>,
}

impl Collection {
    /// As in Kubernetes, an empty `namespace` stands for all, and for none if the kind is
    /// cluster-scoped.
    pub fn of(kind: Kind, namespace: &str) -> Collection {
        Collection::new(kind.api_version(), kind.plural(), namespace)
    }

    /// For a kind that the planner does not know.
    pub fn new(api_version: &str, plural: &str, namespace: &str) -> Collection {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource {
            group: group.to_owned(),
            version: version.to_owned(),
            api_version: api_version.to_owned(),
            kind: String::new(),
            plural: plural.to_owned(),
        };
        let namespace = Some(namespace).filter(|name| !name.is_empty());
        Collection {
            request: Request::new(DynamicObject::url_path(&resource, namespace)),
            labels: None,
            fields: None,
        }
    }

    pub fn crds() -> Collection {
        Collection::new("apiextensions.k8s.io/v1", "customresourcedefinitions", "")
    }

    pub fn object(&self, name: &str) -> ObjectPath {
        ObjectPath {
            request: self.request.clone(),
            name: name.to_owned(),
            is_status: false,
        }
    }

    /// Only the objects that match a label selector. An empty one matches all.
    pub fn labels(mut self, selector: &str) -> Collection {
        self.labels = (!selector.is_empty()).then(|| selector.to_owned());
        self
    }

    /// Only the objects that match a field selector. An empty one matches all.
    pub fn fields(mut self, selector: &str) -> Collection {
        self.fields = (!selector.is_empty()).then(|| selector.to_owned());
        self
    }

    pub(crate) fn page(&self, limit: u32, continue_token: Option<String>) -> ListParams {
        ListParams {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            limit: Some(limit),
            continue_token,
            ..ListParams::default()
        }
    }

    pub(crate) fn watch_for(&self, seconds: u32) -> WatchParams {
        WatchParams {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            timeout: Some(seconds),
            bookmarks: true,
            ..WatchParams::default()
        }
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.request.url_path)
    }
}

/// One object, or its status subresource. It is displayed as its path in the API.
#[derive(Clone, Debug)]
pub struct ObjectPath {
    pub(crate) request: Request,
    pub(crate) name: String,
    pub(crate) is_status: bool,
}

impl ObjectPath {
    pub fn crd(kind: Kind) -> ObjectPath {
        Collection::crds().object(&kind.crd_name())
    }

    pub fn namespace(name: &str) -> ObjectPath {
        Collection::new("v1", "namespaces", "").object(name)
    }

    /// For a manifest of a built-in kind whose plural is regular.
    pub fn of_manifest(manifest: &Value) -> ObjectPath {
        let manifest = Manifest::of(manifest);
        let plural = format!("{}s", manifest.kind.to_lowercase());
        Collection::new(manifest.api_version, &plural, manifest.namespace).object(manifest.name)
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

impl PartialEq for ObjectPath {
    fn eq(&self, other: &ObjectPath) -> bool {
        self.to_string() == other.to_string()
    }
}

impl fmt::Display for ObjectPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subresource = if self.is_status { "/status" } else { "" };
        write!(f, "{}/{}{subresource}", self.request.url_path, self.name)
    }
}

/// Whatever names one object.
pub trait Locate: Sync {
    fn path(&self) -> ObjectPath;

    fn status(&self) -> ObjectPath {
        ObjectPath {
            is_status: true,
            ..self.path()
        }
    }
}

impl Locate for ObjectPath {
    fn path(&self) -> ObjectPath {
        self.clone()
    }
}

impl Locate for Key {
    fn path(&self) -> ObjectPath {
        Collection::of(self.kind, &self.namespace).object(&self.name)
    }
}
