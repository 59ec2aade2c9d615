//! Stores the last valid configuration, so that a restart while the ConfigMap is broken or missing
//! changes nothing.

use salver_api::Kind;
use salver_api::config::LastValid;
use serde_json::json;

use crate::client::Client;
use crate::collection::ObjectPath;
use crate::error::ApiError;
use crate::objects::Partial;

pub async fn load(client: &Client) -> Result<LastValid, ApiError> {
    let crd: Partial = client.get(&crd()).await?.unwrap_or_default();
    let stored = crd.metadata.annotation(LastValid::ANNOTATION);
    Ok(serde_json::from_str(stored.unwrap_or_default()).unwrap_or_default())
}

pub async fn store(client: &Client, current: &LastValid) -> Result<(), ApiError> {
    if !current.is_empty() && *current != load(client).await? {
        let annotations = json!({LastValid::ANNOTATION: json!(current).to_string()});
        client
            .merge(&crd(), &json!({"metadata": {"annotations": annotations}}))
            .await?;
    }
    Ok(())
}

/// It is kept on a CRD, which outlasts the operator's namespace.
fn crd() -> ObjectPath {
    ObjectPath::crd(Kind::InferenceService)
}
