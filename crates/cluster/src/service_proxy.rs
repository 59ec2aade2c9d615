//! Requests that the API server passes on to a Service.

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http::{Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::json;

use crate::client::Client;
use crate::collection::Collection;
use crate::connect::SendOnce;
use crate::error::ApiError;

#[derive(Clone, Debug)]
pub struct ServicePort {
    pub namespace: String,
    pub name: String,
    pub port: u16,
}

impl ServicePort {
    /// As a path and a Role name it.
    fn resource_name(&self) -> String {
        format!("{}:{}", self.name, self.port)
    }
}

impl Client {
    /// Any status is a response. It has no deadline, and is never repeated.
    pub async fn proxy(
        &self,
        to: &ServicePort,
        mut request: Request<Bytes>,
    ) -> Result<Response<impl Stream<Item = Result<Bytes, ApiError>> + use<>>, ApiError> {
        let path = format!(
            "/api/v1/namespaces/{}/services/{}/proxy{}",
            to.namespace,
            to.resource_name(),
            request.uri()
        );
        *request.uri_mut() = path
            .parse::<http::Uri>()
            .map_err(|error| ApiError::Encoding(error.to_string()))?;
        request.extensions_mut().insert(SendOnce);
        let response = self.inner.send(request.map(Body::from)).await?;
        Ok(response.map(|body| body.into_data_stream().map_err(ApiError::from)))
    }

    /// Whether the user may POST by [`Client::proxy`].
    pub async fn may_proxy(&self, to: &ServicePort) -> Result<bool, ApiError> {
        let (version, plural) = ("authorization.k8s.io/v1", "selfsubjectaccessreviews");
        let review = json!({
            "apiVersion": version,
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": "create",
                "resource": "services",
                "subresource": "proxy",
                "namespace": to.namespace,
                "name": to.resource_name(),
            }},
        });
        let reviews = Collection::new(version, plural, "").object("");
        Ok(self.create(&reviews, &review).await?["status"]["allowed"] == true)
    }
}
