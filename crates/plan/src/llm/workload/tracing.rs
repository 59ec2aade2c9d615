//! The flags and variables that have an engine or a scheduler send traces. What the user has set
//! stays.

use k8s_openapi::api::core::v1::Container;
use salver_api::llm::Tracing;

use crate::core::pod::{ContainerExt, field_var, given};
use crate::llm::{Context, shell};

pub(super) fn engine(container: &mut Container, role: &str, cx: &Context) {
    let Some(tracing) = &cx.spec().tracing else {
        return;
    };
    let Some(endpoint) = given(&tracing.exporter_endpoint) else {
        return;
    };
    for (flag, value) in [
        ("--otlp-traces-endpoint", endpoint),
        ("--collect-detailed-traces", "all"),
    ] {
        if !has_flag(container, flag) {
            let value = shell::argument(container, value);
            container
                .args
                .get_or_insert_default()
                .extend([flag.to_owned(), value]);
        }
    }
    variables(container, &format!("inference-server-{role}"), tracing, cx);
}

pub fn scheduler(container: &mut Container, cx: &Context) {
    let Some(tracing) = &cx.spec().tracing else {
        return;
    };
    if !has_flag(container, "--tracing") && !has_flag(container, "-tracing") {
        container
            .args
            .get_or_insert_default()
            .push("--tracing=true".to_owned());
    }
    variables(container, "inference-scheduler", tracing, cx);
}

fn has_flag(container: &Container, flag: &str) -> bool {
    let arguments = container
        .args
        .iter()
        .flatten()
        .map(String::as_str)
        .chain(container.var("VLLM_ADDITIONAL_ARGS"));
    arguments
        .flat_map(str::split_whitespace)
        .any(|word| word.split('=').next() == Some(flag))
}

fn variables(container: &mut Container, name: &str, tracing: &Tracing, cx: &Context) {
    const NODE: &str = "OTEL_RESOURCE_ATTRIBUTES_NODE_NAME";
    const POD: &str = "OTEL_RESOURCE_ATTRIBUTES_POD_NAME";
    container.default_var("OTEL_SERVICE_NAME", name);
    for (variable, value) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &tracing.exporter_endpoint),
        ("OTEL_TRACES_EXPORTER", &tracing.exporter),
        ("OTEL_TRACES_SAMPLER", &tracing.sampler),
        ("OTEL_TRACES_SAMPLER_ARG", &tracing.sampler_arg),
    ] {
        container.default_var(variable, given(value).unwrap_or_default());
    }
    for (variable, path) in [(NODE, "spec.nodeName"), (POD, "metadata.name")] {
        if container.var(variable).is_none() {
            container.put_var(field_var(variable, path, Some("v1")));
        }
    }
    let (namespace, service) = (cx.namespace(), cx.service.name());
    container.default_var(
        "OTEL_RESOURCE_ATTRIBUTES",
        format!(
            "k8s.namespace.name={namespace},k8s.node.name=$({NODE}),k8s.pod.name=$({POD}),llmisvc.\
             name={service}"
        ),
    );
}
