//! Marks KServe's services as adopted, and makes their children Salver's.

use std::sync::Arc;

use salver_api::{Kind, keys};
use salver_cluster::Locate;
use salver_cluster::objects::{ModelServiceStatus, Partial, Unread};
use salver_inspect::kserve::adoption;
use salver_inspect::{Survey, for_all};
use salver_plan::{Key, Object, handover};
use serde::Deserialize;

use crate::error::Result;
use crate::session::Session;

/// Whether KServe's controllers still reconcile.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum KServe {
    Running,
    Stopped,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    predictor: Predictor,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Predictor {
    worker_spec: Option<Unread>,
}

pub(crate) async fn children(session: &Session, survey: &Survey<'_>) -> Result<()> {
    let adopt = async |(child, owner): (&Key, &Key)| {
        let patch = |live: Partial| adoption::patch(&live.metadata, owner);
        session.edit(child, patch).await
    };
    for_all(survey.unadopted.iter().map(adopt)).await.map(drop)
}

/// Marks each service, so that its children stay as they are until its next edit.
pub(crate) async fn services(session: &Session, survey: &Survey<'_>, kserve: KServe) -> Result<()> {
    let mark = async |owner: Arc<Object>| {
        let Some(mut status) = survey.adopted_status(&owner).await? else {
            return Ok(());
        };
        let service: Partial<ServiceSpec, ModelServiceStatus> = owner.decode().unwrap_or_default();
        let is_edited_since_mark = || {
            service.status.annotations.contains_key(keys::ADOPTED)
                && !survey.cache.look(|view| handover::is_adopted(&owner, view))
        };
        match kserve {
            // The write would wake KServe, which recreates the workers on every pass.
            KServe::Running if service.spec.predictor.worker_spec.is_some() => return Ok(()),
            // KServe would only write its own again.
            KServe::Running => status.observed_generation = None,
            // A new mark would hide an edit that nobody has carried out.
            KServe::Stopped if is_edited_since_mark() => return Ok(()),
            KServe::Stopped => {}
        }
        session.patch(&owner.key.status(), &status.to_patch()).await
    };
    let owners = survey.owners(Kind::ROUTED);
    for_all(owners.into_iter().map(mark)).await.map(drop)
}
