//! Keeps the operator's CA and paths in the webhook configurations and the CRDs.

use salver_api::Kind;
use salver_cluster::compare::covers;
use salver_cluster::names::{MANAGER, OPERATOR};
use salver_cluster::objects::{Crd, Partial, WebhookConfiguration, Workload};
use salver_cluster::webhooks::{self, Endpoint};
use salver_cluster::{ApiError, DeleteParams, ObjectPath};
use salver_plan::Key;
use serde_json::Value;

use crate::context::Operator;

pub(super) async fn ensure(
    operator: &Operator,
    authority: &[u8],
    is_starting: bool,
) -> Result<(), ApiError> {
    let client = &operator.priority_client;
    let options = &operator.options;
    let endpoint = Endpoint {
        namespace: &options.installation.namespace,
        url: options.webhook_url.as_ref(),
        authority: Some(authority),
    };
    for wanted in endpoint.configurations(&options.namespaces) {
        let path = ObjectPath::of_manifest(&wanted);
        let written = match client.get_unmanaged(&path).await? {
            None => client.apply(&path, MANAGER, &wanted).await?,
            Some(mut live) => {
                if !renew(operator, &mut live, &wanted, endpoint, is_starting).await? {
                    continue;
                }
                client.replace(&path, &live).await?
            }
        };
        operator
            .webhook_paths
            .note(&WebhookConfiguration::of(&written));
    }
    // Each API server learns of the new configurations before it learns of this.
    for former in webhooks::former_paths() {
        if client.get::<Partial>(&former).await?.is_some() && !is_rolling_out(operator).await? {
            client.delete(&former, DeleteParams::background()).await?;
        }
    }
    let wanted = endpoint.conversion();
    for kind in Kind::OURS.iter().filter(|kind| kind.is_converted()) {
        let path = ObjectPath::crd(*kind);
        let live: Option<Crd> = client.get(&path).await?;
        if live.is_some_and(|live| !covers(&live.spec.conversion, &wanted)) {
            client
                .merge(&path, &webhooks::conversion_patch(wanted.clone()))
                .await?;
        }
    }
    Ok(())
}

/// Updates each of our webhooks' `clientConfig` and nothing else, so that an administrator's
/// selectors and policies stay. Returns whether any has changed.
async fn renew(
    operator: &Operator,
    live: &mut Value,
    wanted: &Value,
    endpoint: Endpoint<'_>,
    is_starting: bool,
) -> Result<bool, ApiError> {
    let current = WebhookConfiguration::of(live);
    let ours = WebhookConfiguration::of(wanted).webhooks;
    operator.webhook_paths.note(&current);
    let mut has_changed = false;
    for (index, webhook) in current.webhooks.iter().enumerate() {
        let Some(ours) = ours.iter().find(|ours| ours.name == webhook.name) else {
            continue;
        };
        let bare = webhooks::bare_path(&webhook.name);
        let path = match webhook.path().and_then(webhooks::is_token_expired) {
            Some(false) if !is_starting => webhook.path(),
            None if is_rolling_out(operator).await? => Some(bare.as_str()),
            _ => ours.path(),
        };
        let config = endpoint.client_config(path);
        let live_config = &mut live["webhooks"][index]["clientConfig"];
        if !covers(live_config, &config) {
            *live_config = config;
            has_changed = true;
        }
    }
    Ok(has_changed)
}

/// Whether replicas of an earlier install are still behind the Service.
async fn is_rolling_out(operator: &Operator) -> Result<bool, ApiError> {
    let home = &operator.options.installation.namespace;
    let key = Key::new(Kind::Deployment, home, OPERATOR);
    let live: Option<Workload> = operator.priority_client.get(&key).await?;
    Ok(live.is_some_and(|live| live.status.replicas > live.status.updated_replicas))
}
