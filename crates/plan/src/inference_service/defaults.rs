//! What admission fills in.

use k8s_openapi::api::core::v1::Container;
use salver_api::config::{Explainers, Security, ServiceRules};
use salver_api::inference_service::{
    Component, InferenceService, Mode, Model, ModelFormat, Predictor,
};
use salver_api::json::text;
use salver_api::keys;
use serde_json::{Value, json};

use super::{context, resolve};
use crate::core::{View, merge};
use crate::model_cache;

pub(crate) fn apply(service: &mut InferenceService, view: &View) {
    let annotated = service.annotation(keys::DEPLOYMENT_MODE).map(Mode::parse);
    // Knative is what a service with no annotation has always meant, and writing it would change
    // its pod template.
    let mode = annotated.unwrap_or_else(|| {
        Some(context::mode(service, view)).filter(|mode| *mode != Mode::Knative)
    });
    let (spec, annotations) = (&mut service.spec, &mut service.metadata.annotations);
    if let Some(mode) = mode {
        annotations
            .get_or_insert_default()
            .insert(keys::DEPLOYMENT_MODE.to_owned(), mode.as_str().to_owned());
    }
    if annotated != Some(Some(Mode::ModelMesh)) {
        predictor(&mut spec.predictor, view);
        if let Some(model) = spec
            .predictor
            .model
            .as_ref()
            .filter(|model| !model.model_format.name.is_empty())
        {
            annotations
                .get_or_insert_default()
                .entry(keys::MODEL_FORMAT.to_owned())
                .or_insert(model.model_format.name.clone());
        }
    }
    if let Some(container) = spec
        .transformer
        .as_mut()
        .and_then(|transformer| transformer.component.pod.containers.first_mut())
    {
        main_container(container, view);
    }
    if let Some(tracing) = &mut spec.tracing {
        tracing.fill_defaults();
    }
    if let Some(explainer) = &mut spec.explainer {
        match (
            &mut explainer.art,
            explainer.component.pod.containers.first_mut(),
        ) {
            (Some(art), None) => {
                art.runtime_version.get_or_insert_with(|| {
                    view.config::<Explainers>()
                        .art
                        .default_image_version
                        .clone()
                });
                main_container(&mut art.container, view);
            }
            (None, Some(container)) => main_container(container, view),
            _ => {}
        }
    }
    if !view.config::<Security>().auto_mount_service_account_token {
        let others = spec
            .transformer
            .iter_mut()
            .map(|t| &mut t.component)
            .chain(spec.explainer.iter_mut().map(|e| &mut e.component));
        for Component { pod, .. } in others.chain([&mut spec.predictor.component]) {
            pod.automount_service_account_token.get_or_insert(false);
        }
    }
    // A cache holds a confidential model as it is stored, and only the initializer decrypts.
    let is_confidential = spec
        .predictor
        .servers()
        .any(|(_, server)| server.confidential.as_ref().is_some_and(|c| c.enabled));
    let uri = resolve::storage_uri(&spec.predictor).filter(|_| !is_confidential);
    model_cache::note_match(&mut service.metadata, uri.unwrap_or_default(), view);
}

/// Turns a legacy key such as `sklearn:` into `model`.
pub(super) fn modernize(predictor: &mut Predictor) {
    let Some((format, mut server)) = predictor.legacy.take_first() else {
        return;
    };
    if matches!(format, "triton" | "onnx" | "huggingface") {
        server.protocol_version.get_or_insert("v2".to_owned());
    }
    let model_format = ModelFormat {
        name: format.to_owned(),
        version: None,
    };
    predictor.model = Some(Box::new(Model {
        model_format,
        runtime: None,
        server,
    }));
}

fn predictor(predictor: &mut Predictor, view: &View) {
    modernize(predictor);
    match (
        &mut predictor.model,
        predictor.component.pod.containers.as_mut_slice(),
    ) {
        (Some(model), _) if matches!(model.model_format.name.as_str(), "triton" | "vLLM") => {
            model.server.protocol_version.get_or_insert("v2".to_owned());
        }
        (None, [first]) => main_container(first, view),
        (None, [first, ..]) if first.name.is_empty() => main_container(first, view),
        (None, [first, ..]) => resources(first, view),
        _ => {}
    }
}

fn main_container(container: &mut Container, view: &View) {
    keys::MAIN_CONTAINER.clone_into(&mut container.name);
    resources(container, view);
}

fn resources(container: &mut Container, view: &View) {
    let defaults = Container {
        resources: Some(view.config::<ServiceRules>().resource.requirements()),
        ..Container::default()
    };
    let own = Container {
        resources: container.resources.clone(),
        ..Container::default()
    };
    container.resources =
        merge::over(&defaults, &own).map_or(own.resources, |merged: Container| merged.resources);
}

/// Takes out of an update the requests and limits that an earlier defaulting stored, where they
/// conflict with what it changes. They are then filled in anew.
pub fn refit_resources(service: &mut Value, old: &Value, view: &View) {
    let applied = text(&service["metadata"]["annotations"][keys::LAST_APPLIED]);
    let applied: Value = serde_json::from_str(applied).unwrap_or_default();
    for container in [
        "predictor/containers/0",
        "transformer/containers/0",
        "explainer/containers/0",
        "explainer/art",
    ] {
        let pointer = format!("/spec/{container}/resources");
        let Some((new, old)) = service.pointer_mut(&pointer).zip(old.pointer(&pointer)) else {
            continue;
        };
        let defaults = json!(view.config::<ServiceRules>().resource.requirements());
        let (written, updated) = (
            applied.pointer(&pointer).unwrap_or(&Value::Null),
            new.clone(),
        );
        let mut fitted = json!({"resources": old});
        merge::give_way(&mut fitted, &json!({"resources": updated}));
        for (list, other) in [("requests", "limits"), ("limits", "requests")] {
            let is_stale = |name: &str, amount: &Value| {
                let may_be_ours = [&defaults[list][name], &old[other][name]].contains(&amount);
                let is_left =
                    old[list][name] == *amount && old[other][name] != updated[other][name];
                let conflicts = fitted["resources"][list][name] != *amount;
                may_be_ours
                    && !defaults[list][name].is_null()
                    && written[list][name].is_null()
                    && is_left
                    && conflicts
            };
            let amounts = new.get_mut(list).and_then(Value::as_object_mut);
            amounts
                .into_iter()
                .for_each(|all| all.retain(|name, amount| !is_stale(name, amount)));
        }
    }
}
