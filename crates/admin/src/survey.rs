//! The cluster as the operator would see it, read once, with KServe's children seen as already
//! adopted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use salver_api::{Kind, gateway, keys};
use salver_operator::cache::{Cache, Fetched};
use salver_operator::{api, last_valid};
use salver_plan::{Installation, Key, Object, Plan, handover};
use serde_json::{Value, json};

use crate::error::Doing;
use crate::takeover::adopt;
use crate::{Error, Result, Session, each, text};

/// The kinds of which a plan may read objects that it did not make.
const READ: [Kind; 5] = [
    Kind::Node,
    Kind::Gateway,
    Kind::HttpRoute,
    Kind::InferencePool,
    Kind::ServiceAccount,
];
const READ_BY_NAME: [Kind; 3] = [
    Kind::Secret,
    Kind::WebhookConfiguration,
    Kind::KnativeRevision,
];
/// KServe makes some of these with no owner.
const OF_CACHES: [Kind; 3] = [
    Kind::PersistentVolume,
    Kind::PersistentVolumeClaim,
    Kind::ModelNode,
];

pub(crate) struct Survey {
    pub cache: Cache,
    /// The children that have yet to be adopted, each with its owner.
    pub unadopted: BTreeMap<Key, Key>,
}

impl Survey {
    pub async fn take(session: &Session, installation: Installation) -> Result<Survey> {
        let (home, minor) = (
            installation.namespace.clone(),
            session
                .api
                .minor_version()
                .await
                .doing("read the version")?,
        );
        let mut survey = Survey {
            cache: Cache::detached(installation, minor),
            unadopted: BTreeMap::new(),
        };
        let mut owners = HashMap::new();
        // The owners come first among the kinds.
        let lists = Kind::ALL
            .iter()
            .filter(|kind| !READ_BY_NAME.contains(kind))
            .flat_map(|kind| match kind {
                Kind::Pod => keys::CHILD_SELECTORS.map(|labels| (*kind, labels)).to_vec(),
                _ => vec![(*kind, "")],
            });
        for (kind, labels) in lists {
            let take = |value| survey.add(kind, value, &home, &mut owners);
            if session
                .pages(&api::collection(kind, ""), labels, take)
                .await?
            {
                survey.cache.note_served(kind);
            }
        }
        if !survey
            .cache
            .look(|view| view.serves(Kind::InferenceService) || view.serves(Kind::LlmService))
        {
            return Err(Error::NotInstalled);
        }
        survey.cache.fall_back_on(
            last_valid::load(&session.api)
                .await
                .doing("read the last valid configuration")?,
        );
        survey.claim_unowned(session).await?;
        Ok(survey)
    }

    fn add(&mut self, kind: Kind, mut value: Value, home: &str, owners: &mut HashMap<String, Key>) {
        let metadata = &value["metadata"];
        let key = Key::new(kind, text(&metadata["namespace"]), text(&metadata["name"]));
        if Kind::OWNERS.contains(&kind) {
            owners.insert(text(&metadata["uid"]).to_owned(), key.clone());
        }
        let controller =
            each(&metadata["ownerReferences"]).find(|owner| owner["controller"] == true);
        let owner = controller
            .and_then(|it| owners.get(text(&it["uid"])))
            .filter(|it| it.kind.children().contains(&kind));
        let labels = &metadata["labels"];
        let is_labelled = [keys::SERVICE_LABEL, keys::GRAPH_LABEL, keys::GATEWAY_LABEL]
            .iter()
            .any(|it| labels[it].is_string())
            || [
                keys::PART_OF_LLM,
                keys::PART_OF_CACHE,
                (gateway::SLICE_OF, gateway::NAME),
            ]
            .iter()
            .any(|(key, value)| labels[key] == *value);
        let is_read = Kind::OURS.contains(&kind)
            || READ.contains(&kind)
            || (kind == Kind::ConfigMap && key.namespace == home);
        if let Some((owner, patch)) =
            owner.and_then(|owner| Some((owner, adopt::patch(&value, owner)?)))
        {
            json_patch::merge(&mut value, &patch);
            self.unadopted.insert(key, owner.clone());
        } else if !(owner.is_some() || is_labelled || is_read || OF_CACHES.contains(&kind)) {
            return;
        }
        self.cache.insert(kind, value);
    }

