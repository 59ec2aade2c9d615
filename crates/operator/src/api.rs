//! Requests to the API server, in JSON, each with a deadline.

use std::error::Error;
use std::time::Duration;

use http::Method;
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};
use salver_api::Kind;
use salver_plan::Key;
use serde_json::Value;

pub(crate) const MANAGER: &str = "salver";
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// 0 when no answer came.
    pub(crate) code: u16,
    message: String,
}

impl ApiError {
    pub(crate) fn local(message: impl ToString) -> ApiError {
        ApiError { code: 0, message: message.to_string() }
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// Whether the server objects to the request itself, so that repeating it at once is no use.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.code, 400 | 403 | 413 | 422)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> ApiError {
        if let kube::Error::Api(status) = error {
            return ApiError { code: status.code, message: status.message };
        }
        let root = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
        ApiError::local(root.map_or_else(String::new, ToString::to_string))
    }
}

/// A kind, as a watcher takes it.
pub(crate) fn resource(kind: Kind) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(kind.group(), kind.version(), kind.name()), kind.plural())
}

/// The path of a kind's objects, in every namespace if `namespace` is empty.
pub(crate) fn collection(kind: Kind, namespace: &str) -> String {
    resources(kind.api_version(), kind.plural(), namespace)
}

pub(crate) fn resources(api_version: &str, plural: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    format!("/{root}/{api_version}/{scope}{plural}")
}

pub(crate) fn path(key: &Key) -> String {
    format!("{}/{}", collection(key.kind, &key.namespace), key.name)
}

/// The path of an object of a built-in kind whose plural is regular.
pub(crate) fn path_of(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let plural = format!("{}s", text("/kind").to_lowercase());
    format!("{}/{}", resources(text("/apiVersion"), &plural, text("/metadata/namespace")), text("/metadata/name"))
}

#[derive(Clone)]
pub(crate) struct Api {
    pub client: Client,
}

type Result<T> = std::result::Result<T, ApiError>;

impl Api {
    pub fn new(client: Client) -> Api {
        Api { client }
    }

    pub async fn read(&self, path: &str) -> Result<Option<Value>> {
        found(self.send(Method::GET, path.to_owned(), "application/json", None).await)
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<Value> {
        self.send(Method::POST, with_manager(collection, MANAGER), "application/json", Some(object)).await
    }

    /// Fails with a conflict unless the object's resource version is current.
    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value> {
        self.send(Method::PUT, with_manager(path, MANAGER), "application/json", Some(object)).await
    }

    /// Server-side apply, which takes over any field that another manager has changed.
    pub async fn apply(&self, path: &str, manager: &str, object: &Value) -> Result<Value> {
        self.send(
            Method::PATCH,
            with_manager(path, manager) + "&force=true",
            "application/apply-patch+yaml",
            Some(object),
        )
        .await
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Value> {
        self.send(Method::PATCH, with_manager(path, MANAGER), "application/merge-patch+json", Some(patch)).await
    }

    /// `None` if it was gone already.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<Option<Value>> {
        found(self.send(Method::DELETE, path.to_owned(), "application/json", Some(options)).await)
    }

    async fn send(&self, method: Method, uri: String, content_type: &str, body: Option<&Value>) -> Result<Value> {
        let request = http::Request::builder().method(method).uri(uri).header(http::header::CONTENT_TYPE, content_type);
        let request = request
            .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())
            .map_err(ApiError::local)?;
        let reply = tokio::time::timeout(DEADLINE, self.client.request_text(request)).await;
        serde_json::from_str(&reply.map_err(|_| ApiError::local("the API server did not answer in time"))??)
            .map_err(ApiError::local)
    }
}

fn with_manager(path: &str, manager: &str) -> String {
    format!("{path}{}fieldManager={manager}", if path.contains('?') { '&' } else { '?' })
}

fn found(reply: Result<Value>) -> Result<Option<Value>> {
    match reply {
        Err(error) if error.code == 404 => Ok(None),
        reply => reply.map(Some),
    }
}
