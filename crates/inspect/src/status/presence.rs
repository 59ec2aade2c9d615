//! Whether an operator keeps the services' statuses current.

use salver_cluster::objects::WebhookConfiguration;
use salver_cluster::webhooks;

use crate::error::Result;
use crate::reader::Reader;
use crate::{installed, kserve};

pub const ABSENT: &str = "SalverAbsent";
pub const ABSENT_MESSAGE: &str = "Salver is not installed, so this status is stale, and a new pod \
                                  of an InferenceService gets no model";

/// False for a user who may not look. For such users, an uninstall puts a condition on each
/// service.
pub(super) async fn is_absent(reader: &Reader) -> bool {
    look(reader).await.unwrap_or(false)
}

async fn look(reader: &Reader) -> Result<bool> {
    let ([mutating, _], [former, _]) = (webhooks::paths(), webhooks::former_paths());
    let configuration: Option<WebhookConfiguration> = match reader.get(&mutating).await? {
        None => reader.get(&former).await?,
        found => found,
    };
    let Some(configuration) = configuration else {
        return Ok(kserve::webhook_configurations(reader).await?.is_empty());
    };
    // An operator outside the cluster is called by its URL.
    let Some(home) = configuration.namespace() else {
        return Ok(false);
    };
    Ok(installed::operator(reader, home).await?.is_none())
}
