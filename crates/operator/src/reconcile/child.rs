//! Writes or deletes one child.

use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use salver_api::Reason;
use salver_api::json::{compact, text};
use salver_api::{Kind, keys};
use salver_cluster::cache::{Fetched, trimmed};
use salver_cluster::compare::{covers, ownership_conflict, stamped};
use salver_cluster::names::MANAGER;
use salver_cluster::objects::Partial;
use salver_cluster::parse::{IS_RESTORED, OWNS_REPLICAS};
use salver_cluster::{ApiError, DeleteParams, Preconditions};
use salver_plan::{Child, Object, PlanFailure, digest};
use serde_json::{Value, json};

use super::certify::certified;
use super::overwrite::overwrite;
use super::undeclared::apply_declared;
use super::{predecessor, restored};
use crate::context::Operator;
use crate::error::TaskError;
use crate::memory::{Contest, last_writer};

/// Keeps a replica count alive once we stop setting it, until an autoscaler takes it over.
pub(super) const HOLDING_MANAGER: &str = "salver-handover";

/// No object has this resource version. The API server ignores it when an apply creates, and
/// refuses it otherwise.
const ONLY_IF_ABSENT: &str = "1";

/// What was done to the child, as the reason of an Event. `None` if it was right already.
type Action = Option<Reason>;

pub(super) enum Stop {
    /// It goes into the owner's status.
    Obstacle(PlanFailure),
    Error(TaskError),
}

impl<E: Into<TaskError>> From<E> for Stop {
    fn from(error: E) -> Stop {
        Stop::Error(error.into())
    }
}

pub(super) async fn apply(
    operator: &Operator,
    owner: &Object,
    child: &Child,
    fetched: &mut Fetched,
    contests: &mut Vec<Contest>,
) -> Result<Action, Stop> {
    let key = &child.key;
    let mut wanted = stamped(certified(child)?, child, owner);
    let content = format!(
        "{}{}",
        owner.uid,
        text(&wanted["metadata"]["annotations"][keys::APPLIED])
    );
    let contest = || {
        operator
            .memory
            .contests
            .lock()
            .of(key, &content, Instant::now())
    };
    if let Some(contest) = contest().filter(|contest| !contest.may_write) {
        contests.push(contest);
        return Ok(None);
    }
    let is_near = operator
        .memory
        .contests
        .lock()
        .is_near(key, &content, Instant::now());
    let before: Option<Partial> = if is_near {
        operator.client.get(key).await?
    } else {
        None
    };

    let known = operator
        .cache
        .get(key)
        .or_else(|| fetched.get(key).cloned().flatten());
    // Only labelled objects are cached, so the name may be taken all the same. Some kinds check the
    // content first.
    let was_known = known.is_some();
    let action = match apply_over(operator, owner, child, &mut wanted, known, fetched).await {
        Err(Stop::Error(TaskError::Api(error))) if !was_known && may_mean_name_taken(&error) => {
            let live = operator.client.get_unmanaged(key).await?.ok_or(error)?;
            apply_over(
                operator,
                owner,
                child,
                &mut wanted,
                Some(trimmed(key.kind, live)),
                fetched,
            )
            .await
        }
        action => action,
    }?;
    if action.is_some() {
        operator.memory.contests.lock().note_write(
            key,
            &content,
            before.as_ref().and_then(|live| last_writer(&live.metadata)),
            Instant::now(),
        );
    }
    contests.extend(contest());
    Ok(action)
}

fn may_mean_name_taken(error: &ApiError) -> bool {
    error.is_conflict()
        || error.is_rejection()
        || error.status() == Some(StatusCode::INTERNAL_SERVER_ERROR)
}

fn is_unprocessable(error: &ApiError) -> bool {
    error.status() == Some(StatusCode::UNPROCESSABLE_ENTITY)
}

