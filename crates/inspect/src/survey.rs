//! The cluster as the operator would see it, read once, with KServe's children seen as already
//! adopted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::{Kind, gateway, keys};
use salver_cluster::cache::{Cache, Fetched, REFERRED_TO};
use salver_cluster::objects::Metadata;
use salver_cluster::{Collection, last_valid};
use salver_plan::{Installation, Key, Object, Plan, View, handover};
use serde_json::{Value, json};

use crate::error::{Doing, Error, Result};
use crate::kserve::adoption::{self, AdoptedStatus};
use crate::reader::{Reader, for_all};

const READ_BY_NAME: [Kind; 3] = [
    Kind::Secret,
    Kind::WebhookConfiguration,
    Kind::KnativeRevision,
];
/// The children of caches that KServe may have made with no owner.
const MAY_BE_UNOWNED: [Kind; 3] = [
    Kind::PersistentVolume,
    Kind::PersistentVolumeClaim,
    Kind::ModelNode,
];

pub struct Survey<'a> {
    pub(crate) reader: &'a Reader,
    pub cache: Cache,
    /// The children that have yet to be adopted, each with its owner.
    pub unadopted: BTreeMap<Key, Key>,
}

/// Whether the operator's watches would have the object, whoever owns it.
fn is_watched(kind: Kind, metadata: &Metadata, home: &str) -> bool {
    let with_any_value = [keys::SERVICE_LABEL, keys::GRAPH_LABEL, keys::GATEWAY_LABEL];
    let with_one_value = [
        keys::PART_OF_LLM,
        keys::PART_OF_CACHE,
        (gateway::SLICE_OF, gateway::NAME),
    ];
    with_any_value
        .iter()
        .any(|key| metadata.label(key).is_some())
        || with_one_value
            .iter()
            .any(|label| metadata.has_label(*label))
        || Kind::OURS.contains(&kind)
        || REFERRED_TO.contains(&kind)
        || kind == Kind::Node
        || (kind == Kind::ConfigMap && metadata.namespace == home)
}

impl<'a> Survey<'a> {
    pub async fn take(reader: &'a Reader, installation: Installation) -> Result<Survey<'a>> {
        let home = installation.namespace.clone();
        let minor_version = reader.client.minor_version().await;
        let mut survey = Survey {
            reader,
            cache: Cache::detached(installation, minor_version.doing("read the version")?),
            unadopted: BTreeMap::new(),
        };
        // `Kind::ALL` starts with the owners, so each child's is known by the time it is listed.
        let mut owners = HashMap::new();
        for &kind in Kind::ALL.iter().filter(|kind| !READ_BY_NAME.contains(kind)) {
            let selectors: &[&str] = match kind {
                Kind::Pod => &keys::CHILD_SELECTORS,
                _ => &[""],
            };
            for selector in selectors {
                let collection = Collection::of(kind, "").labels(selector);
                let add = |json: &str| {
                    survey.add(kind, serde_json::from_str(json)?, &home, &mut owners);
                    Ok(())
                };
                if reader.for_each(&collection, add).await? {
                    survey.cache.note_served(kind);
                }
            }
        }
        let has_crds =
            |view: &View| view.serves(Kind::InferenceService) || view.serves(Kind::LlmService);
        if !survey.cache.look(has_crds) {
            return Err(Error::NotInstalled);
        }
        let stored = last_valid::load(&reader.client).await;
        let stored = stored.doing("read the last valid configuration")?;
        survey.cache.fall_back_on(stored);
        survey.claim_unowned().await?;
        Ok(survey)
    }

    /// `owners` has the keys of the owners so far, by UID.
    fn add(&mut self, kind: Kind, mut value: Value, home: &str, owners: &mut HashMap<String, Key>) {
        let metadata = Metadata::of(&value);
        let key = metadata.key(kind);
        if Kind::OWNERS.contains(&kind) {
            owners.insert(metadata.uid.clone(), key.clone());
        }
        let owner = metadata
            .controller()
            .and_then(|reference| owners.get(&reference.uid))
            .filter(|owner| owner.kind.children().contains(&kind));
        if let Some(owner) = owner
            && let Some(patch) = adoption::patch(&metadata, owner)
        {
            json_patch::merge(&mut value, &patch);
            self.unadopted.insert(key, owner.clone());
        }
        if owner.is_some() || is_watched(kind, &metadata, home) || MAY_BE_UNOWNED.contains(&kind) {
            self.cache.insert(kind, value);
        }
    }

    /// A volume, claim or LocalModelNode that KServe made belongs to the plan that asks for its
    /// name.
    async fn claim_unowned(&mut self) -> Result<()> {
        for owner in self.owners(Kind::OF_CACHES) {
            let planned = self.plan(&owner, &mut Fetched::new()).await?.children;
            for key in planned.into_iter().map(|child| child.key) {
                let is_free =
                    |live: Arc<Object>| live.controller.is_none() && !live.is_for(&owner.key);
                if MAY_BE_UNOWNED.contains(&key.kind)
                    && self.cache.get(&key).is_some_and(is_free)
                    && let Some(mut live) = self.reader.get::<Value>(&key).await?
                    && let metadata = Metadata::of(&live)
                    && adoption::was_written_by_kserve(&metadata)
                    && let Some(patch) = adoption::patch(&metadata, &owner.key)
                {
                    json_patch::merge(&mut live, &patch);
                    self.cache.insert(key.kind, live);
                    self.unadopted.insert(key, owner.key.clone());
                }
            }
        }
        Ok(())
    }

    /// The objects of these kinds that are not being deleted.
    pub fn owners(&self, kinds: &[Kind]) -> Vec<Arc<Object>> {
        let keys = kinds.iter().flat_map(|kind| self.cache.keys(*kind));
        keys.filter_map(|key| self.cache.get(&key))
            .filter(|owner| !owner.terminating)
            .collect()
    }

    /// No Secret is listed, so any that is here was among a command's manifests.
    pub(crate) fn given_secrets(&self) -> Fetched {
        let keys = self.cache.keys(Kind::Secret).into_iter();
        keys.map(|key| (key.clone(), self.cache.get(&key)))
            .collect()
    }

    /// A malformed owner gets a plan that has only that failure.
    pub async fn plan(&self, owner: &Object, fetched: &mut Fetched) -> Result<Plan> {
        let now = Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default());
        let plan = |view: &View| salver_plan::plan(owner, view, &now, None);
        let client = &self.reader.client;
        let plan = self.cache.consult(client, fetched, Some(&owner.key), plan);
        let plan = plan.await.or_else(|error| {
            Err(error.cause).doing(format!("read {} to plan {}", error.key, owner.key))
        })?;
        Ok(plan.unwrap_or_else(|failure| Plan {
            failure: Some(failure),
            ..Plan::default()
        }))
    }

