//! Where the objects of a kind are, and which of them are meant.

use kube::Resource;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{ApiResource, DynamicObject, Request};
use salver_api::Kind;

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
