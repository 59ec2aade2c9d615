//! What an InferenceService must satisfy, and what is worth a warning.

mod canary;
mod component;
mod multi_node;
pub(super) mod release;
mod scaling;

use salver_api::field::Path;
use salver_api::inference_service::{InferenceService, Mode, Role};
use salver_api::tracing::Tracing;
use salver_api::{Kind, Reason, keys};

use super::{context, gateway, names, route};
use crate::core::pod::given;
use crate::core::{Findings, View};
use crate::hosts;

pub(crate) fn validate(
    service: &InferenceService,
    old: Option<&InferenceService>,
    view: &View,
    findings: &mut Findings,
) {
    let settled = old.and_then(context::settled_mode);
    let mode = settled.unwrap_or_else(|| context::mode(service, view));
    if !names::is_service_name(service.name()) {
        let rule = "must consist of lowercase letters, digits and `-`, start with a letter, and \
                    not end with `-`";
        findings.reject(&Path::of("metadata.name"), rule);
    } else if old.is_none() && mode != Mode::ModelMesh {
        // A name cannot be changed, so rejecting it on an update would only make the service
        // impossible to edit.
        findings.check(&Path::of("metadata.name"), name_length(service, mode, view));
    }
    labels(service, mode, findings);
    deployment_mode(service, settled, findings);
    if let Some(old) = old {
        changes(service, old, findings);
    }
    component::validate(service, findings);
    if let Some(spec) = &service.spec.tracing {
        tracing(spec, findings);
    }
    let has_gateway = gateway::is_available(service, old, view);
    let (kind, metadata) = (Kind::InferenceService, &service.metadata);
    crate::gateway::check_annotations(kind, metadata, findings);
    crate::gateway::warn_of_fallback(kind, metadata, has_gateway, view, findings);
    scaling::validate(service, mode, has_gateway, findings);
    canary::validate(service, mode, has_gateway, view, findings);
    release::validate(service, old, has_gateway, view, findings);
    multi_node::validate(service, mode, view, findings);
}

fn tracing(tracing: &Tracing, findings: &mut Findings) {
    let path = Path::of("spec.tracing");
    if given(&tracing.sampler).is_some_and(|it| !Tracing::SAMPLERS.contains(&it)) {
        let rule = format!("must be one of {}", Tracing::SAMPLERS.join(", "));
        findings.reject(&path.key("sampler"), rule);
    }
    let endpoint = given(&tracing.exporter_endpoint).unwrap_or_default();
    let rest = endpoint
        .strip_prefix("http://")
        .or(endpoint.strip_prefix("https://"));
    if rest.is_none_or(|rest| rest.is_empty() || rest.starts_with(['/', ':'])) {
        let rule = "must be a URL with a host, such as http://otel-collector:4317";
        findings.reject(&path.key("exporterEndpoint"), rule);
    }
}

fn name_length(service: &InferenceService, mode: Mode, view: &View) -> Result<(), String> {
    let name = service.name();
    let variants = service
        .canaries()
        .iter()
        .map(|canary| canary.predictor.variant());
    let components = service
        .components()
        .map(|(role, _)| names::component(name, role, service.spec.predictor.variant()));
    let components: Vec<_> = components.collect();
    let others = variants.map(|variant| names::component(name, Role::Predictor, variant));
    let workers = service
        .spec
        .predictor
        .worker_spec
        .as_ref()
        .map(|_| format!("{}-worker", components[0]));
    let labels = components.iter().cloned().chain(others).chain(workers);
    let longest = labels
        .map(|label| {
            if mode == Mode::Standard {
                names::app(&label)
            } else {
                label
            }
        })
        .max_by_key(String::len);
    if let Some(label) = longest.filter(|label| label.len() > names::MAX_LABEL) {
        let limit = names::MAX_LABEL.saturating_sub(label.len() - name.len());
        return Err(format!(
            "is too long: {label} must fit in {} characters, so the limit here is {limit}",
            names::MAX_LABEL
        ));
    }
    if mode == Mode::Standard && route::is_exposed(service, view.config()) {
        for component in &components {
            let host = hosts::public_host(component, &service.metadata, view.config());
            // Any other fault in a host is the configuration's, and is reported in the status.
            if let Some(failure) = host
                .err()
                .filter(|failure| failure.reason == Reason::HostTooLong)
            {
                let label = keys::VISIBILITY_LABEL;
                return Err(format!(
                    "{failure}; use a shorter name, or keep the service private with the label \
                     {label}=cluster-local"
                ));
            }
        }
    }
    Ok(())
}

/// The API server checks a service's own metadata, but offline there is none, and it never checks a
/// component's labels.
fn labels(service: &InferenceService, mode: Mode, findings: &mut Findings) {
    if !names::is_subdomain(service.namespace()) || service.namespace().contains('.') {
        findings.reject(
            &Path::of("metadata.namespace"),
            "must consist of lowercase letters, digits and `-`",
        );
    }
    let own = service
        .components()
        .map(|(role, component)| (Path::of("spec").key(role.as_str()), &component.labels));
    for (path, labels) in own.chain([(Path::of("metadata"), &service.metadata.labels)]) {
        let taken = [keys::SERVICE_LABEL, keys::COMPONENT_LABEL, keys::APP_LABEL];
        let taken = &taken[..if mode == Mode::Standard { 3 } else { 2 }];
        for key in taken
            .iter()
            .filter(|key| labels.as_ref().is_some_and(|all| all.contains_key(**key)))
        {
            let reason = "does not reach the pods, which are selected by a value of Salver's; use \
                          another key";
            findings.warn(&path.key("labels").key(key), reason);
        }
        for (key, _) in labels
            .iter()
            .flatten()
            .filter(|(_, value)| !names::is_label_value(value))
        {
            findings.reject(
                &path.key("labels").key(key),
                "must be at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at \
                 each end",
            );
        }
    }
}

fn deployment_mode(service: &InferenceService, settled: Option<Mode>, findings: &mut Findings) {
    let path = Path::annotation(keys::DEPLOYMENT_MODE);
    let Some(written) = service.annotation(keys::DEPLOYMENT_MODE) else {
        return;
    };
    match (settled, Mode::try_from(written.to_owned())) {
        (Some(settled), wanted) if wanted.as_ref().is_ok_and(|wanted| *wanted != settled) => {
            findings.reject(
                &path,
                format!(
                    "cannot change from {} to {written}; create a new service instead",
                    settled.as_str()
                ),
            );
        }
        (_, Err(message)) => findings.warn(&path, format!("has no effect: {message}")),
        _ => {}
    }
}

fn changes(service: &InferenceService, old: &InferenceService, findings: &mut Findings) {
    let (predictor, old_predictor) = (&service.spec.predictor, &old.spec.predictor);
    if predictor.variant() != old_predictor.variant()
        && super::resolve::storage_uri(predictor) == super::resolve::storage_uri(old_predictor)
    {
        findings.reject(
            &Path::of("spec.predictor.name"),
            "can change only together with the model's storageUri",
        );
    }
    let is_frozen =
        |service: &InferenceService| service.annotation(keys::DISABLE_AUTO_UPDATE) == Some("true");
    let is_changed =
        service.spec != old.spec || service.annotation(keys::STOP) != old.annotation(keys::STOP);
    if is_frozen(service)
        && is_changed
        && old
            .status
            .as_ref()
            .is_some_and(|status| status.url.is_some())
    {
        findings.warn(
            &Path::annotation(keys::DISABLE_AUTO_UPDATE),
            "holds this change back until it is removed",
        );
    }
}