    /// A volume, claim or LocalModelNode that KServe made, and that has the name which a plan asks
    /// for, is that plan's.
    async fn claim_unowned(&mut self, session: &Session) -> Result<()> {
        for owner in self.owners(Kind::OF_CACHES) {
            let planned = self
                .plan(session, &owner, &mut Fetched::new())
                .await?
                .children;
            for key in planned
                .into_iter()
                .map(|child| child.key)
                .filter(|key| OF_CACHES.contains(&key.kind))
            {
                let is_free =
                    |live: &Arc<Object>| live.controller.is_none() && !live.is_for(&owner.key);
                if self.cache.get(&key).filter(is_free).is_some()
                    && let Some(mut live) = session
                        .api
                        .read_whole(&api::path(&key))
                        .await
                        .doing(format!("read {key}"))?
                    && let Some(patch) = adopt::patch(&live, &owner.key)
                        .filter(|_| adopt::was_written_by_kserve(&live))
                {
                    json_patch::merge(&mut live, &patch);
                    self.cache.insert(key.kind, live);
                    self.unadopted.insert(key, owner.key.clone());
                }
            }
        }
        Ok(())
    }

    pub fn owners(&self, kinds: &[Kind]) -> Vec<Arc<Object>> {
        let keys = kinds.iter().flat_map(|kind| self.cache.keys(*kind));
        keys.filter_map(|key| self.cache.get(&key))
            .filter(|owner| !owner.terminating)
            .collect()
    }

    /// No Secret is listed, so any that is here was among a command's manifests.
    pub fn given_secrets(&self) -> Fetched {
        self.cache
            .keys(Kind::Secret)
            .into_iter()
            .map(|key| (key.clone(), self.cache.get(&key)))
            .collect()
    }

    /// A malformed owner gets a plan that holds only that failure.
    pub async fn plan(
        &self,
        session: &Session,
        owner: &Object,
        fetched: &mut Fetched,
    ) -> Result<Plan> {
        let now = Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default());
        let plan = self
            .cache
            .consult(&session.api, fetched, Some(&owner.key), |view| {
                salver_plan::plan(owner, view, &now, None)
            });
        let plan = plan.await.doing(format!("plan {}", owner.key))?;
        Ok(plan.unwrap_or_else(|failure| Plan {
            failure: Some(failure),
            ..Plan::default()
        }))
    }

    /// The patch that holds a service's children as they are, if KServe has made any.
    pub async fn hold(&self, session: &Session, owner: &Object) -> Result<Option<Value>> {
        if !self
            .cache
            .children(owner, &Fetched::new())
            .iter()
            .any(|child| handover::is_untouched(child))
        {
            return Ok(None);
        }
        // KServe's is that of a child. With another generation, the service would choose its
        // runtime anew.
        let mut service: Value = owner.decode().unwrap_or_default();
        let mut patch = json!({"status": {"observedGeneration": service["metadata"]["generation"], "annotations": {keys::HELD: null}}});
        json_patch::merge(&mut service, &patch);
        let unheld = Object::new(owner.key.kind, service);
        let plan = self.plan(session, &unheld, &mut Fetched::new()).await?;
        patch["status"]["annotations"][keys::HELD] =
            json!(self.cache.look(|view| handover::mark(&unheld, &plan, view)));
        Ok(Some(patch))
    }

    /// Sees every service as a takeover would leave it.
    pub async fn assume_holds(&self, session: &Session) -> Result<()> {
        let assume = async |owner: Arc<Object>| {
            if let Some(patch) = self.hold(session, &owner).await? {
                self.amend(&owner, &patch);
            }
            Ok(())
        };
        crate::session::for_all(self.owners(Kind::ROUTED).into_iter().map(assume))
            .await
            .map(drop)
    }

    /// Sees every workload as this build has last planned it, so that what changes next counts as
    /// an edit.
    pub async fn assume_planned(&self, session: &Session, owners: Vec<Arc<Object>>) -> Result<()> {
        let assume = async |owner: Arc<Object>| {
            for child in self
                .plan(session, &owner, &mut Fetched::new())
                .await?
                .children
            {
                let record = child
                    .metadata
                    .annotations
                    .as_ref()
                    .and_then(|all| all.get(keys::TEMPLATE));
                if let Some((live, record)) = self.cache.get(&child.key).zip(record) {
                    self.amend(
                        &live,
                        &json!({"metadata": {"annotations": {keys::TEMPLATE: record}}}),
                    );
                }
            }
            Ok(())
        };
        crate::session::for_all(owners.into_iter().map(assume))
            .await
            .map(drop)
    }

    /// Changes the copy of an object that is here.
    pub fn amend(&self, object: &Object, patch: &Value) {
        let mut value = object.decode().unwrap_or_default();
        json_patch::merge(&mut value, patch);
        self.cache.insert(object.key.kind, value);
    }
}
