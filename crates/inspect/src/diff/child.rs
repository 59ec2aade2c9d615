//! What writing or pruning one child would do. Children are of any kind, so they stay untyped here.

use salver_api::{Kind, StringMap, keys};
use salver_cluster::ApiError;
use salver_cluster::compare::{covers, ownership_conflict, stamped};
use salver_cluster::names::MANAGER;
use salver_cluster::objects::Metadata;
use salver_plan::{Child, Key, Object, handover};
use serde_json::{Value, json};

use super::fields::{self, Field};
use super::report::{Action, Change};
use crate::error::{Doing, Result};
use crate::survey::Survey;

const TEMPLATES: [&str; 2] = ["spec.template.", "spec.leaderWorkerTemplate."];
const SELECTOR: &str = "/spec/selector";
/// Knative's webhook sets it to whoever makes the dry run.
const LAST_MODIFIER: &str = "serving.knative.dev/lastModifier";

fn replicas(object: &Value) -> Option<i64> {
    object.pointer("/spec/replicas")?.as_i64()
}

fn has_pods(kind: Kind, live: &Value) -> bool {
    let workloads = [
        Kind::Deployment,
        Kind::LeaderWorkerSet,
        Kind::KnativeService,
    ];
    workloads.contains(&kind) && replicas(live) != Some(0)
}

pub(super) fn deletion(survey: &Survey, key: &Key) -> Change {
    let live = survey.cache.get(key).and_then(|live| live.decode().ok());
    Change {
        restarts: has_pods(key.kind, &live.unwrap_or_default()),
        ..Change::new(key, Action::Delete)
    }
}

pub(super) async fn change(
    survey: &Survey<'_>,
    owner: &Object,
    child: &Child,
) -> Result<Option<Change>> {
    let key = &child.key;
    let wanted = stamped(child.to_json(), child, owner);
    let cached = survey.cache.get(key);
    if cached.as_ref().is_some_and(|it| is_current(it, &wanted)) {
        return Ok(None);
    }
    let Some(live) = survey.reader.get_unmanaged(key).await? else {
        return Ok(Some(creation(survey, key, &wanted).await));
    };
    let object = cached.unwrap_or_else(|| Object::new(key.kind, live.clone()).into());
    if let Some(cause) = ownership_conflict(child, owner, &object) {
        return Ok(Some(Change::conflict(key, cause)));
    }
    // A Secret's content is never shown.
    if key.kind == Kind::Secret {
        let is_reissued = child.certify.is_some();
        return Ok(is_reissued.then(|| Change::new(key, Action::Update)));
    }
    let after = match try_update(survey, key, &live, wanted).await {
        Err(error) if error.is_invalid() => return Ok(Some(rejection(key, &error))),
        after => after.doing(format!("try a change to {key}"))?,
    };
    let has_pods = has_pods(key.kind, &live);
    let fields = fields::between(
        &comparable(live, &owner.key),
        &comparable(after, &owner.key),
    );
    let in_template = |field: &Field| TEMPLATES.iter().any(|it| field.path.starts_with(it));
    Ok((!fields.is_empty()).then(|| Change {
        restarts: has_pods && fields.iter().any(in_template),
        fields,
        ..Change::new(key, Action::Update)
    }))
}

fn is_current(cached: &Object, wanted: &Value) -> bool {
    let kind = cached.key.kind;
    cached.decode().is_ok_and(|mut value: Value| {
        let type_meta = json!({"apiVersion": kind.api_version(), "kind": kind.name()});
        json_patch::merge(&mut value, &type_meta);
        covers(&value, wanted)
    })
}

fn rejection(key: &Key, error: &ApiError) -> Change {
    Change::conflict(key, format!("the API server would refuse {key}: {error}"))
}

async fn creation(survey: &Survey<'_>, key: &Key, wanted: &Value) -> Change {
    // A Secret has no content until it is written, so there is nothing to try.
    if key.kind != Kind::Secret
        && let Err(error) = survey
            .reader
            .client
            .dry_run()
            .apply(key, MANAGER, wanted)
            .await
        && error.is_invalid()
    {
        return rejection(key, &error);
    }
    Change::new(key, Action::Create)
}

/// The object as the API server would store it after the operator's write.
async fn try_update(
    survey: &Survey<'_>,
    key: &Key,
    live: &Value,
    mut wanted: Value,
) -> Result<Value, ApiError> {
    let client = survey.reader.client.dry_run();
    if let Some(count) = replicas(live)
        && let Some(Value::Object(spec)) = wanted.get_mut("spec")
    {
        spec.entry("replicas").or_insert(count.into());
    }
    if key.kind == Kind::Deployment && live.pointer(SELECTOR) != wanted.pointer(SELECTOR) {
        // The operator would recreate it, which a dry run can try only under another name.
        let name = format!("{}-dry-run", key.name);
        json_patch::merge(&mut wanted, &json!({"metadata": {"name": name}}));
        client.create(key, &wanted).await
    } else if survey.unadopted.contains_key(key) {
        client
            .replace(key, &replacement(key.kind, live, wanted))
            .await
    } else {
        client.apply(key, MANAGER, &wanted).await
    }
}

/// What an apply would leave once KServe's fields are Salver's. Before that, an apply would remove
/// nothing.
fn replacement(kind: Kind, live: &Value, mut wanted: Value) -> Value {
    let mut metadata = live["metadata"].clone();
    json_patch::merge(&mut metadata, &wanted["metadata"]);
    // These change too often for a version to stay current, and may be replaced without one.
    if matches!(kind, Kind::Deployment | Kind::HorizontalPodAutoscaler) {
        json_patch::merge(&mut metadata, &json!({"resourceVersion": null}));
    }
    wanted["metadata"] = metadata;
    let annotations = live.pointer("/spec/template/metadata/annotations");
    if let Some(stamp) = annotations.and_then(|all| all.get(keys::RESTART_STAMP)) {
        let template = json!({"metadata": {"annotations": {keys::RESTART_STAMP: stamp}}});
        json_patch::merge(&mut wanted, &json!({"spec": {"template": template}}));
    }
    wanted
}

/// The object without what the API server maintains, and without Salver's own bookkeeping.
fn comparable(mut object: Value, owner: &Key) -> Value {
    let shown = |mut all: StringMap, ours: Option<StringMap>| {
        let ours = ours.unwrap_or_default();
        all.retain(|key, _| !ours.contains_key(key) && !key.starts_with(keys::SALVER_PREFIX));
        all.remove(LAST_MODIFIER);
        all
    };
    let metadata = Metadata::of(&object);
    let badges = handover::identifying_metadata(owner);
    let metadata = json!({
        "labels": shown(metadata.labels, badges.labels),
        "annotations": shown(metadata.annotations, badges.annotations),
    });
    if let Value::Object(fields) = &mut object {
        fields.insert("metadata".to_owned(), metadata);
        fields.retain(|field, _| field != "status" && !field.starts_with("salver"));
    }
    object
}
