//! The flags and variables that have an engine or a scheduler send traces. What the user has set
//! stays.

use k8s_openapi::api::core::v1::Container;
use salver_api::tracing::Tracing;

use crate::core::pod::{ContainerExt, given};
use crate::llm::{Context, shell};
use crate::workload::tracing::{Resource, set_variables, vllm_flags};

pub(super) fn engine(container: &mut Container, role: &str, cx: &Context) {
    let Some(tracing) = &cx.spec().tracing else {
        return;
    };
    let Some(endpoint) = given(&tracing.exporter_endpoint) else {
        return;
    };
    for (flag, value) in vllm_flags(endpoint) {
        if !container.has_flag(flag) {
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
    if !container.has_flag("--tracing") && !container.has_flag("-tracing") {
        container
            .args
            .get_or_insert_default()
            .push("--tracing=true".to_owned());
    }
    variables(container, "inference-scheduler", tracing, cx);
}

fn variables(container: &mut Container, name: &str, tracing: &Tracing, cx: &Context) {
    let resource = Resource {
        name: name.to_owned(),
        namespace: cx.namespace(),
        names_pod: true,
        attributes: format!("llmisvc.name={}", cx.service.name()),
    };
    set_variables(container, tracing, &resource);
}
