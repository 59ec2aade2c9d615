//! What writing or pruning one child would do.

use salver_api::{Kind, keys};
use salver_operator::api::{self, MANAGER};
use salver_operator::{covers, holder, stamped};
use salver_plan::{Child, Key, Object};
use serde_json::{Value, json};

use super::{Action, Change, fields};
use crate::error::Doing;
use crate::survey::Survey;
use crate::{Result, Session};

const TEMPLATES: [&str; 2] = ["spec.template.", "spec.leaderWorkerTemplate."];

fn has_pods(kind: Kind, live: &Value) -> bool {
    matches!(
        kind,
        Kind::Deployment | Kind::LeaderWorkerSet | Kind::KnativeService
    ) && live["spec"]["replicas"] != 0
}

fn plain(key: Key, action: Action) -> Change {
    Change {
        key,
        action,
        restarts: false,
        fields: Vec::new(),
        cause: None,
    }
}

pub(super) fn deletion(survey: &Survey, key: Key) -> Change {
    let live = survey
        .cache
        .get(&key)
        .and_then(|live| live.decode().ok())
        .unwrap_or_default();
    Change {
        restarts: has_pods(key.kind, &live),
        ..plain(key, Action::Delete)
    }
}

pub(super) async fn change(
    session: &Session,
    survey: &Survey,
    owner: &Object,
    child: &Child,
) -> Result<Option<Change>> {
    let (key, path, mut wanted) = (
        &child.key,
        api::path(&child.key),
        stamped(child.to_json(), child, owner),
    );
    let known = survey.cache.get(key);
    if let Some(mut cached) = known
        .as_ref()
        .and_then(|known| known.decode::<Value>().ok())
    {
        (cached["apiVersion"], cached["kind"]) =
            (wanted["apiVersion"].clone(), wanted["kind"].clone());
        if covers(&cached, &wanted) {
            return Ok(None);
        }
    }
    let conflict = |cause| {
        Ok(Some(Change {
            cause: Some(cause),
            ..plain(key.clone(), Action::Conflict)
        }))
    };
    let (dry_run, refused) = (format!("{path}?dryRun=All"), |error| {
        format!("the API server would refuse {key}: {error}")
    });
    let Some(live) = session.read(&path).await? else {
        // A Secret has no content until it is written.
        let tried = if key.kind == Kind::Secret {
            Ok(Value::Null)
        } else {
            session.api.apply(&dry_run, MANAGER, &wanted).await
        };
        return match tried {
            Err(error) if matches!(error.code, 400 | 422) => conflict(refused(error)),
            _ => Ok(Some(plain(key.clone(), Action::Create))),
        };
    };
    let object = known.unwrap_or_else(|| Object::new(key.kind, live.clone()).into());
    if let Some(cause) = holder(child, owner, &object, &object.decode().unwrap_or_default()) {
        return conflict(cause);
    }
    // Its content is never shown.
    if key.kind == Kind::Secret {
        return Ok(child
            .certify
            .as_ref()
            .map(|_| plain(key.clone(), Action::Update)));
    }
    if wanted["spec"].is_object()
        && wanted["spec"]["replicas"].is_null()
        && live["spec"]["replicas"].is_number()
    {
        wanted["spec"]["replicas"] = live["spec"]["replicas"].clone();
    }
    let after =
        if key.kind == Kind::Deployment && live["spec"]["selector"] != wanted["spec"]["selector"] {
            // The operator would make it anew, which a dry run can try only under another name.
            wanted["metadata"]["name"] = json!(format!("{}-dry-run", key.name));
            session
                .api
                .create(
                    &format!("{}?dryRun=All", api::collection(key.kind, &key.namespace)),
                    &wanted,
                )
                .await
        } else if survey.unadopted.contains_key(key) {
            session
                .api
                .replace(&dry_run, &replaced(&live, &wanted))
                .await
        } else {
            session.api.apply(&dry_run, MANAGER, &wanted).await
        };
    let after = match after {
        Err(error) if matches!(error.code, 400 | 422) => return conflict(refused(error)),
        after => after.doing(format!("try a change to {key}"))?,
    };
    let fields = fields::between(
        &comparable(live.clone(), &owner.key),
        &comparable(after, &owner.key),
    );
    let in_template = |field: &fields::Field| {
        TEMPLATES
            .iter()
            .any(|template| field.path.starts_with(template))
    };
    let restarts = has_pods(key.kind, &live) && fields.iter().any(in_template);
    Ok((!fields.is_empty()).then(|| Change {
        restarts,
        fields,
        ..plain(key.clone(), Action::Update)
    }))
}

/// What an apply would leave once KServe's fields are Salver's. Before that, an apply would remove
/// nothing.
fn replaced(live: &Value, wanted: &Value) -> Value {
    let (mut object, mut metadata) = (wanted.clone(), live["metadata"].clone());
    json_patch::merge(&mut metadata, &wanted["metadata"]);
    metadata["resourceVersion"] = Value::Null;
    // Only the built-in kinds may be replaced whatever their version, and only theirs changes
    // often.
    if live["kind"] != Kind::Deployment.name()
        && live["kind"] != Kind::HorizontalPodAutoscaler.name()
    {
        metadata["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    }
    object["metadata"] = metadata;
    if let Some(stamp) =
        live["spec"]["template"]["metadata"]["annotations"].get(keys::RESTART_STAMP)
    {
        object["spec"]["template"]["metadata"]["annotations"][keys::RESTART_STAMP] = stamp.clone();
    }
    object
}

/// Without what the API server keeps, and without Salver's own bookkeeping.
fn comparable(mut object: Value, owner: &Key) -> Value {
    let mut metadata = json!({"labels": object["metadata"]["labels"], "annotations": object["metadata"]["annotations"]});
    let badges = json!(salver_plan::handover::badges(owner));
    for field in ["labels", "annotations"] {
        let is_shown =
            |key: &String| badges[field][key].is_null() && !key.starts_with(keys::SALVER_PREFIX);
        metadata[field]
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.retain(|key, _| is_shown(key)));
    }
    object["metadata"] = metadata;
    object
        .as_object_mut()
        .into_iter()
        .for_each(|all| all.retain(|field, _| field != "status" && !field.starts_with("salver")));
    object
}
