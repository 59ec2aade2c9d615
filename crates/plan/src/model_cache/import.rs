//! A namespace's cache with a `pvcRef`: one Job downloads the model onto the user's own claim, which
//! every pod then mounts.
//!
//! The Job runs once for each claim, so the files never change under a pod. They stay when the
//! cache is deleted.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::condition::{self, Truth};
use salver_api::model_cache::{CacheStatus, Copies, ModelCache};
use salver_api::model_node::ModelState;
use salver_api::quantity::Amount;
use salver_api::{Kind, Reason, keys};
use serde_json::json;

use super::cache::{self, Consumer};
use super::{downloads, entry, job};
use crate::core::conditions::{Conditions, Verdict};
use crate::core::live::projections;
use crate::core::metadata::MetadataExt;
use crate::core::{Desired, Key, LiveChildren, Pass, Plan, PlanFailure, Result, View};
use crate::inject::ca_bundle;

projections! {
    struct Claim {
        metadata: ObjectMeta,
        spec: ClaimSpec,
    }

    struct ClaimSpec {
        access_modes: Vec<String>,
        volume_mode: String,
        resources: ClaimResources,
    }

    struct ClaimResources {
        requests: BTreeMap<String, Quantity>,
    }
}

enum Import {
    /// Onto the claim with this UID.
    Done(String),
    UnderWay(Desired, Verdict),
}

pub(crate) fn plan(key: &Key, cache: &ModelCache, claim: &str, pass: Pass) -> Plan<CacheStatus> {
    let (desired, ready, uid) = match import(key, cache, claim, pass) {
        Ok(Import::Done(uid)) => {
            let message = format!("the claim {claim} has the model");
            let ready = Verdict::new(Truth::True, Reason::ImportSucceeded, message);
            (Desired::default(), ready, Some(uid))
        }
        Ok(Import::UnderWay(desired, ready)) => (desired, ready, None),
        Err(failure) => (Desired::default(), Verdict::from(&failure), None),
    };
    let copies = Copies {
        total: Some(1),
        available: ready.is_true().then_some(1),
        failed: (ready.reason == Reason::ImportFailed).then_some(1),
    };
    let mut conditions = Conditions::default();
    conditions.set("Ready", ready);
    let previous = cache.status.as_ref().map_or(&[][..], |it| &it.conditions);
    let uid = uid.filter(|uid| cache.metadata.annotation(keys::IMPORTED) != Some(uid));
    Plan {
        finalizer: true,
        // The Job is the only record of its work until the annotation is.
        prune: uid.is_none(),
        metadata: uid.map(|uid| json!({"annotations": {keys::IMPORTED: uid}})),
        status: CacheStatus {
            copies: Some(copies),
            conditions: conditions.finish(&["Ready"], previous, pass.now),
            ..cache::status(BTreeMap::new(), &Consumer::all(key, pass.view))
        },
        ..desired.into_plan()
    }
}

pub(super) fn is_ready(cache: &ModelCache) -> bool {
    let conditions = cache.status.as_ref().map(|status| &status.conditions);
    conditions
        .and_then(|all| condition::find(all, "Ready"))
        .is_some_and(|it| it.status == Truth::True)
}

fn import(key: &Key, cache: &ModelCache, name: &str, pass: Pass) -> Result<Import> {
    let view = pass.view;
    let live = LiveChildren::of(key.kind, &cache.metadata, view);
    let claim: Option<Claim> = view.fetch(Kind::PersistentVolumeClaim, &key.namespace, name)?;
    let claim = claim.ok_or_else(|| {
        let message = format!("there is no PersistentVolumeClaim {name:?} in this namespace");
        PlanFailure::new(Reason::PvcNotFound, message)
    })?;
    let uid = claim.metadata.uid.clone().unwrap_or_default();
    // KServe records its own import only in the status.
    let recorded = cache.metadata.annotation(keys::IMPORTED);
    if recorded.map_or(is_ready(cache), |recorded| recorded == uid) {
        return Ok(Import::Done(uid));
    }
    check_claim(&claim.spec, name, &cache.spec.model_size)?;
    check_destination(key, cache, view)?;
    let job = job::for_claim(key, &entry(key, cache, ""), name, &uid, view)?;
    let ready = match downloads::observe(&job.key, &live, pass.obstacle) {
        (ModelState::ModelDownloaded, _) => return Ok(Import::Done(uid)),
        (_, Some(failure)) => Verdict::no(Reason::ImportFailed, failure.message),
        (ModelState::ModelDownloading, _) => Verdict::no(
            Reason::ImportRunning,
            format!("{} is downloading the model", job.key),
        ),
        _ => Verdict::no(
            Reason::ImportPending,
            format!("{} has not started", job.key),
        ),
    };
    let children = ca_bundle::copy(&key.namespace, view)?
        .into_iter()
        .chain([job]);
    Ok(Import::UnderWay(Desired::children(children), ready))
}

fn check_claim(claim: &ClaimSpec, name: &str, size: &Quantity) -> Result<()> {
    let (size, room) = (
        Amount::of(size),
        claim.resources.requests.get("storage").map(Amount::of),
    );
    let (reason, cause) = match room {
        _ if claim.volume_mode == "Block" => (
            Reason::UnsupportedVolumeMode,
            "has no file system".to_owned(),
        ),
        _ if !claim
            .access_modes
            .iter()
            .any(|mode| mode == "ReadWriteMany") =>
        {
            (
                Reason::UnsupportedAccessMode,
                "is not ReadWriteMany".to_owned(),
            )
        }
        Some(room) if !size.fits(room) => (
            Reason::InsufficientCapacity,
            format!("requests {room}, and the model needs {size}"),
        ),
        _ => return Ok(()),
    };
    Err(PlanFailure::new(
        reason,
        format!("the claim {name} {cause}"),
    ))
}

/// Two caches of one URI on one claim would write the same folder. The older one has it.
pub(super) fn check_destination(key: &Key, cache: &ModelCache, view: &View) -> Result<()> {
    let rank = |it: &ModelCache| {
        let created = it.metadata.creation_timestamp.clone();
        (created.is_none(), created, it.metadata.name.clone())
    };
    let is_rival = |other: &ModelCache| {
        other.spec.pvc_ref == cache.spec.pvc_ref
            && other.spec.source_model_uri == cache.spec.source_model_uri
            && rank(other) < rank(cache)
    };
    let mut all = view.list(key.kind, &key.namespace).into_iter();
    match all.find(|it| it.key != *key && it.shared().is_ok_and(|it| is_rival(&it))) {
        Some(rival) => Err(PlanFailure::new(
            Reason::DestinationConflict,
            format!("{} has this URI on that claim already", rival.key),
        )),
        None => Ok(()),
    }
}
