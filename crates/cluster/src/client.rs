//! Requests to the API server, in JSON, each with a deadline.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Request, Response};
use kube::client::Body;
use kube::core::params::{DeleteParams, GetParams, Patch, PatchParams, PostParams};
use kube::core::subresource::LogParams;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::collection::{Collection, Locate, ObjectPath};
use crate::connect::{self, ConnectError, Kubeconfig};
use crate::error::ApiError;
use crate::names::MANAGER;
use crate::parse::without_managed_fields;

const DEADLINE: Duration = Duration::from_secs(30);
/// A page is in memory twice while it is read, so its size decides the peak.
pub(crate) const PAGE_SIZE: u32 = 250;
const LOG_BYTES: i64 = 16 << 10;

type Result<T> = std::result::Result<T, ApiError>;

/// A connection to one cluster. Clones share it.
///
/// What a write returns is the stored object [`without_managed_fields`].
#[derive(Clone)]
pub struct Client {
    pub(crate) inner: kube::Client,
    is_dry_run: bool,
    is_strict: bool,
}

impl Client {
    /// Finds the cluster as kubectl does, or else uses the pod's service account. The client's
    /// background work runs on the current runtime.
    pub async fn connect(kubeconfig: &Kubeconfig) -> std::result::Result<Client, ConnectError> {
        let inner = connect::client(kubeconfig).await?;
        Ok(Client {
            inner,
            is_dry_run: false,
            is_strict: false,
        })
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.inner.default_namespace()
    }

    /// A client whose writes pass admission and are not stored.
    pub fn dry_run(&self) -> Client {
        Client {
            is_dry_run: true,
            ..self.clone()
        }
    }

    /// A client that has an unknown field rejected when it creates or replaces.
    pub fn strict(&self) -> Client {
        Client {
            is_strict: true,
            ..self.clone()
        }
    }

    pub async fn minor_version(&self) -> Result<Option<u32>> {
        #[derive(Deserialize)]
        struct Version {
            #[serde(default)]
            minor: String,
        }
        let request = kube::core::Request::new("").get("version", &GetParams::default())?;
        let Some(body) = found(self.send(request).await)? else {
            return Ok(None);
        };
        let Version { minor } = serde_json::from_slice(&body)?;
        Ok(minor.trim_end_matches('+').parse().ok())
    }

    /// `None` if the object or its kind does not exist.
    pub async fn get<T: DeserializeOwned>(&self, object: &dyn Locate) -> Result<Option<T>> {
        let body = self.get_body(object).await?;
        Ok(body.map(|body| serde_json::from_slice(&body)).transpose()?)
    }

    /// The object as a write would return it, and as the cache takes it.
    pub async fn get_unmanaged(&self, object: &dyn Locate) -> Result<Option<Value>> {
        let body = self.get_body(object).await?;
        Ok(body.map(|body| without_managed_fields(&body)).transpose()?)
    }

    async fn get_body(&self, object: &dyn Locate) -> Result<Option<Bytes>> {
        let path = object.path();
        let request = path.request.get(&path.name, &GetParams::default())?;
        found(self.send(request).await)
    }

