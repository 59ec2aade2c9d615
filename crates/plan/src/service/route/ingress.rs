//! The Ingress: a host for the service, and one for each component.

use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, HTTPIngressRuleValue, IngressBackend, IngressRule, IngressServiceBackend, IngressSpec,
    ServiceBackendPort,
};
use salver_api::config::Ingress;
use salver_api::inference_service::Role;
use salver_api::{Kind, StringMap, keys};

use crate::service::Context;
use crate::{Child, Result};

pub(super) fn build(cx: &Context) -> Result<Child> {
    let (service, config) = (&cx.service, cx.view.config::<Ingress>());
    let roles = [Role::Transformer, Role::Explainer, Role::Predictor]
        .into_iter()
        .filter(|role| service.component(*role).is_some());
    let hosts =
        [(service.name().to_owned(), service.entry())].into_iter().chain(roles.map(|role| (cx.name_of(role), role)));
    let rules = hosts.map(|(name, role)| Ok(rule(super::host(&name, &service.metadata, config)?, cx.name_of(role))));
    let spec = IngressSpec {
        ingress_class_name: config.ingress_class_name.clone(),
        rules: Some(rules.collect::<Result<_>>()?),
        ..IngressSpec::default()
    };
    // The disallowed list does not apply: it is how annotations for an ingress controller are kept off the pods.
    let mut annotations = service.metadata.annotations.clone().unwrap_or_default();
    annotations.retain(|key, _| key != keys::LAST_APPLIED && !key.starts_with(keys::SALVER_PREFIX));
    Ok(Child::new(Kind::Ingress, cx.metadata(service.name(), StringMap::new(), annotations), "spec", spec))
}

fn rule(host: String, backend: String) -> IngressRule {
    let service =
        IngressServiceBackend { name: backend, port: Some(ServiceBackendPort { number: Some(80), name: None }) };
    let backend = IngressBackend { service: Some(service), resource: None };
    let path = HTTPIngressPath { path: Some("/".to_owned()), path_type: "Prefix".to_owned(), backend };
    IngressRule { host: Some(host), http: Some(HTTPIngressRuleValue { paths: vec![path] }) }
}
