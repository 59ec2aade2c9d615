//! Routes, gateways and the scheduler.

use salver_api::field::Path;
use salver_api::llm::{RouteConfig, Router, SchedulerConfig, Spec};
use serde_json::Map;

use crate::core::Findings;

pub(super) fn router(spec: &Spec, findings: &mut Findings) {
    let Some(router) = &spec.router else { return };
    if router.ingress.is_some() {
        findings.warn(
            &Path::of("spec.router.ingress"),
            "has no effect; use `route: {}`",
        );
    }
    if let Some(route) = &router.route {
        references(spec, router, findings);
        group(spec, router, route, findings);
    }
    scheduler_replicas(spec, findings);
    let path = Path::of("spec.router.scheduler.config");
    match spec
        .scheduler()
        .and_then(|scheduler| scheduler.config.as_ref())
    {
        Some(SchedulerConfig {
            inline: Some(inline),
            r#ref: None,
        }) if inline.as_object().is_none_or(Map::is_empty) => {
            findings.reject(&path.key("inline"), "must be an EndpointPickerConfig");
        }
        Some(SchedulerConfig {
            inline: None,
            r#ref: Some(reference),
        }) if reference.name.is_empty() => {
            findings.reject(&path.then("ref.name"), "is required");
        }
        Some(config) if config.inline.is_some() == config.r#ref.is_some() => {
            findings.reject(&path, "needs exactly one of inline and ref");
        }
        _ => {}
    }
}

pub(in crate::llm) fn scheduler_replicas(spec: &Spec, findings: &mut Findings) {
    if spec
        .scheduler()
        .and_then(|scheduler| scheduler.replicas)
        .is_some_and(|replicas| replicas < 1)
    {
        findings.reject(
            &Path::of("spec.router.scheduler.replicas"),
            "must be at least 1",
        );
    }
}

fn references(spec: &Spec, router: &Router, findings: &mut Findings) {
    let path = Path::of("spec.router.route.http");
    if !spec.route_refs().is_empty() && spec.route_spec().is_some() {
        findings.reject(&path, "takes refs or a spec, not both");
    }
    if !spec.route_refs().is_empty() && router.gateway.is_some() && spec.gateway_refs().is_empty() {
        findings.reject(
            &path.key("refs"),
            "cannot go with a gateway that has no refs; name the gateway, or leave it out",
        );
    }
    let parents = spec
        .route_spec()
        .map(|route| route.parents())
        .unwrap_or_default();
    if !parents.is_empty() && !spec.gateway_refs().is_empty() {
        let mut parents = Vec::from_iter(
            parents
                .iter()
                .map(|p| (&p.namespace, &p.name, &p.section_name)),
        );
        let mut gateways = Vec::from_iter(
            spec.gateway_refs()
                .iter()
                .map(|g| (&g.target.namespace, &g.target.name, &g.section_name)),
        );
        parents.sort();
        gateways.sort();
        if parents == gateways {
            findings.warn(
                &path.then("spec.parentRefs"),
                "can be left out, since they follow from gateway.refs",
            );
        } else {
            findings.reject(
                &path.then("spec.parentRefs"),
                "differ from gateway.refs; leave out one or the other",
            );
        }
    }
}

fn group(spec: &Spec, router: &Router, route: &RouteConfig, findings: &mut Findings) {
    let (field, objection) = match (&route.group, route.weight) {
        (None, None) => return,
        _ if router.ingress.is_some() => (
            "group",
            "splits traffic with HTTPRoutes, and cannot go with ingress",
        ),
        (None, _) => ("group", "is required with a weight"),
        (_, None) => ("weight", "is required with a group"),
        _ if !spec.route_refs().is_empty() => (
            "group",
            "needs a managed route, and cannot go with http.refs",
        ),
        _ => return,
    };
    findings.reject(&Path::of("spec.router.route").key(field), objection);
}
