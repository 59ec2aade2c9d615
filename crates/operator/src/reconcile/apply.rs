//! The one routine that writes and prunes children.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use salver_api::json::{compact, text};
use salver_api::{Kind, keys};
use salver_plan::{Child, Event, Failure, Key, Object, Obstacle, Plan, digest};
use serde_json::{Value, json};

use super::certify::certified;
use super::contest::{Contest, Contests, last_writer};
use super::fields::claim_restored;
use super::overwrite::overwrite;
use super::undeclared::apply_declared;
use super::{covers, namesake};
use crate::Operator;
use crate::api::{self, ApiError, MANAGER};
use crate::cache::{Fetched, trimmed};
use crate::lean::{IS_RESTORED, OWNS_REPLICAS};

/// Keeps a replica count alive once we stop setting it, until an autoscaler takes it over.
pub(super) const HOLDING_MANAGER: &str = "salver-handover";

/// No object has this resource version. The API server ignores it when an apply creates, and
/// refuses it otherwise.
const ONLY_IF_ABSENT: &str = "1";

/// What is remembered of each owner between passes.
#[derive(Default)]
pub(crate) struct Memory {
    /// How its children looked right after we wrote them, where that was not what we asked for.
    /// Without this, a child that someone's webhook rewrites would be written again on every pass.
    rewritten: Mutex<HashMap<Key, HashMap<Key, String>>>,
    /// The failure that it was last given an event for.
    reported: Mutex<HashMap<Key, Failure>>,
    contests: Mutex<Contests>,
}

impl Memory {
    pub fn forget(&self, owner: &Key) {
        self.rewritten.lock().remove(owner);
        self.reported.lock().remove(owner);
    }

    /// Returns `failure` unless the last pass ended with the same.
    pub(super) fn if_new<'a>(
        &self,
        owner: &Key,
        failure: Option<&'a Failure>,
    ) -> Option<&'a Failure> {
        let last = match failure {
            Some(failure) => self.reported.lock().insert(owner.clone(), failure.clone()),
            None => self.reported.lock().remove(owner),
        };
        failure.filter(|_| last.as_ref() != failure)
    }
}

#[derive(Default)]
pub(super) struct Written {
    pub changed: bool,
    /// The child at which writing stopped.
    pub obstacle: Option<Obstacle>,
    /// Of the children that another controller keeps changing, the one to look at again soonest.
    pub contest: Option<Contest>,
}

