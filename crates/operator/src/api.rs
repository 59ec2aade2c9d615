//! Requests to the API server, in JSON, each with a deadline.

use std::time::Duration;

use http::Method;
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};
use kube::core::DynamicResourceScope;
use salver_api::Kind;
use salver_api::json::compact;
use salver_plan::Key;
use serde_json::{Value, json};

pub const MANAGER: &str = "salver";
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// 0 when no answer came.
    pub code: u16,
    message: String,
}

impl ApiError {
    pub fn local(message: impl ToString) -> ApiError {
        ApiError {
            code: 0,
            message: message.to_string(),
        }
    }

    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// Whether the server objects to the request itself, so that repeating it at once is no use.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, 400 | 403 | 413 | 422)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> ApiError {
        if let kube::Error::Api(status) = error {
            return ApiError {
                code: status.code,
                message: status.message,
            };
        }
        ApiError::local(salver_proxy::wire::root_cause(&error))
    }
}

/// The path of a kind's objects, in every namespace if `namespace` is empty.
pub fn collection(kind: Kind, namespace: &str) -> String {
    resources(kind.api_version(), kind.plural(), namespace)
}

pub fn resources(api_version: &str, plural: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    let scope = if namespace.is_empty() {
        String::new()
    } else {
        format!("namespaces/{namespace}/")
    };
    format!("/{root}/{api_version}/{scope}{plural}")
}

pub fn path(key: &Key) -> String {
    format!("{}/{}", collection(key.kind, &key.namespace), key.name)
}

pub fn crd_path(kind: Kind) -> String {
    format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}",
        kind.crd_name()
    )
}

/// The path of an object of a built-in kind whose plural is regular.
pub fn path_of(object: &Value) -> String {
    let text = |pointer| {
        object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let plural = format!("{}s", text("/kind").to_lowercase());
    format!(
        "{}/{}",
        resources(text("/apiVersion"), &plural, text("/metadata/namespace")),
        text("/metadata/name")
    )
}

#[derive(Clone)]
pub struct Api {
    pub client: Client,
}

type Result<T> = std::result::Result<T, ApiError>;

impl Api {
    pub fn new(client: Client) -> Api {
        Api { client }
    }

    /// A kind's objects as a watcher takes them, in every namespace if `namespace` is empty.
    pub fn watchable<T>(&self, kind: Kind, namespace: &str) -> kube::Api<T>
    where
        T: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        let name = GroupVersionKind::gvk(kind.group(), kind.version(), kind.name());
        let resource = ApiResource::from_gvk_with_plural(&name, kind.plural());
        match namespace {
            "" => kube::Api::all_with(self.client.clone(), &resource),
            _ => kube::Api::namespaced_with(self.client.clone(), namespace, &resource),
        }
    }

    /// Like every reply but that of [`Api::read_whole`], it is without its managed fields.
    pub async fn read(&self, path: &str) -> Result<Option<Value>> {
        found(
            self.send(Method::GET, path.to_owned(), "application/json", None)
                .await,
        )
    }

    pub async fn read_whole(&self, path: &str) -> Result<Option<Value>> {
        let text = self
            .exchange(Method::GET, path.to_owned(), "application/json", None)
            .await;
        found(text.and_then(|text| serde_json::from_str(&text).map_err(ApiError::local)))
    }

    /// The reply to a GET that is not JSON, such as a log.
    pub async fn read_text(&self, path: &str) -> Result<String> {
        self.exchange(Method::GET, path.to_owned(), "application/json", None)
            .await
    }

    pub async fn minor_version(&self) -> Result<Option<u32>> {
        let version = self.read("/version").await?.unwrap_or_default();
        Ok(version["minor"]
            .as_str()
            .and_then(|minor| minor.trim_end_matches('+').parse().ok()))
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<Value> {
        self.send(
            Method::POST,
            with_manager(collection, MANAGER),
            "application/json",
            Some(object),
        )
        .await
    }

    /// Fails with a conflict unless the object's resource version is current.
    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value> {
        self.send(
            Method::PUT,
            with_manager(path, MANAGER),
            "application/json",
            Some(object),
        )
        .await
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
        self.send(
            Method::PATCH,
            with_manager(path, MANAGER),
            "application/merge-patch+json",
            Some(patch),
        )
        .await
    }

    /// Replaces the status, or fails with a conflict unless `version` is current.
    ///
    /// An update would have to repeat all the metadata: whatever it left out would lose its field
    /// manager, and a label that a user once applied could never be removed by an apply.
    pub async fn set_status(&self, path: &str, version: &str, status: Value) -> Result<Value> {
        let mut patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status"},
        ]);
        patch[1]["value"] = status;
        let uri = with_manager(&format!("{path}/status"), MANAGER);
        self.send(
            Method::PATCH,
            uri,
            "application/json-patch+json",
            Some(&patch),
        )
        .await
    }

    /// `None` if it was gone already.
    pub async fn delete(&self, path: &str, options: &Value) -> Result<Option<Value>> {
        found(
            self.send(
                Method::DELETE,
                path.to_owned(),
                "application/json",
                Some(options),
            )
            .await,
        )
    }

    async fn send(
        &self,
        method: Method,
        uri: String,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        crate::lean::parse(&self.exchange(method, uri, content_type, body).await?)
            .map_err(ApiError::local)
    }

    async fn exchange(
        &self,
        method: Method,
        uri: String,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<String> {
        let request = http::Request::builder()
            .method(method)
            .uri(uri)
            .header(http::header::CONTENT_TYPE, content_type);
        let request = request
            .body(
                body.map(|body| compact(body).into_bytes())
                    .unwrap_or_default(),
            )
            .map_err(ApiError::local)?;
        let reply = tokio::time::timeout(DEADLINE, self.client.request_text(request)).await;
        Ok(reply.map_err(|_| ApiError::local("the API server did not answer in time"))??)
    }
}

fn with_manager(path: &str, manager: &str) -> String {
    format!(
        "{path}{}fieldManager={manager}",
        if path.contains('?') { '&' } else { '?' }
    )
}

fn found(reply: Result<Value>) -> Result<Option<Value>> {
    match reply {
        Err(error) if error.code == 404 => Ok(None),
        reply => reply.map(Some),
    }
}
