//! Gives a cluster back to KServe: the takeover's steps, in reverse.

use std::sync::Arc;

use salver_api::{Kind, StringMap, keys};
use salver_cluster::Locate;
use salver_cluster::cache::Fetched;
use salver_cluster::objects::{ModelService, Partial};
use salver_inspect::{Survey, for_all, installed, title};
use salver_plan::handover::{self, Effect, Risk};
use salver_plan::{Installation, Key, Object};
use serde_json::{Map, Value, json};

use super::{admission, images};
use crate::detach::{Wait, detach};
use crate::error::{Error, Result};
use crate::record::{Stage, TakeoverRecord};
use crate::session::Session;
use crate::{controllers, parts};

/// Something that KServe would do to a service.
pub struct Warning(Key, Risk);

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let effect = match self.1.effect {
            Effect::Restart => "restart",
            Effect::Wake => "wake",
            Effect::FailToUpdate => "fail to update",
        };
        write!(
            f,
            "KServe would {effect} {}: {}",
            title(&self.0),
            self.1.cause
        )
    }
}

async fn survey<'a>(session: &'a Session, home: &str) -> Result<Survey<'a>> {
    let live = installed::settings(&session.reader, home).await?;
    let installation = live.unwrap_or(Installation {
        namespace: home.to_owned(),
        ..Default::default()
    });
    Ok(Survey::take(&session.reader, installation).await?)
}

/// Changes nothing. It is empty for a handback that has begun.
pub async fn forecast(session: &Session, home: &str) -> Result<Vec<Warning>> {
    let record = TakeoverRecord::load(session, home)
        .await?
        .ok_or(Error::NotTakenOver)?;
    controllers::require(session, home, &record).await?;
    if record.stage != Stage::Done {
        return Ok(Vec::new());
    }
    let survey = survey(session, home).await?;
    images::assume_kserves(&survey, home, &record);
    let of_one = |owner: Arc<Object>| {
        let risks = survey.cache.look(|view| handover::forecast(&owner, view));
        risks
            .into_iter()
            .map(move |risk| Warning(owner.key.clone(), risk))
    };
    let mut warnings = Vec::from_iter(survey.owners(Kind::ROUTED).into_iter().flat_map(of_one));
    let mut unserved = parts::own_kinds(session).await?;
    unserved.retain(|kind| {
        [Kind::ModelCache, Kind::NamespaceModelCache].contains(kind) || Kind::ROUTED.contains(kind)
    });
    let risk = Risk {
        effect: Effect::FailToUpdate,
        cause: "this KServe was installed without that kind".to_owned(),
    };
    warnings.extend(
        survey
            .owners(&unserved)
            .iter()
            .map(|owner| Warning(owner.key.clone(), risk.clone())),
    );
    Ok(warnings)
}

pub async fn handback(session: &Session, home: &str) -> Result<()> {
    let mut record = TakeoverRecord::load(session, home)
        .await?
        .ok_or(Error::NotTakenOver)?;
    session.say("Pausing Salver's operator.");
    record.stage = Stage::HandingBack;
    record.save(session, home).await?;
    session.pause_operator(home).await?;

    session.say("Leading Services straight to their pods.");
    images::switch(session, home, &mut record, false).await?;
    detach(session, Wait::ForReady).await?;

    session.say("Starting KServe's controllers.");
    controllers::start(session, home, &record).await?;
    session.say("Moving admission and conversion to KServe.");
    admission::to_kserve(session, home, &record).await?;
    // Until here a takeover can still tell which services are Salver's own.
    session.say("Removing Salver's marks.");
    unmark(session, &survey(session, home).await?).await?;
    parts::remove_finalizers(session, &parts::own_kinds(session).await?).await?;
    controllers::free_leases(session, home).await?;

    session.say("Removing Salver.");
    parts::remove(session, home).await?;
    session.delete(&TakeoverRecord::key(home)).await?;
    session.say("KServe has the cluster back.");
    Ok(())
}

/// A merge patch that removes Salver's own from a map of annotations.
fn without_ours(annotations: &StringMap) -> Option<Map<String, Value>> {
    let ours = annotations
        .keys()
        .filter(|key| key.starts_with(keys::SALVER_PREFIX));
    let patch = Map::from_iter(ours.map(|key| (key.clone(), Value::Null)));
    (!patch.is_empty()).then_some(patch)
}

/// A later takeover must find the services as KServe's own.
async fn unmark(session: &Session, survey: &Survey<'_>) -> Result<()> {
    let mut patches = Vec::new();
    for owner in survey.owners(Kind::ROUTED) {
        let service: ModelService = owner.decode().unwrap_or_default();
        if let Some(annotations) = without_ours(&service.status.annotations) {
            let patch = json!({"status": {"annotations": annotations}});
            patches.push((owner.key.status(), patch));
        }
        if service.metadata.annotation(keys::STATE).is_some() {
            let patch = json!({"metadata": {"annotations": {keys::STATE: null}}});
            patches.push((owner.key.path(), patch));
        }
        for child in survey.cache.children(&owner, &Fetched::new()) {
            let live: Partial = child.decode().unwrap_or_default();
            if let Some(annotations) = without_ours(&live.metadata.annotations) {
                let patch = json!({"metadata": {"annotations": annotations}});
                patches.push((child.key.path(), patch));
            }
        }
    }
    let writes = patches
        .iter()
        .map(|(path, patch)| session.patch(path, patch));
    for_all(writes).await.map(drop)
}
