//! The flags and variables that have a server send OpenTelemetry traces. What the user has set
//! stays.

use k8s_openapi::api::core::v1::Container;
use salver_api::tracing::Tracing;

use crate::core::pod::{ContainerExt, field_var, given};

/// What a server's traces say of it.
pub(crate) struct Resource<'a> {
    pub name: String,
    pub namespace: &'a str,
    /// By default, Knative rejects a variable that names the pod or its node.
    pub names_pod: bool,
    /// More attributes, as `KEY=VALUE` with commas between.
    pub attributes: String,
}

pub(crate) fn set_variables(container: &mut Container, tracing: &Tracing, resource: &Resource) {
    container.default_var("OTEL_SERVICE_NAME", &resource.name);
    for (variable, value) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &tracing.exporter_endpoint),
        ("OTEL_TRACES_EXPORTER", &tracing.exporter),
        ("OTEL_TRACES_SAMPLER", &tracing.sampler),
        ("OTEL_TRACES_SAMPLER_ARG", &tracing.sampler_arg),
    ] {
        container.default_var(variable, given(value).unwrap_or_default());
    }
    let mut attributes = format!("k8s.namespace.name={}", resource.namespace);
    let of_pod = [("node", "spec.nodeName"), ("pod", "metadata.name")];
    for (kind, path) in of_pod.into_iter().filter(|_| resource.names_pod) {
        let variable = format!("OTEL_RESOURCE_ATTRIBUTES_{}_NAME", kind.to_uppercase());
        if container.var(&variable).is_none() {
            container.put_var(field_var(&variable, path, Some("v1")));
        }
        attributes += &format!(",k8s.{kind}.name=$({variable})");
    }
    let attributes = format!("{attributes},{}", resource.attributes);
    container.default_var("OTEL_RESOURCE_ATTRIBUTES", attributes);
}

/// vLLM's flags, each with its value.
pub(crate) fn vllm_flags(endpoint: &str) -> [(&'static str, &str); 2] {
    [
        ("--otlp-traces-endpoint", endpoint),
        ("--collect-detailed-traces", "all"),
    ]
}
