//! What a takeover has changed, kept in a ConfigMap for a second run and for the handback.
//!
//! Later releases must read it, so a field may be added but never renamed.

use std::collections::BTreeMap;

use salver_api::Kind;
use salver_operator::api;
use salver_plan::Key;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::Doing;
use crate::{Error, Result, Session, text};

pub(crate) const NAME: &str = "salver-takeover";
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
pub(crate) struct Record {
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

pub(crate) fn path(home: &str) -> String {
    api::path(&Key::new(Kind::ConfigMap, home, NAME))
}

impl Record {
    pub async fn load(session: &Session, home: &str) -> Result<Option<Record>> {
        let Some(map) = session.read(&path(home)).await? else {
            return Ok(None);
        };
        let malformed =
            |error| Error::Input(format!("the ConfigMap {home}/{NAME} is malformed: {error}"));
        serde_json::from_str(text(&map["data"][KEY])).map_err(malformed)
    }

    pub async fn save(&self, session: &Session, home: &str) -> Result<()> {
        let data = json!({KEY: json!(self).to_string()});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": data});
        session
            .api
            .apply(&path(home), NAME, &map)
            .await
            .map(drop)
            .doing(format!("write the ConfigMap {NAME}"))
    }
}
