//! `spec.tracing`: the standard variables for every server, and the settings of those that do not
//! read them.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use salver_api::inference_service::{Mode, Role};
use salver_api::keys;

use crate::core::pod::{ContainerExt, PodExt, given};
use crate::inference_service::Context;
use crate::workload::tracing::{Resource, set_variables, vllm_flags};

/// `variant` is the predictor's name, and `server_type` its runtime's.
pub(super) fn predictor(cx: &Context, pod: &mut PodSpec, variant: Option<&str>, server_type: &str) {
    let Some(tracing) = &cx.service.spec.tracing else {
        return;
    };
    if let Some(transformer) = pod.container_mut(keys::TRANSFORMER_CONTAINER) {
        container(cx, transformer, Role::Transformer, variant);
    }
    let Some(server) = pod.container_mut(keys::MAIN_CONTAINER) else {
        return;
    };
    container(cx, server, Role::Predictor, variant);
    let endpoint = given(&tracing.exporter_endpoint).unwrap_or_default();
    let of_triton = [
        "mode=opentelemetry".to_owned(),
        format!("opentelemetry,url={endpoint}"),
        format!(
            "opentelemetry,resource=service.name={}-predictor",
            cx.service.name()
        ),
        "level=TIMESTAMPS".to_owned(),
    ];
    let mut flags = Vec::new();
    match server_type {
        "mlserver" => server.default_var("MLSERVER_TRACING_SERVER", endpoint),
        "vllmserver" => flags.extend(vllm_flags(endpoint)),
        "tritonserver" => flags.extend(of_triton.iter().map(|it| ("--trace-config", &**it))),
        _ => {}
    }
    flags.retain(|(flag, _)| !server.has_flag(flag));
    for (flag, value) in flags {
        let arguments = server.args.get_or_insert_default();
        arguments.extend([flag.to_owned(), value.to_owned()]);
    }
}

pub(super) fn container(
    cx: &Context,
    container: &mut Container,
    role: Role,
    variant: Option<&str>,
) {
    let Some(tracing) = &cx.service.spec.tracing else {
        return;
    };
    let name = cx.service.name();
    let mut attributes = format!("isvc.name={name},isvc.component={role}");
    attributes.extend(variant.map(|variant| format!(",isvc.predictor.variant={variant}")));
    let resource = Resource {
        name: format!("{name}-{role}"),
        namespace: cx.service.namespace(),
        names_pod: cx.mode == Mode::Standard,
        attributes,
    };
    set_variables(container, tracing, &resource);
}
