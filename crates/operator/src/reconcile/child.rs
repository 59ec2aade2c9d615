//! Writes or deletes one child.

use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use salver_api::json::{compact, text};
use salver_api::{Kind, Reason, keys};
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
pub(super) const HANDOVER_MANAGER: &str = "salver-handover";

/// No object has this resource version. The API server ignores it when an apply creates, and
/// reports a conflict otherwise.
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

/// One child on its way to the API server.
struct ChildWrite<'a> {
    operator: &'a Operator,
    owner: &'a Object,
    child: &'a Child,
    /// The child as it is applied.
    wanted: Value,
    /// Stands for what is planned, and for whom.
    content: String,
}

/// What the comparison with a live child has found.
enum Comparison {
    /// There is nothing more to do in this pass.
    Settled(Action),
    /// The plan has changed.
    Outdated,
    /// The plan is the same, and someone has changed the child.
    Drifted,
}

pub(super) async fn apply(
    operator: &Operator,
    owner: &Object,
    child: &Child,
    fetched: &mut Fetched,
    contests: &mut Vec<Contest>,
) -> Result<Action, Stop> {
    let key = &child.key;
    let wanted = stamped(certified(child)?, child, owner);
    let content = format!("{}{}", owner.uid, applied_digest(&wanted));
    let memory = &operator.memory.contests;
    let contest = memory.lock().of(key, &content, Instant::now());
    if let Some(contest) = contest.filter(|contest| !contest.may_write) {
        contests.push(contest);
        return Ok(None);
    }
    let is_near = memory.lock().is_near(key, &content, Instant::now());
    let before: Option<Partial> = if is_near {
        operator.client.get(key).await?
    } else {
        None
    };
    let mut write = ChildWrite {
        operator,
        owner,
        child,
        wanted,
        content,
    };
    let action = write.run(fetched).await?;
    let mut memory = memory.lock();
    if action.is_some() {
        let rival = before.as_ref().and_then(|live| last_writer(&live.metadata));
        memory.note_write(key, &write.content, rival, Instant::now());
    }
    contests.extend(memory.of(key, &write.content, Instant::now()));
    Ok(action)
}

fn applied_digest(object: &Value) -> &str {
    text(&object["metadata"]["annotations"][keys::APPLIED])
}

fn may_mean_name_taken(error: &ApiError) -> bool {
    error.is_conflict()
        || error.is_rejection()
        || error.status() == Some(StatusCode::INTERNAL_SERVER_ERROR)
}

fn is_unprocessable(error: &ApiError) -> bool {
    error.status() == Some(StatusCode::UNPROCESSABLE_ENTITY)
}

