//! Admission: what happens to an object between `kubectl apply` and storage.

mod annotations;
mod pod;
mod trial;

use regex::Regex;
use salver_api::convert::{FromJson, ToJson};
use salver_api::field::{FieldError, Path};
use salver_api::inference_service::InferenceService;
use salver_api::schema::Schema;
use salver_api::storage_container::StorageContainer;
use salver_api::{Kind, gateway};
use serde::Deserialize;
use serde_json::{Value, json};

pub use crate::core::Findings;
use crate::core::{Key, View};
pub use crate::gateway::note_restore;
pub use crate::inference_service::defaults::refit_resources;
use crate::{api_key, graph, inference_service, llm, model_cache, release, runtime, trained_model};

/// Checks `object` against its kind's full schema, and fills in its defaults.
pub fn default(kind: Kind, object: &mut Value, view: &View) -> Result<(), Vec<FieldError>> {
    let (Some(schema), Some(fields)) = (Schema::of_kind(kind), object.as_object_mut()) else {
        return Ok(());
    };
    // Users do not write the status, so it is not checked.
    let status = fields.remove("status");
    let mut errors = schema.conform(object);
    if object.get("spec").is_none() && !kind.is_converted() && errors.is_empty() {
        errors.push(Path::of("spec").error("is required"));
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    if kind == Kind::InferenceService {
        schema.canonicalize(object);
        let mut service: InferenceService = typed(object).map_err(|error| vec![error])?;
        service.status = status
            .as_ref()
            .and_then(|status| FromJson::from_json(status).ok());
        inference_service::defaults::apply(&mut service, view);
        object["spec"] = service.spec.to_json();
        drop_empty_containers(&mut object["spec"]);
        for (field, entries) in [
            ("labels", service.metadata.labels),
            ("annotations", service.metadata.annotations),
        ] {
            if let Some(entries) = entries {
                object["metadata"][field] = json!(entries);
            }
        }
    }
    if kind == Kind::LlmService {
        schema.canonicalize(object);
        llm::defaults::apply(object, view);
    }
    if kind == Kind::TrainedModel {
        trained_model::drop_owner(object);
    }
    if let Some(status) = status {
        object["status"] = status;
    }
    Ok(())
}

/// Gives a new LLM service its finalizer, which saves the operator a write.
///
/// An InferenceService's finalizer has no domain, so kubectl would print a warning on creation. The
/// operator adds that one later.
pub fn set_first_finalizer(kind: Kind, object: &mut Value) {
    let Some(ours) = kind.finalizer().filter(|_| Kind::ROUTED.contains(&kind)) else {
        return;
    };
    let mut finalizers =
        Vec::<String>::deserialize(&object["metadata"]["finalizers"]).unwrap_or_default();
    finalizers.retain(|name| name != ours);
    finalizers.extend(ours.contains('/').then(|| ours.to_owned()));
    if !finalizers.is_empty() || object["metadata"]["finalizers"].is_array() {
        object["metadata"]["finalizers"] = json!(finalizers);
    }
}

/// k8s-openapi always writes a pod's `containers`, even where a runtime supplies them.
fn drop_empty_containers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_containers),
        Value::Object(fields) => {
            fields.retain(|name, field| name != "containers" || *field != json!([]));
            fields.values_mut().for_each(drop_empty_containers);
        }
        _ => {}
    }
}

