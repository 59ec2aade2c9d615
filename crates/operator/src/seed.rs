//! Adds the default configuration and the built-in catalogue. What a user has edited stays.

use std::sync::Arc;

use salver_api::Kind;
use salver_api::config::{self, Config};
use salver_cluster::{ApiError, backoff};
use salver_plan::{Key, catalog};
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::context::Operator;

pub(crate) async fn run(operator: Arc<Operator>) {
    let namespace = &operator.options.installation.namespace;
    let configuration = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": config::NAME, "namespace": namespace},
        "data": Config::stock(),
    });
    let catalog = (operator.cache.look(catalog::for_cluster).into_iter())
        .filter(|(kind, _)| operator.options.catalog.contains(kind));
    // One that has been deleted may have contained anything, so stock values cannot stand in for
    // it.
    let is_first = operator.cache.last_valid_config().is_empty();
    for (kind, object) in catalog.chain(is_first.then_some((Kind::ConfigMap, configuration))) {
        let key = Key::new(
            kind,
            namespace,
            object["metadata"]["name"].as_str().unwrap_or_default(),
        );
        // The catalogue passes through our own webhooks, which the API server may not be able to
        // reach yet.
        backoff::persist(&format!("add {key}"), || add(&operator, &key, &object)).await;
    }
}

async fn add(operator: &Operator, key: &Key, object: &Value) -> Result<(), ApiError> {
    let written = match operator
        .cache
        .get(key)
        .map(|it| catalog::renewed(&it, object))
    {
        None => operator.client.create(key, object).await,
        Some(Some(renewed)) => operator.client.replace(key, &renewed).await,
        Some(None) => return Ok(()),
    };
    match written {
        Ok(written) => {
            info!("wrote {key}");
            operator.cache.note_written(key.kind, written);
        }
        // The next attempt finds it in the cache, as it is now.
        Err(error) if error.is_conflict() => return Err(error),
        // One of the user's own runtimes may have taken its priority.
        Err(error) if error.is_rejection() => warn!(%error, "leaving out {key}"),
        Err(error) => return Err(error),
    }
    Ok(())
}
