//! Requests to the API server.

use http::{Request, Response};
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::connect::{self, ConnectError, Kubeconfig};
use crate::error::ApiError;

type Result<T> = std::result::Result<T, ApiError>;

/// A connection to one cluster. Clones share it.
#[derive(Clone)]
pub struct Client {
    inner: kube::Client,
}

impl Client {
    /// Finds the cluster as kubectl does, or else uses the pod's service account. The client's
    /// background work runs on the current runtime.
    pub async fn connect(kubeconfig: &Kubeconfig) -> std::result::Result<Client, ConnectError> {
        let inner = connect::client(kubeconfig).await?;
        Ok(Client { inner })
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.inner.default_namespace()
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

impl From<Client> for kube::Client {
    fn from(client: Client) -> kube::Client {
        client.inner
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