/// Validates a defaulted object. `old` is the one that it replaces.
pub fn validate(kind: Kind, object: &Value, old: Option<&Value>, view: &View) -> Findings {
    let mut findings = Findings::default();
    let result = match kind {
        Kind::InferenceService => typed(object).map(|service| {
            inference_service::validate::validate(
                &service,
                old.and_then(|old| typed(old).ok()).as_ref(),
                view,
                &mut findings,
            );
        }),
        Kind::ServingRuntime | Kind::ClusterServingRuntime => typed(object).map(|new| {
            runtime::validate(
                kind,
                &new,
                old.and_then(|old| typed(old).ok()).as_ref(),
                view,
                &mut findings,
            );
        }),
        Kind::ClusterStorageContainer => {
            typed(object).map(|container| storage_container(&container, &mut findings))
        }
        Kind::LlmService => typed(object).map(|service| {
            llm::validate::service(
                &service,
                old.and_then(|old| typed(old).ok()).as_ref(),
                view,
                &mut findings,
            );
        }),
        Kind::LlmConfig => typed(object).map(|config| {
            llm::config::validate(
                &config,
                old.and_then(|old| typed(old).ok()).as_ref(),
                view,
                &mut findings,
            );
        }),
        Kind::TrainedModel => canonical(kind, object).map(|model| {
            trained_model::validate::validate(
                &model,
                old.and_then(|old| canonical(kind, old).ok()).as_ref(),
                &mut findings,
            );
        }),
        Kind::ModelCache | Kind::NamespaceModelCache => canonical(kind, object).map(|cache| {
            let old = old.and_then(|old| canonical(kind, old).ok());
            model_cache::validate::cache(kind, &cache, old.as_ref(), view, &mut findings);
        }),
        Kind::Graph => canonical(kind, object)
            .map(|new| graph::validate::validate(&new, old.is_none(), view, &mut findings)),
        Kind::ApiKey => typed(object).map(|key| {
            let old = old.and_then(|old| typed(old).ok());
            api_key::validate(&key, old.as_ref(), view, &mut findings);
        }),
        Kind::RolloutPolicy => {
            typed(object).map(|policy| release::policy::validate(&policy, &mut findings))
        }
        Kind::NodeGroup => canonical(kind, object)
            .map(|group| model_cache::validate::node_group(&group, &mut findings)),
        _ => Ok(()),
    };
    findings.errors.extend(result.err());
    if let Some(schema) = Schema::of_kind(kind) {
        findings.warnings.extend(schema.unknown_fields(object));
    }
    annotations::check(object, old, &mut findings);
    // An object that was admitted under laxer rules can still be stopped or labelled.
    if findings.errors.is_empty() && old.is_none_or(|old| old["spec"] != object["spec"]) {
        trial::check(kind, object, view, &mut findings);
    } else if findings.errors.is_empty() && old.is_some_and(|old| access(old) != access(object)) {
        trial::check_protection(kind, object, view, &mut findings);
    }
    findings
}

/// The annotations that bear on whether it is protected.
fn access(object: &Value) -> [&Value; 3] {
    [gateway::AUTH, gateway::ENABLE_AUTH, gateway::ENABLED]
        .map(|key| &object["metadata"]["annotations"][key])
}

/// Validates the deletion of an object.
pub fn validate_deletion(key: &Key, view: &View) -> Findings {
    let mut findings = Findings::default();
    match key.kind {
        Kind::LlmConfig => llm::config::validate_deletion(key, view, &mut findings),
        Kind::ModelCache | Kind::NamespaceModelCache => {
            model_cache::validate::deletion(key, view, &mut findings)
        }
        Kind::NodeGroup => model_cache::validate::group_deletion(key, view, &mut findings),
        _ => {}
    }
    findings
}

fn storage_container(container: &StorageContainer, findings: &mut Findings) {
    for (index, format) in container.spec.supported_uri_formats.iter().enumerate() {
        if let Some(Err(error)) = format.regex.as_deref().map(Regex::new) {
            let path = Path::of("spec.supportedUriFormats")
                .index(index)
                .key("regex");
            findings.reject(
                &path,
                format!(
                    "is no regular expression: {}",
                    error.to_string().lines().last().unwrap_or_default()
                ),
            );
        }
    }
}

/// For the kinds that are stored as written, where a quantity may be a number.
fn canonical<T: FromJson>(kind: Kind, object: &Value) -> Result<T, FieldError> {
    typed(&crate::core::object::canonical(kind, object.clone()))
}

fn typed<T: FromJson>(object: &Value) -> Result<T, FieldError> {
    T::from_json(object).map_err(|error| Path::default().error(error.to_string()))
}
