//! The URL at which an InferenceService takes a request for a prediction.

use k8s_openapi::api::core::v1::Container;
use salver_api::inference_service::InferenceService;
use salver_api::runtime::Runtime;
use salver_api::{Kind, Reason, keys};

use crate::core::pod::{ContainerExt, PodExt, given, model_name_flag};
use crate::core::{Key, PlanFailure, Result, View};

pub(crate) fn url(namespace: &str, name: &str, view: &View) -> Result<String> {
    let key = Key::new(Kind::InferenceService, namespace, name);
    let missing = || {
        PlanFailure::new(
            Reason::InferenceServiceNotFound,
            format!("a step names {key}, which does not exist"),
        )
    };
    let service = view
        .get(&key)
        .ok_or_else(missing)?
        .shared::<InferenceService>()?;
    let address = service
        .status
        .as_ref()
        .and_then(|status| given(&status.address.as_ref()?.url));
    let address = address.ok_or_else(|| {
        PlanFailure::new(
            Reason::InferenceServiceNotReady,
            format!("a step names {key}, which is not ready"),
        )
    })?;
    let model = model_name(&service).unwrap_or(name);
    Ok(match protocol(&service, view)?.as_str() {
        "v1" => format!("{address}/v1/models/{model}:predict"),
        "v2" => format!("{address}/v2/models/{model}/infer"),
        _ => address.to_owned(),
    })
}

fn transformer(service: &InferenceService) -> Option<&Container> {
    service
        .spec
        .transformer
        .as_ref()?
        .component
        .pod
        .containers
        .first()
}

/// The protocol of the first container that a request reaches. It is empty for a multi-model
/// server, which has no single path.
fn protocol(service: &InferenceService, view: &View) -> Result<String> {
    let of_container = |container: Option<&Container>| {
        container
            .and_then(|it| it.var("PROTOCOL"))
            .unwrap_or("v1")
            .into()
    };
    let predictor = &service.spec.predictor;
    if service.spec.transformer.is_some() {
        return Ok(of_container(transformer(service)));
    }
    if predictor.is_multi_model() {
        return Ok(String::new());
    }
    let Some((_, server)) = predictor.servers().next() else {
        let pod = &predictor.component.pod;
        return Ok(of_container(
            pod.container(keys::TRANSFORMER_CONTAINER)
                .or(pod.containers.first()),
        ));
    };
    let own = given(&server.protocol_version).unwrap_or("v1").to_owned();
    // A named runtime's first protocol beats the service's own, as in KServe. Existing callers send
    // bodies in that protocol.
    let Some(runtime) = predictor
        .model
        .as_ref()
        .and_then(|model| given(&model.runtime))
    else {
        return Ok(own);
    };
    let scopes = [Kind::ServingRuntime, Kind::ClusterServingRuntime];
    let found = scopes
        .into_iter()
        .find_map(|kind| view.get(&Key::new(kind, service.namespace(), runtime)));
    let unusable = |what| {
        PlanFailure::new(
            Reason::InferenceServiceNotReady,
            format!("the runtime {runtime} of {} {what}", service.name()),
        )
    };
    let runtime = found
        .ok_or_else(|| unusable("does not exist"))?
        .shared::<Runtime>()?;
    match runtime.spec.protocols() {
        [] => Ok(own),
        spoken => (spoken
            .iter()
            .find(|protocol| ["v1", "v2"].contains(&protocol.as_str()))
            .cloned())
        .ok_or_else(|| unusable("speaks neither v1 nor v2, so a graph cannot call it")),
    }
}

/// The name that a server was given for its model, if it was given one.
fn model_name(service: &InferenceService) -> Option<&str> {
    let predictor = &service.spec.predictor;
    transformer(service)
        .and_then(model_name_flag)
        .or_else(|| match &predictor.model {
            Some(model) => {
                let server = &model.server.container;
                server
                    .var("MLSERVER_MODEL_NAME")
                    .filter(|name| !name.is_empty())
                    .or_else(|| model_name_flag(server))
            }
            None => predictor
                .component
                .pod
                .containers
                .first()
                .and_then(model_name_flag),
        })
}