impl ChildWrite<'_> {
    async fn run(&mut self, fetched: &mut Fetched) -> Result<Action, Stop> {
        let Self {
            operator,
            owner,
            child,
            ..
        } = *self;
        let key = &child.key;
        let known = operator
            .cache
            .get(key)
            .or_else(|| fetched.get(key).cloned().flatten());
        if let Some(live) = &known
            && operator
                .memory
                .verified
                .lock()
                .contains(&owner.key, live, &self.content)
        {
            return Ok(None);
        }
        // Only labelled objects are cached, so the name may be taken all the same. Some kinds check
        // the content first.
        let was_known = known.is_some();
        match self.write_over(known, fetched).await {
            Err(Stop::Error(TaskError::Api(error)))
                if !was_known && may_mean_name_taken(&error) =>
            {
                let live = operator.client.get_unmanaged(key).await?.ok_or(error)?;
                self.write_over(Some(trimmed(key.kind, live)), fetched)
                    .await
            }
            action => action,
        }
    }

    async fn write_over(
        &mut self,
        mut live: Option<Arc<Object>>,
        fetched: &mut Fetched,
    ) -> Result<Action, Stop> {
        let operator = self.operator;
        if let Some(old) = &live
            && predecessor::owns(&operator.client, self.owner, old).await?
            && !old.terminating
        {
            delete(operator, old).await?;
            live = None;
        }
        let has_drifted = match &mut live {
            Some(live) => match self.compare(live).await? {
                Comparison::Settled(action) => return Ok(action),
                Comparison::Outdated => false,
                Comparison::Drifted => true,
            },
            None => false,
        };
        let response = self.send(&mut live, has_drifted).await?;
        let stored = self.remember(response);
        if let Some(stale) = fetched.get_mut(&self.child.key) {
            *stale = Some(stored.clone());
        }
        operator.metrics.wrote(stored.key.kind, "apply");
        Ok(match live {
            None => Some(Reason::Created),
            Some(live) => {
                (live.resource_version != stored.resource_version).then_some(Reason::Updated)
            }
        })
    }

    /// Also prepares a live child for the apply, if it needs one.
    async fn compare(&mut self, live: &mut Arc<Object>) -> Result<Comparison, Stop> {
        let Self {
            operator,
            owner,
            child,
            ..
        } = *self;
        let key = &child.key;
        let mut value: Value = live.decode().map_err(Stop::Obstacle)?;
        if let Some(message) = ownership_conflict(child, owner, live) {
            return Err(Stop::Obstacle(PlanFailure::new(
                Reason::OwnershipConflict,
                message,
            )));
        }
        if live.terminating {
            return Ok(Comparison::Settled(None));
        }
        if key.kind == Kind::Deployment
            && value["spec"]["selector"] != self.wanted["spec"]["selector"]
        {
            // A selector cannot change. The pods go on serving, and the Deployment that is made
            // next rolls them out.
            let policy = if value["status"]["replicas"].as_i64() > Some(0) {
                DeleteParams::orphan()
            } else {
                DeleteParams::background()
            };
            let existed = delete_with(operator, live, policy).await?;
            return Ok(Comparison::Settled(existed.then_some(Reason::Deleted)));
        }
        // Its controller rejects any change to this.
        let sub_groups = "/spec/leaderWorkerTemplate/subGroupPolicy/subGroupSize";
        if key.kind == Kind::LeaderWorkerSet
            && value.pointer(sub_groups) != self.wanted.pointer(sub_groups)
        {
            let existed = delete(operator, live).await?;
            return Ok(Comparison::Settled(existed.then_some(Reason::Deleted)));
        }
        // The children of caches have fields that Kubernetes sets once, and that may not be
        // removed.
        if value[IS_RESTORED] == true && Kind::ROUTED.contains(&owner.key.kind) {
            let claimed = restored::claim_fields(&operator.client, key).await?;
            *live = operator.cache.note_written(key.kind, claimed);
            value = live.decode().map_err(Stop::Obstacle)?;
        }
        let is_same_plan = applied_digest(&value) == applied_digest(&self.wanted);
        value["apiVersion"] = json!(key.kind.api_version());
        value["kind"] = json!(key.kind.name());
        if is_same_plan && (covers(&value, &self.wanted) || self.is_as_rewritten(&value)) {
            operator
                .memory
                .verified
                .lock()
                .insert(&owner.key, live, &self.content);
            return Ok(Comparison::Settled(None));
        }
        // With a UID, the request can neither recreate the object nor hit another that took its
        // name.
        self.wanted["metadata"]["uid"] = json!(live.uid);
        if value[OWNS_REPLICAS] == true && self.wanted["spec"]["replicas"].is_null() {
            hand_over_replicas(operator, live, &value["spec"]["replicas"]).await?;
        }
        Ok(if is_same_plan {
            Comparison::Drifted
        } else {
            Comparison::Outdated
        })
    }

    /// Whether the child is as someone's webhook made it of our last apply.
    fn is_as_rewritten(&self, live: &Value) -> bool {
        let rewritten = self.operator.memory.rewritten.lock();
        let left = rewritten
            .get(&self.owner.key)
            .and_then(|all| all.get(&self.child.key));
        left.is_some_and(|left| *left == fingerprint(live))
    }

    /// Returns the stored child. If that has replaced `live`, it takes `live` away.
    async fn send(
        &mut self,
        live: &mut Option<Arc<Object>>,
        has_drifted: bool,
    ) -> Result<Value, Stop> {
        let Self {
            operator,
            owner,
            child,
            ..
        } = *self;
        let (client, key) = (&operator.client, &child.key);
        if live.is_none() {
            self.wanted["metadata"]["resourceVersion"] = json!(ONLY_IF_ABSENT);
        }
        let response = apply_declared(client, key, &self.wanted).await;
        if let Some(metadata) = self.wanted["metadata"].as_object_mut() {
            metadata.remove("resourceVersion");
        }
        let error = match response {
            Err(error) if is_unprocessable(&error) => error,
            response => return Ok(response?),
        };
        // Its spec cannot change, and no pod that exists depends on it.
        if let Some(old) = live.take_if(|_| key.kind == Kind::ResourceClaimTemplate) {
            delete(operator, &old).await?;
            let anew = stamped(child.to_json(), child, owner);
            Ok(client.apply(key, MANAGER, &anew).await?)
        } else if has_drifted && self.wanted.get("spec").is_some() {
            Ok(overwrite(client, key, &self.wanted).await?)
        } else {
            Err(error.into())
        }
    }

    /// Caches the response to an apply, and notes how it compares, for the next pass.
    fn remember(&self, response: Value) -> Arc<Object> {
        let Self {
            operator,
            owner,
            child,
            ..
        } = *self;
        let is_as_wanted = covers(&response, &self.wanted);
        let stored = operator.cache.note_written(child.key.kind, response);
        if is_as_wanted {
            operator
                .memory
                .verified
                .lock()
                .insert(&owner.key, &stored, &self.content);
        } else {
            let left = fingerprint(&stored.decode().unwrap_or_default());
            let mut rewritten = operator.memory.rewritten.lock();
            rewritten
                .entry(owner.key.clone())
                .or_default()
                .insert(child.key.clone(), left);
        }
        stored
    }
}

/// Gives the count to another manager, since a count that nobody owns resets to 1.
async fn hand_over_replicas(
    operator: &Operator,
    live: &Object,
    count: &Value,
) -> Result<(), ApiError> {
    let key = &live.key;
    let only_replicas = json!({
        "apiVersion": key.kind.api_version(),
        "kind": key.kind.name(),
        "metadata": {"name": key.name, "uid": live.uid, "resourceVersion": live.resource_version},
        "spec": {"replicas": count},
    });
    operator
        .client
        .apply(key, HANDOVER_MANAGER, &only_replicas)
        .await?;
    Ok(())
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

pub(super) async fn prune(
    operator: &Operator,
    owner: &Object,
    child: &Object,
) -> Result<Action, Stop> {
    operator
        .memory
        .verified
        .lock()
        .remove(&owner.key, &child.key);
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
