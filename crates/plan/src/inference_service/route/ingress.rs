//! The Ingress: a host for the service, and one for each component.

use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, HTTPIngressRuleValue, IngressBackend, IngressRule, IngressServiceBackend,
    IngressSpec, IngressTLS, ServiceBackendPort,
};
use salver_api::config::{Ingress, Salver};
use salver_api::inference_service::Role;
use salver_api::{Reason, StringMap};
use serde_json::json;

use crate::core::go_template::Data;
use crate::core::{Child, PlanFailure, Result};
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
        tls: tls(cx, &rules)?,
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

fn tls(cx: &Context, rules: &[IngressRule]) -> Result<Option<Vec<IngressTLS>>> {
    let config = &cx.view.config::<Salver>().ingress_tls;
    if !config.enabled {
        return Ok(None);
    }
    let name = Data::new(&json!({"Name": cx.service.name()})).render(&config.secret_name);
    let invalid = |cause| {
        PlanFailure::new(
            Reason::InvalidConfig,
            format!("salver.ingressTls.secretName: {cause}"),
        )
    };
    Ok(Some(vec![IngressTLS {
        hosts: Some(rules.iter().filter_map(|rule| rule.host.clone()).collect()),
        secret_name: Some(name.map_err(invalid)?).filter(|name| !name.is_empty()),
    }]))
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
