//! Replaces the pods that were created while Salver was uninstalled, and so have no model or no
//! sidecar.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use salver_api::Kind;
use salver_api::json::{each, text};
use salver_plan::Object;
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::cache::MISSED_INJECTION;
use crate::webhook::registration;
use crate::{Operator, api, backoff};

/// For every API server to learn of the webhook. A later pod that it passed by is kept from it on
/// purpose.
const LAG_SECONDS: i64 = 5;
/// Of a service's pods that answer all the same, one goes in each round.
const ROUND: Duration = Duration::from_secs(30);

/// It runs in the leader, and ends once no such pod is left.
pub(crate) async fn run(operator: Arc<Operator>) {
    let [mutating, _] = registration::paths();
    let configuration = backoff::persist("read the webhook configuration", || {
        operator.api.read(&mutating)
    })
    .await;
    let Some(registered) = configuration.as_ref().and_then(created) else {
        return;
    };
    loop {
        let pods = operator
            .cache
            .keys(Kind::Pod)
            .into_iter()
            .filter_map(|key| operator.cache.get(&key));
        let marked = pods.filter(|pod| !pod.terminating && pod.json().contains(MISSED_INJECTION));
        let decoded = marked.filter_map(|pod| Some((pod.decode::<Value>().ok()?, pod)));
        let missed = Vec::from_iter(
            decoded.filter(|(value, _)| created(value) <= Some(registered + LAG_SECONDS)),
        );
        if missed.is_empty() {
            return;
        }
        let mut disrupted = HashSet::new();
        for (value, pod) in missed {
            let is_ready = each(&value["status"]["conditions"])
                .any(|it| it["type"] == "Ready" && it["status"] == "True");
            if !is_ready || disrupted.insert(pod.tags.first().cloned()) {
                delete(&operator, &pod).await;
            }
        }
        tokio::time::sleep(ROUND).await;
    }
}

fn created(object: &Value) -> Option<i64> {
    text(&object["metadata"]["creationTimestamp"])
        .parse()
        .ok()
        .map(Timestamp::as_second)
}

async fn delete(operator: &Operator, pod: &Object) {
    let (namespace, name) = (&pod.key.namespace, &pod.key.name);
    match operator
        .api
        .delete(
            &api::path(&pod.key),
            &json!({"preconditions": {"uid": pod.uid}}),
        )
        .await
    {
        Ok(_) => info!(
            namespace,
            name, "deleted a pod that was created without the webhook"
        ),
        Err(error) => {
            warn!(namespace, name, %error, "cannot delete a pod that was created without the webhook")
        }
    }
}