async fn apply_over(
    operator: &Operator,
    owner: &Object,
    child: &Child,
    wanted: &mut Value,
    mut live: Option<Arc<Object>>,
    fetched: &mut Fetched,
) -> Result<Action, Stop> {
    let key = &child.key;
    if let Some(old) = &live
        && predecessor::owns(&operator.client, owner, old).await?
        && !old.terminating
    {
        delete(operator, old).await?;
        live = None;
    }
    let mut is_drift = false;
    if let Some(live) = &mut live {
        let mut value: Value = live.decode().map_err(Stop::Obstacle)?;
        if let Some(message) = ownership_conflict(child, owner, live) {
            return Err(Stop::Obstacle(PlanFailure::new(
                Reason::OwnershipConflict,
                message,
            )));
        }
        if live.terminating {
            return Ok(None);
        }
        if key.kind == Kind::Deployment && value["spec"]["selector"] != wanted["spec"]["selector"] {
            // A selector cannot change. The pods serve on, and the Deployment that is made next
            // rolls them out.
            let policy = if value["status"]["replicas"].as_i64() > Some(0) {
                DeleteParams::orphan()
            } else {
                DeleteParams::background()
            };
            return Ok(delete_with(operator, live, policy)
                .await?
                .then_some(Reason::Deleted));
        }
        // The children of caches have fields that Kubernetes sets once, and that may not be
        // removed.
        if value[IS_RESTORED] == true && Kind::ROUTED.contains(&owner.key.kind) {
            *live = operator.cache.note_written(
                key.kind,
                restored::claim_fields(&operator.client, key).await?,
            );
            value = live.decode().map_err(Stop::Obstacle)?;
        }
        is_drift = value["metadata"]["annotations"][keys::APPLIED]
            == wanted["metadata"]["annotations"][keys::APPLIED];
        value["apiVersion"] = json!(key.kind.api_version());
        value["kind"] = json!(key.kind.name());
        let is_as_left = || {
            operator
                .memory
                .rewritten
                .lock()
                .get(&owner.key)
                .and_then(|all| all.get(key))
                == Some(&fingerprint(&value))
        };
        if is_drift && (covers(&value, wanted) || is_as_left()) {
            return Ok(None);
        }
        // With a UID, the request can neither recreate the object nor hit another that took its
        // name.
        wanted["metadata"]["uid"] = json!(live.uid);
        if value[OWNS_REPLICAS] == true && wanted["spec"]["replicas"].is_null() {
            let hold = json!({
                "apiVersion": key.kind.api_version(),
                "kind": key.kind.name(),
                "metadata": {
                    "name": key.name,
                    "uid": live.uid,
                    "resourceVersion": live.resource_version,
                },
                "spec": {"replicas": value["spec"]["replicas"]},
            });
            operator.client.apply(key, HOLDING_MANAGER, &hold).await?;
        }
    }
    if live.is_none() {
        wanted["metadata"]["resourceVersion"] = json!(ONLY_IF_ABSENT);
    }
    let response = apply_declared(&operator.client, key, wanted).await;
    if let Some(metadata) = wanted["metadata"].as_object_mut() {
        metadata.remove("resourceVersion");
    }
    let response = match response {
        // Its spec cannot change, and no pod that exists depends on it.
        Err(error)
            if is_unprocessable(&error)
                && key.kind == Kind::ResourceClaimTemplate
                && live.is_some() =>
        {
            let old = live.take().ok_or(error)?;
            delete(operator, &old).await?;
            operator
                .client
                .apply(key, MANAGER, &stamped(child.to_json(), child, owner))
                .await?
        }
        Err(error) if is_unprocessable(&error) && is_drift && wanted.get("spec").is_some() => {
            overwrite(&operator.client, key, wanted).await?
        }
        response => response?,
    };
    if !covers(&response, wanted) {
        let left = trimmed(key.kind, response.clone())
            .decode()
            .unwrap_or_default();
        operator
            .memory
            .rewritten
            .lock()
            .entry(owner.key.clone())
            .or_default()
            .insert(key.clone(), fingerprint(&left));
    }
    let now = operator.cache.note_written(key.kind, response);
    fetched
        .entry(key.clone())
        .and_modify(|stale| *stale = Some(now.clone()));
    operator.metrics.wrote(key.kind, "apply");
    Ok(live.map_or(Some(Reason::Created), |live| {
        (live.resource_version != now.resource_version).then_some(Reason::Updated)
    }))
}

fn fingerprint(live: &Value) -> String {
    let metadata = &live["metadata"];
    let fields = live.as_object().into_iter().flatten();
    let content = fields
        .filter(|(name, _)| !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str()));
    digest(compact(&json!([
        metadata["labels"],
        metadata["annotations"],
        metadata["ownerReferences"],
        Vec::from_iter(content)
    ])))
}

pub(super) async fn prune(operator: &Operator, child: &Object) -> Result<Action, Stop> {
    Ok(delete(operator, child).await?.then_some(Reason::Deleted))
}

pub(super) async fn delete(operator: &Operator, child: &Object) -> Result<bool, ApiError> {
    operator.memory.contests.lock().forget(&child.key);
    delete_with(operator, child, DeleteParams::background()).await
}

/// The preconditions spare an object that was replaced, or given to another owner, since we saw it.
async fn delete_with(
    operator: &Operator,
    child: &Object,
    policy: DeleteParams,
) -> Result<bool, ApiError> {
    if child.terminating {
        return Ok(false);
    }
    let params = policy.preconditions(Preconditions {
        uid: Some(child.uid.clone()),
        resource_version: Some(child.resource_version.clone()),
    });
    let existed = operator.client.delete(&child.key, params).await?;
    operator.metrics.wrote(child.key.kind, "delete");
    operator.cache.note_deleted(child);
    Ok(existed)
}