enum Step<'a> {
    Apply(&'a Child),
    Prune(&'a Arc<Object>),
}

/// The reason of the event that a write gets.
type Deed = Option<&'static str>;

enum Stop {
    Obstacle(Failure),
    Error(ApiError),
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Stop {
        Stop::Error(error)
    }
}

pub(super) async fn write(
    operator: &Operator,
    owner: &Object,
    plan: &Plan,
    fetched: &mut Fetched,
) -> Result<Written, ApiError> {
    let mut stale = operator.cache.children(owner, fetched);
    stale.extend(operator.cache.orphans(&owner.key));
    stale.retain(|child| !plan.keeps(&child.key));
    // Two scalers must never drive one Deployment, so old ones go first. The rest go once nothing
    // points at them.
    let (scalers, others): (Vec<_>, Vec<_>) =
        stale.iter().rev().partition(|old| old.key.kind.is_scaler());
    let (slices, rest): (Vec<_>, Vec<_>) = plan
        .children
        .iter()
        .partition(|it| it.key.kind == Kind::EndpointSlice);
    let first = slices
        .into_iter()
        .map(Step::Apply)
        .chain(scalers.into_iter().map(Step::Prune));
    let steps = Vec::from_iter(
        first
            .chain(rest.into_iter().map(Step::Apply))
            .chain(others.into_iter().map(Step::Prune)),
    );
    let mut contests = Vec::new();
    let (mut done, mut outcome) = (BTreeMap::<_, Vec<_>>::new(), Ok(None));
    for step in steps {
        // What one namespace refuses of a cache's children must not hold up those of the others.
        let goes_on = matches!(&outcome, Ok(Some(Obstacle { key, .. }))
            if Kind::OF_CACHES.contains(&owner.key.kind) && key.kind.is_namespaced());
        // Each slice is written whatever became of the others.
        if !goes_on
            && !matches!(outcome, Ok(None))
            && !matches!(step, Step::Apply(child) if child.key.kind == Kind::EndpointSlice)
        {
            break;
        }
        let (key, verb, deed) = match step {
            Step::Apply(child) => (
                &child.key,
                "write",
                apply(operator, owner, child, fetched, &mut contests).await,
            ),
            Step::Prune(old) => (&old.key, "delete", prune(operator, old).await),
        };
        let failure = match deed {
            Ok(deed) => {
                deed.into_iter()
                    .for_each(|deed| done.entry(deed).or_default().push(format!("{deed} {key}")));
                continue;
            }
            Err(Stop::Obstacle(failure)) => Ok(failure),
            Err(Stop::Error(error)) if error.is_conflict() || matches!(error.code, 0 | 429) => {
                Err(error)
            }
            Err(Stop::Error(error)) => Ok(Failure::new(
                "ReconcileFailed",
                format!("cannot {verb} {key}: {error}"),
            )),
        };
        outcome = failure.map(|failure| {
            Some(Obstacle {
                key: key.clone(),
                failure,
            })
        });
    }
    // An event is a write too, so the children of one pass share one.
    done.iter().for_each(|(deed, all)| {
        operator
            .events
            .record(owner, Event::normal(*deed, all.join("; ")))
    });
    let contest = contests.into_iter().min_by_key(|contest| contest.wait);
    Ok(Written {
        changed: !done.is_empty(),
        obstacle: outcome?,
        contest,
    })
}

async fn apply(
    operator: &Operator,
    owner: &Object,
    child: &Child,
    fetched: &mut Fetched,
    contests: &mut Vec<Contest>,
) -> Result<Deed, Stop> {
    let (key, wanted) = (&child.key, stamped(certified(child)?, child, owner));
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
    let before = if is_near {
        operator.api.read_whole(&api::path(key)).await?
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
    let deed = match apply_over(operator, owner, child, wanted.clone(), known, fetched).await {
        Err(Stop::Error(error))
            if !was_known && (error.is_conflict() || error.is_refusal() || error.code == 500) =>
        {
            let live = operator.api.read(&api::path(key)).await?.ok_or(error)?;
            apply_over(
                operator,
                owner,
                child,
                wanted,
                Some(trimmed(key.kind, live)),
                fetched,
            )
            .await
        }
        deed => deed,
    }?;
    if deed.is_some() {
        operator.memory.contests.lock().note_write(
            key,
            &content,
            before.as_ref().and_then(last_writer),
            Instant::now(),
        );
    }
    contests.extend(contest());
    Ok(deed)
}

async fn apply_over(
    operator: &Operator,
    owner: &Object,
    child: &Child,
    mut wanted: Value,
    mut live: Option<Arc<Object>>,
    fetched: &mut Fetched,
) -> Result<Deed, Stop> {
    let (key, path) = (&child.key, api::path(&child.key));
    if let Some(old) = &live
        && namesake::left(&operator.api, owner, old).await?
        && !old.terminating
    {
        delete(operator, old).await?;
        live = None;
    }
    let mut is_drift = false;
    if let Some(live) = &mut live {
        let mut value: Value = live.decode().map_err(Stop::Obstacle)?;
        if let Some(message) = holder(child, owner, live, &value) {
            return Err(Stop::Obstacle(Failure::new("OwnershipConflict", message)));
        }
        if live.terminating {
            return Ok(None);
        }
        if key.kind == Kind::Deployment && value["spec"]["selector"] != wanted["spec"]["selector"] {
            // A selector cannot change. The pods serve on, and the Deployment that is made next
            // rolls them out.
            let policy = if value["status"]["replicas"].as_i64() > Some(0) {
                "Orphan"
            } else {
                "Background"
            };
            return Ok(delete_with(operator, live, policy)
                .await?
                .then_some("Deleted"));
        }
        // The children of caches have fields that Kubernetes sets once, and that may not be
        // removed.
        if value[IS_RESTORED] == true && Kind::ROUTED.contains(&owner.key.kind) {
            *live = operator
                .cache
                .note_written(key.kind, claim_restored(&operator.api, &path).await?);
            value = live.decode().map_err(Stop::Obstacle)?;
        }
        is_drift = value["metadata"]["annotations"][keys::APPLIED]
            == wanted["metadata"]["annotations"][keys::APPLIED];
        (value["apiVersion"], value["kind"]) =
            (wanted["apiVersion"].clone(), wanted["kind"].clone());
        let is_as_left = || {
            operator
                .memory
                .rewritten
                .lock()
                .get(&owner.key)
                .and_then(|all| all.get(key))
                == Some(&fingerprint(&value))
        };
        if is_drift && (covers(&value, &wanted) || is_as_left()) {
            return Ok(None);
        }
        // With a UID, the request can neither recreate the object nor hit another that took its
        // name.
        wanted["metadata"]["uid"] = json!(live.uid);
        if value[OWNS_REPLICAS] == true && wanted["spec"]["replicas"].is_null() {
            let metadata = json!({"name": key.name, "uid": live.uid, "resourceVersion": live.resource_version});
            let hold = json!({"apiVersion": wanted["apiVersion"], "kind": wanted["kind"], "metadata": metadata, "spec": {"replicas": value["spec"]["replicas"]}});
            operator.api.apply(&path, HOLDING_MANAGER, &hold).await?;
        }
    }
    let mut request = wanted.clone();
    if live.is_none() {
        request["metadata"]["resourceVersion"] = json!(ONLY_IF_ABSENT);
    }
    let reply = match apply_declared(&operator.api, &path, &mut request).await {
        // Its spec cannot change, and no pod that exists depends on it.
        Err(error)
            if error.code == 422 && key.kind == Kind::ResourceClaimTemplate && live.is_some() =>
        {
            let old = live.take().ok_or(error)?;
            delete(operator, &old).await?;
            operator
                .api
                .apply(&path, MANAGER, &stamped(child.to_json(), child, owner))
                .await?
        }
        Err(error) if error.code == 422 && is_drift && wanted.get("spec").is_some() => {
            overwrite(&operator.api, &path, &wanted).await?
        }
        reply => reply?,
    };
    if !covers(&reply, &wanted) {
        let left = trimmed(key.kind, reply.clone())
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
    let now = operator.cache.note_written(key.kind, reply);
    fetched
        .entry(key.clone())
        .and_modify(|stale| *stale = Some(now.clone()));
    operator.metrics.wrote(key.kind, "apply");
    Ok(live.map_or(Some("Created"), |live| {
        (live.resource_version != now.resource_version).then_some("Updated")
    }))
}

/// The child with its owner, and a digest that shows after a restart whether the plan has changed.
pub fn stamped(mut body: Value, child: &Child, owner: &Object) -> Value {
    body["metadata"]["annotations"][keys::APPLIED] = json!(digest(compact(&body)));
    // The API server fills in either of these from the other, so one that is merely left out would
    // come back.
    let pod = body.pointer_mut("/spec/template/spec");
    if let Some(pod) = pod.filter(|_| matches!(child.key.kind, Kind::Deployment | Kind::DaemonSet))
    {
        let account = json!(
            [
                text(&pod["serviceAccountName"]),
                text(&pod["serviceAccount"])
            ]
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or_default()
        );
        (pod["serviceAccountName"], pod["serviceAccount"]) = (account.clone(), account);
    }
    if !child.shared && owner.key.can_own(&child.key) {
        let kind = owner.key.kind;
        body["metadata"]["ownerReferences"] = json!([{
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "name": owner.key.name,
            "uid": owner.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        }]);
    }
    body
}

fn fingerprint(live: &Value) -> String {
    let (metadata, fields) = (&live["metadata"], live.as_object().into_iter().flatten());
    let content = fields
        .filter(|(name, _)| !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str()));
    digest(compact(&json!([
        metadata["labels"],
        metadata["annotations"],
        metadata["ownerReferences"],
        Vec::from_iter(content)
    ])))
}

/// Why `live` may not be written, if it is not ours. Ours are those that we control, and those that
/// we once wrote for a service of this name and that were orphaned.
pub fn holder(child: &Child, owner: &Object, live: &Object, value: &Value) -> Option<String> {
    // The children of an LLM may bear another's name.
    let is_guest = owner.key.kind == Kind::LlmService
        && value["metadata"]["labels"][keys::PART_OF_LLM.0] == keys::PART_OF_LLM.1;
    let was_ours = || {
        (live.is_for(&owner.key) || is_guest)
            && value["metadata"]["annotations"][keys::APPLIED].is_string()
    };
    let noun = if Kind::OF_CACHES.contains(&owner.key.kind) {
        "cache"
    } else {
        "service"
    };
    let holder = match &live.controller {
        _ if live.belongs_to(&owner.key, &owner.uid) => return None,
        None if child.shared || was_ours() => return None,
        None => format!("was not made for this {noun}"),
        Some(uid) => {
            let other = value["metadata"]["ownerReferences"]
                .as_array()
                .and_then(|all| all.iter().find(|other| other["uid"] == *uid));
            let text = |field| {
                other
                    .and_then(|other| other[field].as_str())
                    .unwrap_or_default()
            };
            format!("is owned by {} {}", text("kind"), text("name"))
        }
    };
    Some(format!(
        "{} already exists and {holder}; it is left alone, so delete it or rename the {noun}",
        child.key
    ))
}

async fn prune(operator: &Operator, child: &Object) -> Result<Deed, Stop> {
    Ok(delete(operator, child).await?.then_some("Deleted"))
}

pub(super) async fn delete(operator: &Operator, child: &Object) -> Result<bool, ApiError> {
    operator.memory.contests.lock().forget(&child.key);
    delete_with(operator, child, "Background").await
}

/// The preconditions spare an object that was replaced, or given to another owner, since we saw it.
async fn delete_with(operator: &Operator, child: &Object, policy: &str) -> Result<bool, ApiError> {
    if child.terminating {
        return Ok(false);
    }
    let preconditions = json!({"uid": child.uid, "resourceVersion": child.resource_version});
    let options = json!({"preconditions": preconditions, "propagationPolicy": policy});
    let reply = operator
        .api
        .delete(&api::path(&child.key), &options)
        .await?;
    operator.metrics.wrote(child.key.kind, "delete");
    operator.cache.note_deleted(child);
    Ok(reply.is_some())
}
