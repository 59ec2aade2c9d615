//! The Ingress: a host for the service, and one for each component.

use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, HTTPIngressRuleValue, IngressBackend, IngressRule, IngressServiceBackend,
    IngressSpec, ServiceBackendPort,
};
use salver_api::StringMap;
use salver_api::config::Ingress;
use salver_api::inference_service::Role;

use crate::core::{Child, Result};
use crate::hosts::{Hosts, public_host};
use crate::inference_service::Context;
use crate::workload::inherited;

/// `None` if all of its hosts are taken.
pub(super) fn build(cx: &Context, available: &Hosts) -> Result<Option<Child>> {
    let (service, config) = (&cx.service, cx.view.config::<Ingress>());
    let roles = [Role::Transformer, Role::Explainer, Role::Predictor]
        .into_iter()
        .filter(|role| service.component(*role).is_some());
    let hosts = [(service.name().to_owned(), service.entry())]
        .into_iter()
        .chain(roles.map(|role| (cx.name_of(role), role)));
    let mut rules = Vec::new();
    for (name, role) in hosts {
        let host = public_host(&name, &service.metadata, config)?;
        rules.extend(available.claim(&host).then(|| rule(host, cx.name_of(role))));
    }
    if rules.is_empty() {
        return Ok(None);
    }
    let spec = IngressSpec {
        ingress_class_name: config.ingress_class_name.clone(),
        rules: Some(rules),
        ..IngressSpec::default()
    };
    // The disallowed list does not apply: it is how annotations for an ingress controller are kept
    // off the pods.
    let annotations = inherited(&service.metadata.annotations);
    Ok(Some(Child::new(
        cx.owner()
            .child_metadata(service.name(), StringMap::new(), annotations),
        spec,
    )))
}

fn rule(host: String, backend: String) -> IngressRule {
    let service = IngressServiceBackend {
        name: backend,
        port: Some(ServiceBackendPort {
            number: Some(80),
            name: None,
        }),
    };
    let backend = IngressBackend {
        service: Some(service),
        resource: None,
    };
    let path = HTTPIngressPath {
        path: Some("/".to_owned()),
        path_type: "Prefix".to_owned(),
        backend,
    };
    IngressRule {
        host: Some(host),
        http: Some(HTTPIngressRuleValue { paths: vec![path] }),
    }
}
