//! Shares a server's memory limit among its models.

use k8s_openapi::api::core::v1::Container;
use salver_api::condition::Truth;
use salver_api::inference_service::InferenceService;
use salver_api::quantity::Amount;
use salver_api::runtime::Runtime;
use salver_api::trained_model::TrainedModel;
use salver_api::{Kind, keys};

use super::is_allocated;
use crate::conditions::Verdict;
use crate::pod::{PodExt, given};
use crate::{Key, Tag, View};

/// Every model of a service works out the same order, so two that are planned at once cannot both take the last room.
/// Those that have memory come first, so a newcomer never unloads one; then the older ones.
pub(super) fn judge(key: &Key, model: &TrainedModel, parent: &InferenceService, view: &View) -> Verdict {
    let Some(limit) = limit(parent, view) else { return Verdict::plain(Truth::True) };
    let rank = |key: &Key, model: &TrainedModel| {
        (!is_allocated(model), model.metadata.creation_timestamp.clone(), key.name.clone())
    };
    let siblings = view.tagged(Tag::Parent(Key::of(Kind::InferenceService, &parent.metadata)));
    let siblings = siblings.iter().filter(|other| !other.terminating && other.key != *key).filter_map(|object| {
        let other = object.shared::<TrainedModel>().ok()?;
        Some((rank(&object.key, &other), Amount::of(&other.spec.model.memory)))
    });
    let own = rank(key, model);
    let mut ahead: Vec<_> = siblings.filter(|(rank, _)| *rank < own).collect();
    ahead.sort_by(|one, other| one.0.cmp(&other.0));
    let left = ahead.iter().fold(limit, |left, (_, taken)| if taken.fits(left) { left.minus(*taken) } else { left });
    match Amount::of(&model.spec.model.memory) {
        needed if needed.fits(left) => Verdict::plain(Truth::True),
        needed => Verdict::no(
            "MemoryResourceNotAvailable",
            format!("the model needs {needed}, and {left} is left of the server's memory limit of {limit}"),
        ),
    }
}

/// The limit that the service sets for its server, or else the one that its runtime does.
fn limit(service: &InferenceService, view: &View) -> Option<Amount> {
    let of = |container: &Container| Some(Amount::of(container.resources.as_ref()?.limits.as_ref()?.get("memory")?));
    let predictor = &service.spec.predictor;
    let server = predictor.servers().next().map(|(_, server)| &server.container);
    server.or(predictor.component.pod.container(keys::MAIN_CONTAINER)).and_then(of).or_else(|| {
        let status = service.status.as_ref()?;
        let (kind, name) = match given(&status.serving_runtime_name) {
            Some(name) => (Kind::ServingRuntime, name),
            None => (Kind::ClusterServingRuntime, given(&status.cluster_serving_runtime_name)?),
        };
        let runtime = view.get(&Key::new(kind, service.namespace(), name))?.shared::<Runtime>().ok()?;
        runtime.spec.pod.containers.iter().find(|container| container.name == keys::MAIN_CONTAINER).and_then(of)
    })
}