    /// The status that marks a service as adopted, so that the children which KServe made stay as
    /// they are. `None` if it has no such child.
    pub async fn adopted_status(&self, owner: &Object) -> Result<Option<AdoptedStatus>> {
        let children = self.cache.children(owner, &Fetched::new());
        if !children.iter().any(|child| handover::is_untouched(child)) {
            return Ok(None);
        }
        let mut service: Value = owner.decode().unwrap_or_default();
        let mut status = AdoptedStatus {
            observed_generation: Metadata::of(&service).generation,
            mark: None,
        };
        json_patch::merge(&mut service, &status.to_patch());
        let unmarked = Object::new(owner.key.kind, service);
        let plan = self.plan(&unmarked, &mut Fetched::new()).await?;
        status.mark = self
            .cache
            .look(|view| handover::mark(&unmarked, &plan, view));
        Ok(Some(status))
    }

    /// Sees every service as a takeover would leave it.
    pub async fn assume_adopted(&self) -> Result<()> {
        let assume = async |owner: Arc<Object>| {
            if let Some(status) = self.adopted_status(&owner).await? {
                self.amend(&owner, &status.to_patch());
            }
            Ok(())
        };
        let owners = self.owners(Kind::ROUTED);
        for_all(owners.into_iter().map(assume)).await.map(drop)
    }

    /// Sees every workload as this build has last planned it, so that what changes next counts as
    /// an edit.
    pub(crate) async fn assume_planned(&self, owners: Vec<Arc<Object>>) -> Result<()> {
        let assume = async |owner: Arc<Object>| {
            for child in self.plan(&owner, &mut Fetched::new()).await?.children {
                let annotations = child.metadata.annotations.unwrap_or_default();
                let record = annotations.get(keys::TEMPLATE);
                if let Some((live, record)) = self.cache.get(&child.key).zip(record) {
                    let patch = json!({"metadata": {"annotations": {keys::TEMPLATE: record}}});
                    self.amend(&live, &patch);
                }
            }
            Ok(())
        };
        for_all(owners.into_iter().map(assume)).await.map(drop)
    }

    /// Changes the survey's copy of an object.
    pub fn amend(&self, object: &Object, patch: &Value) {
        let mut value = object.decode().unwrap_or_default();
        json_patch::merge(&mut value, patch);
        self.cache.insert(object.key.kind, value);
    }
}
