//! What a takeover has changed, kept in a ConfigMap for a second run and for the handback.
//!
//! Later releases must read it, so a field may be added but never renamed.

use std::collections::BTreeMap;

use salver_api::Kind;
use salver_cluster::objects::Data;
use salver_inspect::Doing;
use salver_plan::Key;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::session::Session;

const NAME: &str = "salver-takeover";
const KEY: &str = "record.json";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    /// KServe still reconciles.
    #[default]
    Started,
    Stopping,
    Done,
    HandingBack,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TakeoverRecord {
    pub stage: Stage,
    /// KServe's webhook configurations, by path.
    pub webhooks: BTreeMap<String, Value>,
    /// By the name of the CRD.
    pub conversions: BTreeMap<String, Conversion>,
    /// The replicas of each of KServe's Deployments.
    pub deployments: BTreeMap<String, i64>,
    pub daemon_sets: Vec<String>,
    /// For the operator: KServe's settings, and which parts of the catalogue the cluster has its
    /// own of.
    pub flags: Vec<String>,
    /// KServe's images that were replaced, by key of the configuration and by
    /// ClusterStorageContainer.
    pub configured_images: BTreeMap<String, String>,
    pub container_images: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Conversion {
    pub spec: Value,
    /// The annotations by which cert-manager injects its CA.
    pub injection: BTreeMap<String, String>,
}

impl TakeoverRecord {
    pub fn key(home: &str) -> Key {
        Key::new(Kind::ConfigMap, home, NAME)
    }

    pub async fn load(session: &Session, home: &str) -> Result<Option<TakeoverRecord>> {
        let Some(mut map) = session.reader.get::<Data>(&Self::key(home)).await? else {
            return Ok(None);
        };
        let malformed =
            |error| Error::Input(format!("the ConfigMap {home}/{NAME} is malformed: {error}"));
        serde_json::from_str(&map.data.remove(KEY).unwrap_or_default()).map_err(malformed)
    }

    pub async fn save(&self, session: &Session, home: &str) -> Result<()> {
        let map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": NAME},
            "data": {KEY: json!(self).to_string()},
        });
        let written = session.client().apply(&Self::key(home), NAME, &map).await;
        written.doing(format!("write the ConfigMap {NAME}"))?;
        Ok(())
    }
}
