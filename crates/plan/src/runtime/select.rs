//! Chooses the runtime for a model.

use std::cmp::Reverse;
use std::sync::Arc;

use salver_api::field::nearest;
use salver_api::inference_service::{FailureReason, Model};
use salver_api::runtime::{Runtime, RuntimeSpec, SupportedFormat};
use salver_api::{Kind, keys};

use crate::core::pod::given;
use crate::core::{Key, Object, PlanFailure, Result, View};

/// From most to least preferred.
const PROTOCOLS: [&str; 4] = ["v1", "v2", "grpc-v1", "grpc-v2"];
const SCOPES: [Kind; 2] = [Kind::ServingRuntime, Kind::ClusterServingRuntime];

#[derive(Clone)]
pub(crate) struct Chosen {
    pub key: Key,
    pub runtime: Arc<Runtime>,
}

impl Chosen {
    fn of(object: &Object) -> Result<Chosen> {
        Ok(Chosen {
            key: object.key.clone(),
            runtime: object.shared()?,
        })
    }

    /// Which server the runtime runs, for the few that need special care.
    pub fn server_type(&self) -> &str {
        let declared = self
            .runtime
            .metadata
            .annotations
            .as_ref()
            .and_then(|all| all.get(keys::SERVER_TYPE));
        declared.map_or_else(
            || self.key.name.strip_prefix("kserve-").unwrap_or_default(),
            String::as_str,
        )
    }
}

pub(crate) struct Need<'a> {
    pub model: &'a Model,
    pub namespace: &'a str,
    pub multi_node: bool,
}

/// Keeps `current` for as long as it fits. Only that runtime is read then, so a new one wakes and
/// moves nothing.
pub(crate) fn select(need: &Need, current: Option<&Key>, view: &View) -> Result<Chosen> {
    let named = given(&need.model.runtime);
    if let Some(current) = current.filter(|key| named.is_none_or(|name| name == key.name))
        && let Some(Ok(chosen)) = view.get(current).map(|it| Chosen::of(&it))
        && need.objection(&chosen.runtime.spec).is_none()
    {
        return Ok(chosen);
    }
    let Some(name) = named else {
        return automatic(need, view);
    };
    let chosen = Chosen::of(&*find(name, need.namespace, view)?)?;
    match need.objection(&chosen.runtime.spec) {
        None => Ok(chosen),
        Some(objection) => {
            let reason = if chosen.runtime.spec.is_disabled() {
                FailureReason::RuntimeDisabled
            } else {
                FailureReason::NoSupportingRuntime
            };
            Err(PlanFailure::of_model(
                reason,
                format!("{} {objection}", chosen.key),
            ))
        }
    }
}

/// The namespace's runtime of this name, or else the cluster's.
pub(crate) fn find(name: &str, namespace: &str, view: &View) -> Result<Arc<Object>> {
    let found = SCOPES
        .into_iter()
        .find_map(|kind| view.get(&Key::new(kind, namespace, name)));
    found.ok_or_else(|| {
        let message = format!(
            "there is no ServingRuntime {name:?} in namespace {namespace}, and no \
             ClusterServingRuntime of that name"
        );
        PlanFailure::of_model(FailureReason::RuntimeNotRecognized, message)
    })
}

fn automatic(need: &Need, view: &View) -> Result<Chosen> {
    let objects = SCOPES
        .into_iter()
        .flat_map(|kind| view.list(kind, need.namespace));
    let all: Vec<_> = objects
        .filter_map(|object| {
            Some(Chosen {
                runtime: object.shared().ok()?,
                key: object.key.clone(),
            })
        })
        .collect();
    let format = &need.model.model_format.name;
    let listed = |chosen: &Chosen| {
        chosen
            .runtime
            .spec
            .formats()
            .iter()
            .find(|listed| listed.name == *format)
            .cloned()
    };
    let rank = |chosen: &&Chosen| {
        let spoken = chosen.runtime.spec.protocols();
        (
            chosen.key.kind != Kind::ServingRuntime,
            Reverse(listed(chosen).and_then(|listed| listed.priority)),
            PROTOCOLS
                .iter()
                .position(|protocol| spoken.iter().any(|s| s == protocol))
                .unwrap_or(PROTOCOLS.len()),
            Reverse(chosen.runtime.metadata.creation_timestamp.clone()),
            chosen.key.name.clone(),
        )
    };
    if let Some(best) = all
        .iter()
        .filter(|chosen| need.objection(&chosen.runtime.spec).is_none())
        .min_by_key(rank)
    {
        return Ok(best.clone());
    }
    let candidates = all.iter().filter(|chosen| listed(chosen).is_some());
    let objections: Vec<_> = candidates
        .filter_map(|c| {
            Some(format!(
                "{} {}",
                c.key.name,
                need.objection(&c.runtime.spec)?
            ))
        })
        .collect();
    let known = all
        .iter()
        .flat_map(|chosen| chosen.runtime.spec.formats())
        .map(|listed| listed.name.as_str());
    let detail = match nearest(format, known) {
        _ if !objections.is_empty() => format!(": {}", objections.join("; ")),
        Some(meant) => format!("; did you mean {meant:?}?"),
        None => "; add a ServingRuntime that lists it".to_owned(),
    };
    Err(PlanFailure::of_model(
        FailureReason::NoSupportingRuntime,
        format!("no runtime supports the model format {format:?}{detail}"),
    ))
}

impl Need<'_> {
    /// Why this runtime will not do, as the rest of a sentence about it.
    fn objection(&self, runtime: &RuntimeSpec) -> Option<String> {
        let is_automatic = given(&self.model.runtime).is_none();
        let wanted = &self.model.model_format;
        let matches = |listed: &&SupportedFormat| {
            listed.name == wanted.name
                && (wanted.version.is_none() || listed.version == wanted.version)
        };
        let mut formats = runtime.formats().iter().filter(matches).peekable();
        let protocol = given(&self.model.server.protocol_version).or(is_automatic.then_some("v1"));
        let spoken = runtime.protocols();
        Some(if runtime.is_disabled() {
            "is disabled".to_owned()
        } else if formats.peek().is_none() {
            let version = wanted
                .version
                .as_ref()
                .map(|version| format!(" version {version:?}"))
                .unwrap_or_default();
            format!(
                "does not support the model format {:?}{version}",
                wanted.name
            )
        } else if let Some(protocol) =
            protocol.filter(|p| !spoken.is_empty() && !spoken.iter().any(|s| s == p))
        {
            format!(
                "does not speak {protocol} (set protocolVersion to {})",
                spoken.join(" or ")
            )
        } else if self.multi_node && runtime.worker_spec.is_none() {
            "has no workerSpec, which a multi-node service needs".to_owned()
        } else if !is_automatic {
            return None;
        } else if !formats.any(SupportedFormat::is_automatic) {
            "is used only when a service names it in `runtime`".to_owned()
        } else if runtime.is_multi_model() {
            "is a multi-model runtime".to_owned()
        } else if !self.multi_node && runtime.worker_spec.is_some() {
            "is for multi-node services".to_owned()
        } else {
            return None;
        })
    }
}
