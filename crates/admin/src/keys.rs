//! Makes, lists and revokes ApiKeys.

use salver_api::Kind;
use salver_api::api_key::{ApiKey, ApiKeySpec};
use salver_call::Secret;
use salver_cluster::Collection;
use salver_gateway::ledger::Ledger;
use salver_inspect::{Doing, Error, Reader};
use salver_plan::Key;
use serde_json::{Value, json};

pub struct NewKey {
    /// It has no namespace, and only a digest of the secret.
    pub manifest: Value,
    pub secret: String,
}

impl NewKey {
    /// The `sha256` of `spec` is replaced.
    pub fn new(name: &str, spec: ApiKeySpec) -> Result<NewKey, Error> {
        let Secret {
            text: secret,
            sha256,
        } = Secret::random().map_err(|it| Error::Input(it.message))?;
        let manifest = json!({
            "apiVersion": Kind::ApiKey.api_version(),
            "kind": Kind::ApiKey.name(),
            "metadata": {"name": name},
            "spec": ApiKeySpec { sha256, ..spec },
        });
        Ok(NewKey { manifest, secret })
    }

    pub async fn create(&self, reader: &Reader, namespace: &str) -> Result<(), Error> {
        let name = self.manifest["metadata"]["name"].as_str();
        let key = Key::new(Kind::ApiKey, namespace, name.unwrap_or_default());
        let created = reader.client.create_and_discard(&key, &self.manifest).await;
        created.doing(format_args!("create {key}"))
    }
}

/// Each with what it has used. An empty `namespace` stands for all.
pub async fn list(reader: &Reader, namespace: &str) -> Result<Vec<(ApiKey, Ledger)>, Error> {
    let keys: Vec<ApiKey> = reader
        .list(&Collection::of(Kind::ApiKey, namespace))
        .await?;
    let ledgers = Vec::from_iter(keys.iter().map(Ledger::of));
    Ok(keys.into_iter().zip(ledgers).collect())
}

pub async fn revoke(reader: &Reader, namespace: &str, name: &str) -> Result<(), Error> {
    let key = Key::new(Kind::ApiKey, namespace, name);
    let deleted = reader.client.delete(&key, Default::default()).await;
    match deleted.doing(format_args!("delete {key}"))? {
        true => Ok(()),
        false => Err(Error::Input(format!(
            "there is no key {name} in the namespace {namespace}"
        ))),
    }
}
