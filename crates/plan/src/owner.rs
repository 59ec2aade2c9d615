//! Plans an object of any kind in [`Kind::OWNERS`].

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::Kind;
use salver_api::graph::Graph;
use salver_api::inference_service::InferenceService;
use salver_api::llm::{LlmConfig, LlmService};
use salver_api::model_cache::ModelCache;
use salver_api::model_node::{ModelNode, NodeGroup};
use salver_api::trained_model::TrainedModel;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::handover::hold::Hold;
use crate::{Failure, Object, Obstacle, Plan, View, graph, llm, model_cache, service, trained_model};

/// Fails only if `owner` is malformed. With an `obstacle`, the status says what could not be written.
pub fn plan(owner: &Object, view: &View, now: &Time, obstacle: Option<&Obstacle>) -> Result<Plan, Failure> {
    let key = &owner.key;
    let plan = match key.kind {
        Kind::InferenceService if !owner.terminating => owner.decode().map(|service: InferenceService| {
            let plan = service::plan(&service, view, now, obstacle);
            Plan { finalizer: service::is_managed(&service, view), ..plan }.held(owner, view).against(service.status)
        }),
        Kind::LlmService => owner.decode().map(|service: LlmService| {
            llm::plan(&service, view, now, obstacle).held(owner, view).against(service.status)
        }),
        Kind::LlmConfig => {
            owner.decode().map(|config: LlmConfig| llm::config::plan(&config, view, now).against(config.status))
        }
        // None of the rest has anything to wait for.
        _ if owner.terminating => Ok(Plan::default()),
        Kind::TrainedModel => owner
            .shared::<TrainedModel>()
            .map(|model| trained_model::plan(key, &model, view, now).against(model.status.clone())),
        Kind::Graph => owner
            .shared::<Graph>()
            .map(|it| graph::plan(&it, view, now, obstacle).held(owner, view).against(it.status.clone())),
        Kind::ModelCache | Kind::NamespaceModelCache => owner
            .shared::<ModelCache>()
            .and_then(|cache| Ok(model_cache::cache::plan(key, &cache, view, obstacle)?.against(cache.status.clone()))),
        Kind::NodeGroup => owner
            .shared::<NodeGroup>()
            .and_then(|group| Ok(model_cache::group::plan(key, &group, view, obstacle)?.against(group.status.clone()))),
        Kind::ModelNode => owner
            .shared::<ModelNode>()
            .map(|node| model_cache::downloads::plan(key, &node, view, obstacle).against(node.status.clone())),
        Kind::Node => owner.shared().and_then(|node| model_cache::node::plan(key, &node, view, obstacle)),
        _ => Ok(Plan::default()),
    };
    // Being malformed must not keep an object from being deleted.
    plan.or_else(|failure| if owner.terminating { Ok(Plan::default()) } else { Err(failure) })
}

impl<S: PartialEq + Serialize + DeserializeOwned> Plan<S> {
    fn held(mut self, owner: &Object, view: &View) -> Plan<S> {
        if let Some(hold) = Hold::of(owner, view) {
            hold.apply(&mut self, view);
        }
        self
    }

    fn against(self, live: Option<S>) -> Plan {
        let Plan { mut children, held, withheld, prune, status, metadata, finalizer, events, failure, again } = self;
        children.sort_by_key(|child| child.key.kind);
        let status = (live.as_ref() != Some(&status)).then(|| json!(status));
        Plan { children, held, withheld, prune, status, metadata, finalizer, events, failure, again }
    }
}
