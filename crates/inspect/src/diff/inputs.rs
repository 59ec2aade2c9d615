//! Sees manifests as `kubectl apply` would store them, defaults and all, by dry runs.

use salver_api::manifest::Document;
use salver_api::{Kind, field, keys, llm};
use salver_cluster::objects::{Manifest, Metadata, Partial};
use salver_plan::Key;
use serde_json::{Value, json};

use crate::error::{Doing, Error, Result};
use crate::reader::Reader;
use crate::survey::Survey;

/// Puts the manifests into the survey, and returns their keys.
pub(super) async fn assume(
    survey: &Survey<'_>,
    documents: Vec<Document>,
    namespace: &str,
) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    for document in documents {
        let mut value = document.to_value();
        let fail = |cause: String| {
            let place = document.origin.locate(&field::Path::default());
            Error::Input(format!("{place}: {cause}"))
        };
        let Some(key) = identify(&mut value, namespace).map_err(fail)? else {
            continue;
        };
        let stored = match dry_run(survey.reader, &key, value).await {
            // The error may quote the Secret's content.
            Err(Error::Request(..)) if key.kind == Kind::Secret => {
                return Err(fail(format!("the cluster refuses {key}")));
            }
            Err(Error::Request(_, error)) => return Err(fail(error.to_string())),
            stored => stored?,
        };
        survey.cache.insert(key.kind, stored);
        keys.push(key);
    }
    Ok(keys)
}

/// Converts a manifest to the version that is stored. `None` for a kind that no plan reads.
fn identify(value: &mut Value, default_namespace: &str) -> Result<Option<Key>, String> {
    let written = Manifest::of(value).kind.to_owned();
    let mut converted = Kind::OURS.iter().filter(|kind| kind.is_converted());
    if let Some(kind) = converted.find(|kind| kind.name() == written) {
        llm::convert::convert(value, kind.api_version())?;
    }
    let manifest = Manifest::of(value);
    let Some(kind) = Kind::find(manifest.api_version, manifest.kind) else {
        if manifest.api_version.starts_with(Kind::GROUP) {
            return Err("this kind or version does not exist; `salver check` says more".into());
        }
        return Ok(None);
    };
    let namespace = match manifest.namespace {
        "" => default_namespace,
        namespace => namespace,
    };
    let key = Key::new(kind, namespace, manifest.name);
    // Both go into the path of a request.
    let is_unsafe = |part: &str| part.contains(['/', '?', '%', '#', ' ']) || part == "..";
    if key.name.is_empty() || is_unsafe(&key.name) || is_unsafe(&key.namespace) {
        return Err("metadata.name is missing, or it or the namespace is not valid".into());
    }
    Ok(Some(key))
}

async fn dry_run(reader: &Reader, key: &Key, mut object: Value) -> Result<Value> {
    let client = reader.client.dry_run().strict();
    let Some(mut live) = reader.get_unmanaged(key).await? else {
        return client.create(key, &object).await.doing("create");
    };
    // What the last apply set is replaced. What others have set stays.
    let current = Metadata::of(&live);
    let last_applied = current.annotation(keys::LAST_APPLIED).unwrap_or_default();
    let last_applied: Partial = serde_json::from_str(last_applied).unwrap_or_default();
    let mut metadata = live["metadata"].take();
    for (field, old) in [
        ("labels", last_applied.metadata.labels),
        ("annotations", last_applied.metadata.annotations),
    ] {
        if let Some(Value::Object(all)) = metadata.get_mut(field) {
            all.retain(|key, _| !old.contains_key(key));
        }
        // These stay untyped, so that the API server judges a value that is no string.
        let new = object["metadata"][field].as_object();
        json_patch::merge(
            &mut metadata,
            &json!({field: new.cloned().unwrap_or_default()}),
        );
    }
    object["metadata"] = metadata;
    client.replace(key, &object).await.doing("replace")
}
