//! Sees manifests as `kubectl apply` would store them, defaults and all, by dry runs.

use salver_api::manifest::Document;
use salver_api::{Kind, field, keys, llm};
use salver_operator::api;
use salver_plan::Key;
use serde_json::{Value, json};

use crate::error::Doing;
use crate::survey::Survey;
use crate::{Error, Result, Session, text};

/// Returns their keys.
pub(super) async fn assume(
    session: &Session,
    survey: &Survey,
    documents: Vec<Document>,
    namespace: &str,
) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    for document in documents {
        let mut value = document.to_value();
        let fail = |cause: &dyn std::fmt::Display| {
            Error::Input(format!(
                "{}: {cause}",
                document.origin.locate(&field::Path::default())
            ))
        };
        let converted = Kind::OURS
            .iter()
            .find(|kind| kind.is_converted() && value["kind"] == kind.name());
        if let Some(kind) = converted {
            llm::convert::convert(&mut value, kind.api_version()).map_err(|cause| fail(&cause))?;
        }
        let Some(kind) = Kind::find(text(&value["apiVersion"]), text(&value["kind"])) else {
            if text(&value["apiVersion"]).starts_with(Kind::GROUP) {
                return Err(fail(
                    &"this kind or version does not exist; `salver check` says more",
                ));
            }
            continue;
        };
        let metadata = &value["metadata"];
        let key = Key::new(
            kind,
            metadata["namespace"]
                .as_str()
                .filter(|it| !it.is_empty())
                .unwrap_or(namespace),
            text(&metadata["name"]),
        );
        // They go into the path of a request.
        if key.name.is_empty()
            || [&key.name, &key.namespace]
                .iter()
                .any(|part| part.contains(['/', '?', '%', '#', ' ']) || *part == "..")
        {
            return Err(fail(
                &"metadata.name is missing, or it or the namespace is not valid",
            ));
        }
        let stored = match dry_run(session, &key, value).await {
            // A refusal may quote what it refuses.
            Err(Error::Request(..)) if kind == Kind::Secret => {
                return Err(fail(&format!("the cluster refuses {key}")));
            }
            Err(Error::Request(_, error)) => return Err(fail(&error)),
            stored => stored?,
        };
        survey.cache.insert(kind, stored);
        keys.push(key);
    }
    Ok(keys)
}

async fn dry_run(session: &Session, key: &Key, mut object: Value) -> Result<Value> {
    let query = "?dryRun=All&fieldValidation=Strict";
    let Some(live) = session.read(&api::path(key)).await? else {
        return session
            .api
            .create(
                &format!("{}{query}", api::collection(key.kind, &key.namespace)),
                &object,
            )
            .await
            .doing("create");
    };
    // What the last apply set is replaced. What others have set stays.
    let last: Value =
        serde_json::from_str(text(&live["metadata"]["annotations"][keys::LAST_APPLIED]))
            .unwrap_or_default();
    let mut metadata = live["metadata"].clone();
    for field in ["labels", "annotations"] {
        if let Some(all) = metadata.get_mut(field).and_then(Value::as_object_mut) {
            all.retain(|key, _| last["metadata"][field][key].is_null());
        }
        json_patch::merge(
            &mut metadata,
            &json!({field: object["metadata"][field].as_object().cloned().unwrap_or_default()}),
        );
    }
    object["metadata"] = metadata;
    session
        .api
        .replace(&format!("{}{query}", api::path(key)), &object)
        .await
        .doing("replace")
}
