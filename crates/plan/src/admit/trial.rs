//! Plans a service at admission, to refuse one whose pods the API server would refuse.
//!
//! A service whose plan fails is admitted, since what it lacks may be applied next. Only its own
//! containers are checked.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::config::Config;
use salver_api::convert::FromJson;
use salver_api::extended::Extended;
use salver_api::field::{Path, Step};
use salver_api::json::{each, text};
use salver_api::{Kind, Reason, gateway, keys};
use serde_json::{Value, json};

use super::{Findings, pod};
use crate::core::{Child, Cluster, Installation, Key, Object, Plan, PodTemplate, Store, View};

pub(super) fn check(kind: Kind, object: &Value, view: &View, findings: &mut Findings) {
    let mut written = Vec::new();
    containers(&object["spec"], &Path::of("spec"), &mut written);
    for (path, container) in &written {
        let faults = Container::from_json(container)
            .map(|it| pod::value_faults(&it))
            .unwrap_or_default();
        faults
            .into_iter()
            .for_each(|(field, message)| findings.reject(&path.key(field), message));
    }
    if !findings.errors.is_empty() {
        return;
    }
    let Some(plan) = check_protection(kind, object, view, findings) else {
        return;
    };
    if let Some(failure) = plan
        .failure
        .filter(|failure| failure.reason == Reason::ForeignRouteMatch)
    {
        findings.reject(
            &Path::of("spec.router.route.http.spec.rules"),
            failure.message,
        );
    }
    for child in &plan.children {
        for (_, template) in child.template().into_iter().flat_map(PodTemplate::pods) {
            let Ok(spec) = Extended::<PodSpec>::from_json(&template["spec"]) else {
                continue;
            };
            let faults = pod::faults(&spec, child.key.kind != Kind::KnativeService);
            // A newer Kubernetes may have a source or an action that these rules would miss.
            for fault in faults
                .into_iter()
                .filter(|it| !spec.newer.any_below(it.field))
            {
                let error = locate(&fault, child, template, &written).error(fault.to_string());
                findings
                    .errors
                    .extend(Some(error).filter(|error| !findings.errors.contains(error)));
            }
        }
    }
}

/// Rejects a service that would believe itself protected, and not be. Returns its plan.
pub(super) fn check_protection(
    kind: Kind,
    object: &Value,
    view: &View,
    findings: &mut Findings,
) -> Option<Plan> {
    if !Kind::ROUTED.contains(&kind) {
        return None;
    }
    let (owner, cluster) = (Object::new(kind, object.clone()), Unread(view.cluster()));
    let now = Time(Default::default());
    let plan = crate::planner::plan(&owner, &View::new(&cluster), &now, None).ok()?;
    // On one machine, the gateway is the only way in.
    let bypass = plan
        .bypass
        .as_ref()
        .filter(|_| !view.installation().is_local);
    if let Some(bypass) = bypass.filter(|it| it.reason == Reason::CannotProtect) {
        let message = format!("{bypass}; to serve it unprotected, say none");
        findings.reject(&Path::annotation(gateway::AUTH), message);
    }
    Some(plan)
}

/// Finds the containers of a spec. A predictor's `model` is one.
fn containers<'a>(value: &'a Value, path: &Path, found: &mut Vec<(Path, &'a Value)>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        match (name.as_str(), field) {
            ("containers" | "initContainers", Value::Array(items)) => {
                found.extend(
                    items
                        .iter()
                        .enumerate()
                        .map(|(index, item)| (path.key(name).index(index), item)),
                );
            }
            ("model", _) if field["modelFormat"].is_object() => found.push((path.key(name), field)),
            ("art", _) => found.push((path.key(name), field)),
            ("canary", _) => each(field)
                .enumerate()
                .for_each(|(at, it)| containers(it, &path.key(name).index(at), found)),
            (_, Value::Object(_)) if name != "labels" && name != "annotations" => {
                containers(field, &path.key(name), found)
            }
            _ => {}
        }
    }
}

/// The place in the manifest that a fault of a planned pod most likely comes from.
fn locate(fault: &pod::Fault, child: &Child, template: &Value, written: &[(Path, &Value)]) -> Path {
    let part = match text(&template["metadata"]["labels"][keys::COMPONENT_LABEL]) {
        _ if child.key.name.ends_with("-prefill") => "prefill",
        component => component,
    };
    let is_named = |container: &Value| {
        Some(
            container["name"]
                .as_str()
                .filter(|name| !name.is_empty())
                .unwrap_or(keys::MAIN_CONTAINER),
        ) == fault.container.as_deref()
    };
    let named = written.iter().filter(|(_, container)| is_named(container));
    let best = named.max_by_key(|(path, _)| {
        (
            path.steps().get(1) == Some(&Step::Key(part.to_owned())),
            std::cmp::Reverse(path.steps().len()),
        )
    });
    match best {
        Some((path, container)) if container.get(fault.field).is_some() => path.key(fault.field),
        Some((path, _)) => path.clone(),
        None if part.is_empty() => Path::of("spec"),
        None => Path::of("spec").key(part),
    }
}

/// The cluster without the objects that are read by name, so that admission waits for no request.
/// Each Secret is empty.
struct Unread<'a>(&'a dyn Cluster);

impl Cluster for Unread<'_> {
    fn store(&self) -> &Store {
        self.0.store()
    }

    fn fetch(&self, key: &Key) -> Option<Arc<Object>> {
        let empty = || {
            Arc::new(Object::new(
                key.kind,
                json!({"metadata": {"name": key.name}}),
            ))
        };
        self.store()
            .get(key)
            .or_else(|| matches!(key.kind, Kind::Secret | Kind::ServiceAccount).then(empty))
    }

    fn config(&self) -> &Config {
        self.0.config()
    }

    fn installation(&self) -> &Installation {
        self.0.installation()
    }

    fn serves(&self, kind: Kind) -> bool {
        self.0.serves(kind)
    }
}
