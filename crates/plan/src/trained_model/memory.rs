//! Shares a server's memory limit among its models.
//!
//! The service's plan does that once for all of them, and its `models.json` is the result. A model
//! that is listed there reads nothing of the others, so a newcomer does not wake it.

use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::condition::Truth;
use salver_api::convert::FromJson;
use salver_api::inference_service::InferenceService;
use salver_api::quantity::Amount;
use salver_api::runtime::Runtime;
use salver_api::trained_model::{ListedModel, TrainedModel};
use salver_api::{Kind, Reason, keys};
use serde_json::{Value, json};

use crate::core::conditions::Verdict;
use crate::core::pod::{PodExt, given};
use crate::core::{Key, Tag, View, names};

/// A service's `models.json`.
pub(crate) fn list(service: &InferenceService, view: &View) -> String {
    json!(allocate(service, view)).to_string()
}

/// Models get memory in the order in which they first had it, so neither a newcomer nor the order
/// of a restore unloads one; then the older ones.
fn allocate(service: &InferenceService, view: &View) -> Vec<ListedModel> {
    let models = view.tagged(Tag::Parent(Key::of(
        Kind::InferenceService,
        &service.metadata,
    )));
    let ranked = models
        .iter()
        .filter(|model| !model.terminating)
        .filter_map(|object| {
            let model = object.shared::<TrainedModel>().ok()?;
            let (since, list) = (allocated_since(&model), list_key(service));
            let is_listed = view
                .peek(&Tag::Listed(object.key.clone()))
                .any(|it| it.key == list);
            Some((
                (
                    since.is_none(),
                    since,
                    !is_listed,
                    model.metadata.creation_timestamp.clone(),
                ),
                &object.key.name,
                model,
            ))
        });
    let (mut ranked, mut left) = (Vec::from_iter(ranked), limit(service, view));
    ranked.sort_by(|one, other| one.0.cmp(&other.0));
    ranked.retain(|(.., model)| {
        let (Some(left), needed) = (&mut left, Amount::of(&model.spec.model.memory)) else {
            return true;
        };
        let fits = needed.fits(*left);
        *left = if fits { left.minus(needed) } else { *left };
        fits
    });
    ranked.sort_by_key(|(_, name, _)| *name);
    let listed = ranked.into_iter().map(|(_, name, model)| ListedModel {
        model_name: name.clone(),
        model_spec: model.spec.model.clone(),
    });
    listed.collect()
}

/// The value of [`keys::ALLOCATED`]. It holds the names, so that a copy of the manifest does not
/// inherit the place.
pub(super) fn allocation(model: &TrainedModel, now: &Time) -> String {
    format!("{}{}", allocation_prefix(model), now.0.as_second())
}

fn allocation_prefix(model: &TrainedModel) -> String {
    format!(
        "{}/{}@",
        model.spec.inference_service,
        model.metadata.name.as_deref().unwrap_or_default()
    )
}

/// When it was given memory in the service that it now names. KServe and earlier releases left only
/// the label.
pub(super) fn allocated_since(model: &TrainedModel) -> Option<i64> {
    model
        .metadata
        .labels
        .as_ref()?
        .get(keys::ALLOCATED_LABEL)
        .filter(|name| **name == model.spec.inference_service)?;
    match model
        .metadata
        .annotations
        .as_ref()
        .and_then(|all| all.get(keys::ALLOCATED))
    {
        Some(text) => text.strip_prefix(&allocation_prefix(model))?.parse().ok(),
        None => Some(0),
    }
}

/// The memory of the models that a ConfigMap lists.
struct Taken(Amount);

impl FromJson for Taken {
    fn from_json(config_map: &Value) -> serde_json::Result<Taken> {
        let listed = ListedModel::all_in(config_map);
        let sizes = listed
            .iter()
            .map(|model| Amount::of(&model.model_spec.memory));
        Ok(Taken(sizes.fold(Amount::ZERO, Amount::plus)))
    }
}

fn list_key(service: &InferenceService) -> Key {
    Key::new(
        Kind::ConfigMap,
        service.namespace(),
        &names::model_config(service.name()),
    )
}

/// Whether the model has memory. That is unknown while it would fit and the service has yet to list
/// it.
pub(super) fn judge(
    key: &Key,
    model: &TrainedModel,
    parent: &InferenceService,
    view: &View,
) -> Verdict {
    let list = list_key(parent);
    if view
        .tagged(Tag::Listed(key.clone()))
        .iter()
        .any(|it| it.key == list)
    {
        return Verdict::plain(Truth::True);
    }
    let taken = view
        .get(&list)
        .and_then(|list| list.shared::<Taken>().ok())
        .map_or(Amount::ZERO, |taken| taken.0);
    let left = |limit: Amount| {
        if taken.fits(limit) {
            limit.minus(taken)
        } else {
            Amount::ZERO
        }
    };
    // One that has been restored takes its memory back from a model that came before it.
    let is_due = || {
        allocated_since(model).is_some()
            && allocate(parent, view)
                .iter()
                .any(|it| it.model_name == key.name)
    };
    match (
        limit(parent, view).map(|limit| (limit, left(limit))),
        Amount::of(&model.spec.model.memory),
    ) {
        (Some((limit, left)), needed) if !needed.fits(left) && !is_due() => Verdict::no(
            Reason::MemoryResourceNotAvailable,
            format!(
                "the model needs {needed}, and {left} is left of the server's memory limit of \
                 {limit}"
            ),
        ),
        _ if !parent.spec.predictor.is_multi_model() => Verdict::plain(Truth::True),
        _ => Verdict::new(
            Truth::Unknown,
            Reason::NotListed,
            format!("the model is not in {list} yet"),
        ),
    }
}

/// The limit that the service sets for its server, or else the one that its runtime does.
fn limit(service: &InferenceService, view: &View) -> Option<Amount> {
    let of = |container: &Container| {
        Some(Amount::of(
            container
                .resources
                .as_ref()?
                .limits
                .as_ref()?
                .get("memory")?,
        ))
    };
    let predictor = &service.spec.predictor;
    let server = predictor
        .servers()
        .next()
        .map(|(_, server)| &server.container.known);
    server
        .or(predictor.component.pod.container(keys::MAIN_CONTAINER))
        .and_then(of)
        .or_else(|| {
            let status = service.status.as_ref()?;
            let (kind, name) = match given(&status.serving_runtime_name) {
                Some(name) => (Kind::ServingRuntime, name),
                None => (
                    Kind::ClusterServingRuntime,
                    given(&status.cluster_serving_runtime_name)?,
                ),
            };
            let runtime = view
                .get(&Key::new(kind, service.namespace(), name))?
                .shared::<Runtime>()
                .ok()?;
            runtime
                .spec
                .pod
                .containers
                .iter()
                .find(|container| container.name == keys::MAIN_CONTAINER)
                .and_then(of)
        })
}
