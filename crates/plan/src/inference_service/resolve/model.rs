//! The pod of a predictor that has a `model`: its runtime's, with the service's own fields merged in.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::convert::{FromJson, ToJson};
use salver_api::extended::Extended;
use salver_api::inference_service::Model;
use salver_api::keys;
use salver_api::runtime::RuntimePod;
use serde_json::json;

use crate::core::go_template::Data;
use crate::core::pod::{ContainerExt, PodExt, given};
use crate::core::{PlanFailure, Result, gpu, merge};
use crate::runtime::Chosen;

pub(super) fn model_pod(
    mut model: Model,
    own: &Extended<PodSpec>,
    chosen: &Chosen,
    metadata: &mut ObjectMeta,
) -> Result<Extended<PodSpec>> {
    adapt_to_server(&mut model, chosen.server_type(), metadata);
    let runtime = &chosen.runtime.spec.pod;
    let data = Data::new(&json!({
        "Name": metadata.name,
        "Namespace": metadata.namespace,
        "UID": metadata.uid,
        "Generation": metadata.generation,
        "Labels": metadata.labels.clone().unwrap_or_default(),
        "Annotations": metadata.annotations.clone().unwrap_or_default(),
    }));
    let (mut pod, main) =
        over_runtime(runtime, own, keys::MAIN_CONTAINER, &model.server.container)?;
    let mut main = expand(&main, &data)?;
    choose_image(
        &mut main,
        given(&model.server.runtime_version),
        chosen.server_type(),
    );
    let is_transformer = |container: &&Container| container.name == keys::TRANSFORMER_CONTAINER;
    let transformer = match (
        runtime.containers.iter().find(is_transformer),
        own.containers.iter().find(is_transformer),
    ) {
        (Some(base), Some(own)) => Some(over_container(base, own)?),
        (base, own) => base.or(own).cloned(),
    };
    pod.containers = vec![main];
    pod.containers.extend(
        transformer
            .map(|container| expand(&container, &data))
            .transpose()?,
    );
    for sidecar in runtime
        .containers
        .iter()
        .chain(&own.containers)
        .filter(|c| c.name != keys::MAIN_CONTAINER && !is_transformer(c))
    {
        match pod.container_mut(&sidecar.name) {
            Some(base) => *base = over_container(base, sidecar)?,
            None => pod.containers.push(sidecar.clone()),
        }
    }
    Ok(pod)
}

/// The merged pod, and apart from it the runtime's container called `name` with `container` merged
/// in.
pub(super) fn over_runtime(
    runtime: &Extended<RuntimePod>,
    pod: &Extended<PodSpec>,
    name: &str,
    container: &Extended<Container>,
) -> Result<(Extended<PodSpec>, Container)> {
    let base = runtime
        .containers
        .iter()
        .find(|container| container.name == name);
    let base =
        base.ok_or_else(|| PlanFailure::invalid(format!("it has no container named {name}")))?;
    // Its labels and annotations are no fields of a pod's spec, and would pass for newer ones.
    let pod_fields = runtime.clone().map(|all| RuntimePod {
        containers: Vec::new(),
        labels: None,
        annotations: None,
        ..all
    });
    let mut pod: Extended<PodSpec> = merge::over(&pod_fields, pod)?;
    // The caller puts the containers back, and the pod carries their newer fields.
    pod.newer = runtime
        .newer
        .of_containers()
        .and(pod.newer)
        .and(container.newer.in_pod(name));
    // KServe's stock runtimes spell out `false`, which its Knative Services never show.
    pod.host_ipc = pod.host_ipc.filter(|shared| *shared);
    Ok((
        pod,
        Container {
            name: name.to_owned(),
            ..over_container(base, container)?
        },
    ))
}

fn over_container(base: &Container, own: &Container) -> Result<Container> {
    let args = merge::arguments(
        base.args.as_deref().unwrap_or_default(),
        own.args.as_deref().unwrap_or_default(),
    );
    Ok(Container {
        args: Some(args).filter(|args| !args.is_empty()),
        ..merge::over(base, own)?
    })
}

fn expand(container: &Container, data: &Data) -> Result<Container> {
    let invalid =
        |cause| PlanFailure::invalid(format!("in the container {}, {cause}", container.name));
    let mut value = container.to_json();
    data.expand(&mut value).map_err(invalid)?;
    Container::from_json(&value).map_err(|error| invalid(error.to_string()))
}

/// Some servers learn about their model from variables and flags that a runtime's template cannot
/// work out.
fn adapt_to_server(model: &mut Model, server_type: &str, metadata: &mut ObjectMeta) {
    let has_model = model.has_storage();
    let container = &mut model.server.container;
    let (label, value) = match server_type {
        "mlserver" => {
            if has_model {
                container.default_var(
                    "MLSERVER_MODEL_NAME",
                    metadata.name.as_deref().unwrap_or_default(),
                );
                container.default_var("MLSERVER_MODEL_URI", keys::MODEL_DIR);
            } else {
                container.default_var("MLSERVER_LOAD_MODELS_AT_STARTUP", false);
            }
            let class = match model.model_format.name.as_str() {
                "xgboost" => "mlserver_xgboost.XGBoostModel",
                "lightgbm" => "mlserver_lightgbm.LightGBMModel",
                "mlflow" => "mlserver_mlflow.MLflowRuntime",
                _ => "mlserver_sklearn.SKLearnModel",
            };
            ("modelClass", class)
        }
        "torchserve" => {
            let protocol = given(&model.server.protocol_version).unwrap_or("v1");
            container.set_var("PROTOCOL_VERSION", protocol);
            (
                "serviceEnvelope",
                if protocol.ends_with("v2") {
                    "kservev2"
                } else {
                    "kserve"
                },
            )
        }
        "tritonserver" if !has_model => {
            return container
                .args
                .get_or_insert_default()
                .push("--model-control-mode=explicit".to_owned());
        }
        _ => return,
    };
    metadata
        .labels
        .get_or_insert_default()
        .insert(label.to_owned(), value.to_owned());
}

/// Applies `runtimeVersion`, or else picks the build that suits the hardware. A digest is never
/// touched.
fn choose_image(container: &mut Container, version: Option<&str>, server_type: &str) {
    let Some(image) = container
        .image
        .as_deref()
        .filter(|image| !image.contains('@'))
    else {
        return;
    };
    let (repository, tag) = image
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or((image, None), |(r, t)| (r, Some(t)));
    container.image = Some(
        match (version, tag, server_type, gpu::uses_nvidia(container)) {
            (Some(version), ..) => format!("{repository}:{version}"),
            (_, Some(tag), "tensorflow-serving" | "torchserve" | "huggingfaceserver", true)
                if !tag.ends_with("-gpu") =>
            {
                format!("{image}-gpu")
            }
            (_, Some(tag), "vllmserver", false) if !repository.ends_with("-cpu") => {
                format!("{repository}-cpu:{tag}")
            }
            _ => return,
        },
    );
}