    /// Empty if the cluster lacks the kind.
    pub async fn list<T: DeserializeOwned>(&self, collection: &Collection) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let keep = |json: &str| serde_json::from_str(json).map(|item| all.push(item));
        self.for_each(collection, keep).await?;
        Ok(all)
    }

    /// Passes each object's JSON to `take`, a page at a time. Returns whether the cluster has the
    /// kind.
    pub async fn for_each(
        &self,
        collection: &Collection,
        mut take: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<bool> {
        let mut continue_token = None;
        loop {
            let params = collection.page(PAGE_SIZE, continue_token);
            let Some(body) = found(self.send(collection.request.list(&params)?).await)? else {
                return Ok(false);
            };
            let page: Page = serde_json::from_slice(&body)?;
            for item in page.items.unwrap_or_default() {
                take(item.get())?;
            }
            if page.metadata.continue_token.is_empty() {
                return Ok(true);
            }
            continue_token = Some(page.metadata.continue_token);
        }
    }

    /// Whether the collection has an object, or `None` if the cluster lacks the kind.
    pub async fn has_any(&self, collection: &Collection) -> Result<Option<bool>> {
        let request = collection.request.list(&collection.page(1, None))?;
        let Some(body) = found(self.send(request).await)? else {
            return Ok(None);
        };
        let page: Page = serde_json::from_slice(&body)?;
        Ok(Some(page.items.is_some_and(|items| !items.is_empty())))
    }

    /// The last `lines` of a container's log, or of its `previous` run's.
    pub async fn log_tail(
        &self,
        pod: &dyn Locate,
        container: &str,
        previous: bool,
        lines: i64,
    ) -> Result<String> {
        let path = pod.path();
        let params = LogParams {
            container: Some(container.to_owned()),
            previous,
            tail_lines: Some(lines),
            limit_bytes: Some(LOG_BYTES),
            ..LogParams::default()
        };
        let body = self.send(path.request.logs(&path.name, &params)?).await?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    /// Creates an object in the collection that `path` is in. Its name is the one in `object`.
    pub async fn create(&self, path: &dyn Locate, object: &Value) -> Result<Value> {
        self.write(self.creation(path, object)?).await
    }

    /// Like [`Client::create`], for a caller that has no use for the stored object.
    pub async fn create_and_discard(&self, path: &dyn Locate, object: &Value) -> Result<()> {
        self.send(self.creation(path, object)?).await.map(drop)
    }

    /// Fails with a conflict unless the object's resource version is current.
    pub async fn replace(&self, path: &dyn Locate, object: &Value) -> Result<Value> {
        let path = path.path();
        let request =
            path.request
                .replace(&path.name, &self.post_params(), serde_json::to_vec(object)?)?;
        self.write(self.with_validation(request)?).await
    }

    /// Server-side apply, which takes over any field that another manager has changed.
    pub async fn apply(&self, path: &dyn Locate, manager: &str, object: &Value) -> Result<Value> {
        self.write(self.patch(path.path(), manager, Patch::Apply(object))?)
            .await
    }

    pub async fn merge(&self, path: &dyn Locate, patch: &Value) -> Result<Value> {
        self.write(self.patch(path.path(), MANAGER, Patch::Merge(patch))?)
            .await
    }

    /// Replaces the status, or fails with a conflict unless `version` is current.
    ///
    /// An update would have to repeat all the metadata: whatever it left out would lose its field
    /// manager, and a label that a user once applied could never be removed by an apply.
    pub async fn set_status(
        &self,
        path: &dyn Locate,
        version: &str,
        status: Value,
    ) -> Result<Value> {
        let mut patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status"},
        ]);
        // `json!` would copy it.
        patch[1]["value"] = status;
        let mut request = self.patch(path.status(), MANAGER, Patch::Merge(&patch))?;
        let json_patch = HeaderValue::from_static("application/json-patch+json");
        request.headers_mut().insert(CONTENT_TYPE, json_patch);
        self.write(request).await
    }

    /// Returns whether the object still existed.
    pub async fn delete(&self, path: &dyn Locate, mut params: DeleteParams) -> Result<bool> {
        params.dry_run |= self.is_dry_run;
        let path = path.path();
        let request = path.request.delete(&path.name, &params)?;
        Ok(found(self.send(request).await)?.is_some())
    }

    fn creation(&self, path: &dyn Locate, object: &Value) -> Result<Request<Vec<u8>>> {
        let body = serde_json::to_vec(object)?;
        self.with_validation(path.path().request.create(&self.post_params(), body)?)
    }

    fn post_params(&self) -> PostParams {
        PostParams {
            dry_run: self.is_dry_run,
            field_manager: Some(MANAGER.to_owned()),
        }
    }

    /// kube has this parameter only for patches.
    fn with_validation(&self, mut request: Request<Vec<u8>>) -> Result<Request<Vec<u8>>> {
        if self.is_strict {
            let uri = format!("{}&fieldValidation=Strict", request.uri()).parse::<http::Uri>();
            *request.uri_mut() = uri.map_err(|error| ApiError::Encoding(error.to_string()))?;
        }
        Ok(request)
    }

    fn patch(
        &self,
        path: ObjectPath,
        manager: &str,
        patch: Patch<&Value>,
    ) -> Result<Request<Vec<u8>>> {
        let params = PatchParams {
            dry_run: self.is_dry_run,
            force: matches!(patch, Patch::Apply(_)),
            ..PatchParams::apply(manager)
        };
        Ok(if path.is_status {
            path.request
                .patch_subresource("status", &path.name, &params, &patch)?
        } else {
            path.request.patch(&path.name, &params, &patch)?
        })
    }

    async fn write(&self, request: Request<Vec<u8>>) -> Result<Value> {
        Ok(without_managed_fields(&self.send(request).await?)?)
    }

    async fn send(&self, request: Request<Vec<u8>>) -> Result<Bytes> {
        let exchange = async {
            let body = self.open(request).await?.into_body();
            Ok(body.collect_bytes().await?)
        };
        tokio::time::timeout(DEADLINE, exchange).await?
    }

    /// Returns once the headers of a successful response have come.
    pub(crate) async fn open(&self, request: Request<Vec<u8>>) -> Result<Response<Body>> {
        let response = self.inner.send(request.map(Body::from)).await?;
        let code = response.status();
        if code.is_client_error() || code.is_server_error() {
            let body = response.into_body().collect_bytes().await?;
            return Err(ApiError::of_response(code, &body));
        }
        Ok(response)
    }
}

fn found<T>(response: Result<T>) -> Result<Option<T>> {
    match response {
        Err(error) if error.is_not_found() => Ok(None),
        response => response.map(Some),
    }
}

/// One page of a list.
#[derive(Deserialize)]
pub(crate) struct Page<'a> {
    pub metadata: PageMetadata,
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PageMetadata {
    pub resource_version: String,
    /// Empty on the last page.
    #[serde(rename = "continue")]
    pub continue_token: String,
}
