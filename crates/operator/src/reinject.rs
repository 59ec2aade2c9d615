//! Replaces the pods that were created while Salver was uninstalled, and so have no model or no
//! sidecar.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use salver_api::Kind;
use salver_cluster::cache::MISSED_INJECTION;
use salver_cluster::objects::{Partial, Pod};
use salver_cluster::{DeleteParams, Preconditions, backoff, webhooks};
use salver_plan::Object;
use tracing::{info, warn};

use crate::context::Operator;

/// For every API server to learn of the webhook. A pod that is not injected after that has been
/// excluded from the webhook on purpose.
const LAG_SECONDS: i64 = 5;
/// Of each service's pods that are ready all the same, only one is deleted in each round.
const ROUND: Duration = Duration::from_secs(30);

/// It runs in the leader, and ends once no such pod is left.
pub(crate) async fn run(operator: Arc<Operator>) {
    let [mutating, _] = webhooks::paths();
    let configuration = backoff::persist("read the webhook configuration", || {
        operator.client.get::<Partial>(&mutating)
    })
    .await;
    let Some(registered) = configuration.and_then(|live| live.metadata.created()) else {
        return;
    };
    loop {
        let pods = operator
            .cache
            .keys(Kind::Pod)
            .into_iter()
            .filter_map(|key| operator.cache.get(&key));
        let marked = pods.filter(|pod| !pod.terminating && pod.json().contains(MISSED_INJECTION));
        let decoded = marked.filter_map(|pod| Some((pod.decode::<Pod>().ok()?, pod)));
        let missed = Vec::from_iter(
            decoded.filter(|(state, _)| state.metadata.created() <= Some(registered + LAG_SECONDS)),
        );
        if missed.is_empty() {
            return;
        }
        let mut disrupted = HashSet::new();
        for (state, pod) in missed {
            let is_ready = state.status.conditions.is_true("Ready");
            if !is_ready || disrupted.insert(pod.tags.first().cloned()) {
                delete(&operator, &pod).await;
            }
        }
        tokio::time::sleep(ROUND).await;
    }
}

async fn delete(operator: &Operator, pod: &Object) {
    let namespace = &pod.key.namespace;
    let name = &pod.key.name;
    let params = DeleteParams::default().preconditions(Preconditions {
        uid: Some(pod.uid.clone()),
        resource_version: None,
    });
    match operator.client.delete(&pod.key, params).await {
        Ok(_) => info!(
            namespace,
            name, "deleted a pod that was created without the webhook"
        ),
        Err(error) => {
            warn!(
                namespace, name, %error,
                "cannot delete a pod that was created without the webhook"
            )
        }
    }
}
