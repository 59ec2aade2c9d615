//! An ApiKey for one service, which lasts as long as a command does. It shows the gateway that its
//! bearer may make keys there. Its secret is never stored.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use salver_api::Kind;
use salver_api::api_key::{ApiKey, PASS_PREFIX, parse_expiry};
use salver_cluster::objects::Metadata;
use salver_cluster::{Client, Collection};
use salver_inspect::{Doing, Error};
use salver_plan::Key;
use serde_json::json;
use tokio::sync::Mutex;

use crate::secret::Secret;

const LIFETIME: Duration = Duration::from_secs(3600);
const RENEWAL: Duration = Duration::from_secs(1200);
/// Within this, every gateway has seen a new key.
const SPREADING: Duration = Duration::from_secs(3);
const LABEL: (&str, &str) = ("app.kubernetes.io/component", "salver-pass");

pub(super) struct Pass {
    key: Key,
    made: Instant,
    /// By the wall clock, which goes on while a laptop sleeps.
    renewed: Mutex<Timestamp>,
}

impl Pass {
    /// With its secret.
    pub async fn make(
        client: &Client,
        service: &Key,
        live: &Metadata,
    ) -> Result<(Self, String), Error> {
        let secret = Secret::random().map_err(|error| Error::Input(error.message))?;
        let name = format!(
            "{PASS_PREFIX}{:.12}",
            uuid::Uuid::new_v4().simple().to_string()
        );
        let (key, now) = (
            Key::new(Kind::ApiKey, &service.namespace, &name),
            Timestamp::now(),
        );
        let owner = json!({
            "apiVersion": service.kind.api_version(),
            "kind": service.kind.name(),
            "name": service.name,
            "uid": live.uid,
        });
        let object = json!({
            "apiVersion": Kind::ApiKey.api_version(),
            "kind": Kind::ApiKey.name(),
            "metadata": {"name": name, "labels": {LABEL.0: LABEL.1}, "ownerReferences": [owner]},
            "spec": {"sha256": secret.sha256, "services": [service.name], "expires": expiry(now)},
        });
        let created = client.create_and_discard(&key, &object).await;
        created.doing(format_args!("create {key}"))?;
        delete_expired(client, &service.namespace, now).await;
        let pass = Self {
            key,
            made: Instant::now(),
            renewed: Mutex::new(now),
        };
        Ok((pass, secret.text))
    }

    pub fn is_new(&self) -> bool {
        self.made.elapsed() < SPREADING
    }

    pub async fn keep_valid(&self, client: &Client) -> Result<(), Error> {
        let (mut renewed, now) = (self.renewed.lock().await, Timestamp::now());
        if now > *renewed + RENEWAL {
            let patch = json!({"spec": {"expires": expiry(now)}});
            let patched = client.merge(&self.key, &patch).await;
            patched.doing(format_args!("renew {}", self.key))?;
            // An expired one is valid again only once the gateways have seen this.
            if now > *renewed + LIFETIME {
                tokio::time::sleep(SPREADING).await;
            }
            *renewed = now;
        }
        Ok(())
    }

    pub async fn delete(&self, client: &Client) {
        let _ = client.delete(&self.key, Default::default()).await;
    }
}

fn expiry(now: Timestamp) -> String {
    format!("{:.0}", now + LIFETIME)
}

/// Those of commands that were killed. One that has only just expired may yet be renewed.
async fn delete_expired(client: &Client, namespace: &str, now: Timestamp) {
    let passes = Collection::of(Kind::ApiKey, namespace).labels(&[LABEL.0, LABEL.1].join("="));
    for pass in client.list::<ApiKey>(&passes).await.unwrap_or_default() {
        let expires = pass.spec.expires.as_deref().and_then(parse_expiry);
        if expires.is_some_and(|time| time < now - 24 * LIFETIME) {
            let _ = client
                .delete(&passes.object(pass.name()), Default::default())
                .await;
        }
    }
}
