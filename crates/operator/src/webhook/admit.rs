//! The three admission webhooks, as functions of a request and the planner's view.

use k8s_openapi::api::core::v1::Pod;
use salver_api::convert::{FromJson, ToJson};
use salver_api::field::FieldError;
use salver_api::{Kind, keys};
use salver_cluster::parse::Unmanaged;
use salver_plan::{Key, View, admit, inject};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request {
    pub uid: String,
    #[serde(default)]
    namespace: String,
    /// Null for a deletion.
    #[serde(default, deserialize_with = "unmanaged")]
    object: Value,
    #[serde(default, deserialize_with = "unmanaged_if_any")]
    old_object: Option<Value>,
    #[serde(default)]
    options: Value,
}

/// No webhook reads or patches the managed fields, which are half of a review.
fn unmanaged<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Ok(Unmanaged::deserialize(deserializer)?.object)
}

fn unmanaged_if_any<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Ok(Some(unmanaged(deserializer)?).filter(|object| !object.is_null()))
}

#[derive(Default)]
pub(super) struct Allowed {
    pub patch: json_patch::Patch,
    pub warnings: Vec<FieldError>,
}

impl Request {
    /// The Status with which to deny it. A deletion is forbidden, as under KServe.
    pub fn denial(&self) -> Value {
        match self.object.is_null() {
            true => json!({"code": 403, "reason": "Forbidden"}),
            false => json!({"code": 400}),
        }
    }

    /// The kind to check the object as. A deletion, or a change of finalizers or of the operator's
    /// state, must pass whatever the rest looks like.
    fn checked_kind(&self) -> Option<Kind> {
        fn annotations(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
            object["metadata"]["annotations"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| *key != keys::STATE)
        }
        let object = &self.object;
        let parts = ["/spec", "/disabled", "/metadata/labels"];
        let is_same = self.old_object.as_ref().is_some_and(|old| {
            parts
                .iter()
                .all(|part| old.pointer(part) == object.pointer(part))
                && annotations(old).eq(annotations(object))
        });
        let is_exempt = is_same || !object["metadata"]["deletionTimestamp"].is_null();
        Kind::find(object["apiVersion"].as_str()?, object["kind"].as_str()?).filter(|_| !is_exempt)
    }

    /// Whether [`validate`] would plan anything.
    pub fn needs_validation(&self) -> bool {
        self.checked_kind().is_some() || self.deleted().is_some()
    }

    fn deleted(&self) -> Option<Key> {
        let old = self.old_object.as_ref().filter(|_| self.object.is_null())?;
        let kind = Kind::find(old["apiVersion"].as_str()?, old["kind"].as_str()?)?;
        // Its volumes and claims stay, and so do the files behind them.
        if Kind::OF_CACHES.contains(&kind) && self.options["propagationPolicy"] == "Orphan" {
            return None;
        }
        Some(Key::new(
            kind,
            &self.namespace,
            old["metadata"]["name"].as_str()?,
        ))
    }
}

fn joined(errors: &[FieldError]) -> String {
    errors
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join("; ")
}

pub(super) fn default(request: &Request, view: &View) -> Result<Allowed, String> {
    let Some(kind) = request.checked_kind() else {
        return Ok(Allowed::default());
    };
    let mut object = request.object.clone();
    request
        .old_object
        .iter()
        .for_each(|old| admit::refit_resources(&mut object, old, view));
    admit::default(kind, &mut object, view).map_err(|errors| joined(&errors))?;
    match request
        .old_object
        .as_ref()
        .map(|old| old["metadata"]["annotations"].get(keys::STATE))
    {
        None => {
            admit::note_restore(kind, &mut object, view);
            admit::set_first_finalizer(kind, &mut object);
        }
        // An edit that replaces the whole object must not lose it, nor bring back the one of an old
        // export.
        Some(Some(state)) => object["metadata"]["annotations"][keys::STATE] = state.clone(),
        Some(None) => {}
    }
    Ok(Allowed {
        patch: json_patch::diff(&request.object, &object),
        ..Allowed::default()
    })
}

pub(super) fn validate(request: &Request, view: &View) -> Result<Allowed, String> {
    let findings = match (request.checked_kind(), request.deleted()) {
        (Some(kind), _) => {
            admit::validate(kind, &request.object, request.old_object.as_ref(), view)
        }
        (_, Some(key)) => admit::validate_deletion(&key, view),
        _ => return Ok(Allowed::default()),
    };
    match findings {
        admit::Findings { errors, warnings } if errors.is_empty() => Ok(Allowed {
            warnings,
            ..Allowed::default()
        }),
        findings => Err(joined(&findings.errors)),
    }
}

pub(super) fn inject(request: &Request, view: &View) -> Result<Allowed, String> {
    let mut pod = Pod::from_json(&request.object)
        .map_err(|error| format!("the pod is malformed: {error}"))?;
    // Both sides of the diff lack the fields that our types do not know, so the patch leaves those
    // alone.
    let before = pod.to_json();
    inject::inject(&mut pod, &request.namespace, view).map_err(|failure| failure.message)?;
    Ok(Allowed {
        patch: json_patch::diff(&before, &pod.to_json()),
        ..Allowed::default()
    })
}
