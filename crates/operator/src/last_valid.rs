//! Stores the last valid configuration, so that a restart while the ConfigMap is broken or missing
//! changes nothing.

use std::sync::Arc;

use salver_api::Kind;
use salver_api::config::LastValid;
use salver_api::json::text;
use serde_json::json;

use crate::api::{self, Api, ApiError};
use crate::{Operator, backoff};

pub async fn load(api: &Api) -> Result<LastValid, ApiError> {
    let crd = api
        .read(&api::crd_path(Kind::InferenceService))
        .await?
        .unwrap_or_default();
    Ok(
        serde_json::from_str(text(&crd["metadata"]["annotations"][LastValid::ANNOTATION]))
            .unwrap_or_default(),
    )
}

/// It runs in the leader.
pub(crate) async fn store(operator: Arc<Operator>) {
    let store = async || {
        let current = operator.cache.last_valid_config();
        if !current.is_empty() && current != load(&operator.api).await? {
            let patch = json!({"metadata": {"annotations": {LastValid::ANNOTATION: json!(current).to_string()}}});
            operator
                .api
                .merge(&api::crd_path(Kind::InferenceService), &patch)
                .await?;
        }
        Ok::<_, ApiError>(())
    };
    loop {
        backoff::persist("store the last valid configuration", &store).await;
        operator.cache.configured.notified().await;
    }
}
