//! Plans an object of any kind in [`Kind::OWNERS`].

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::Kind;
use salver_api::config::ConfigError;
use salver_api::graph::Graph;
use salver_api::inference_service::InferenceService;
use salver_api::keys::internal;
use salver_api::llm::{LlmConfig, LlmService};
use salver_api::model_cache::ModelCache;
use salver_api::model_node::{ModelNode, NodeGroup};
use salver_api::trained_model::TrainedModel;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::handover::hold::Hold;
use crate::remark::{CONFIGURATION_CONDITION, GATEWAY_CONDITION};
use crate::rollout::Rollout;
use crate::{
    Failure, Object, Obstacle, Plan, View, graph, llm, model_cache, service, trained_model,
};

/// Fails only if `owner` is malformed. With an `obstacle`, the status says what could not be
/// written.
pub fn plan(
    owner: &Object,
    view: &View,
    now: &Time,
    obstacle: Option<&Obstacle>,
) -> Result<Plan, Failure> {
    let key = &owner.key;
    let plan = match key.kind {
        Kind::InferenceService if !owner.terminating => {
            owner.decode().map(|mut service: InferenceService| {
                model_cache::claims::choose(&mut service.metadata, view);
                let plan = with_rollout(owner, view, |rollout| {
                    service::plan(&service, rollout, view, now, obstacle)
                });
                Plan {
                    finalizer: service::is_managed(&service, view),
                    ..plan
                }
                .against(service.status)
            })
        }
        Kind::LlmService => owner.decode().map(|mut service: LlmService| {
            model_cache::claims::choose(&mut service.metadata, view);
            with_rollout(owner, view, |rollout| {
                llm::plan(&service, rollout, view, now, obstacle)
            })
            .against(service.status)
        }),
        Kind::LlmConfig => owner
            .decode()
            .map(|config: LlmConfig| llm::config::plan(&config, view, now).against(config.status)),
        // None of the rest has anything to wait for.
        _ if owner.terminating => Ok(Plan::default()),
        Kind::TrainedModel => owner
            .shared::<TrainedModel>()
            .map(|model| trained_model::plan(key, &model, view, now).against(model.status.clone())),
        Kind::Graph => owner.shared::<Graph>().map(|it| {
            with_rollout(owner, view, |rollout| {
                graph::plan(&it, rollout, view, now, obstacle)
            })
            .against(it.status.clone())
        }),
        Kind::ModelCache | Kind::NamespaceModelCache => {
            owner.shared::<ModelCache>().and_then(|cache| {
                Ok(model_cache::cache::plan(key, &cache, view, obstacle)?
                    .against(cache.status.clone()))
            })
        }
        Kind::NodeGroup => {
            owner.shared::<NodeGroup>().and_then(|group| {
                Ok(model_cache::group::plan(key, &group, view, obstacle)?
                    .against(group.status.clone()))
            })
        }
        Kind::ModelNode => owner.shared::<ModelNode>().map(|node| {
            model_cache::downloads::plan(key, &node, view, obstacle).against(node.status.clone())
        }),
        Kind::Node => owner
            .shared()
            .and_then(|node| model_cache::node::plan(key, &node, view, obstacle)),
        _ => Ok(Plan::default()),
    };
    // Being malformed must not keep an object from being deleted.
    let plan = plan.or_else(|failure| {
        if owner.terminating {
            Ok(Plan::default())
        } else {
            Err(failure)
        }
    })?;
    Ok(if owner.terminating {
        plan
    } else {
        plan.with_config_error(owner, view.config_error(), now)
    })
}

/// Plans a service or a graph, whose workloads keep their pod templates and whose children may have
/// been adopted.
fn with_rollout<S: Serialize + DeserializeOwned>(
    owner: &Object,
    view: &View,
    plan: impl FnOnce(Rollout) -> Plan<S>,
) -> Plan<S> {
    let written: Value = owner.decode().unwrap_or_default();
    let mut rollout = Rollout::new(&written, view);
    let hold = Hold::of(owner, written, view);
    hold.iter().for_each(|hold| hold.inform(&mut rollout));
    let mut plan = plan(rollout);
    // The pod webhook reads these from a pod. On any other object they would only show a credential
    // to more readers.
    for child in plan.children.iter_mut().chain(&mut plan.pending) {
        if let Some(annotations) = child.body["metadata"]
            .get_mut("annotations")
            .and_then(Value::as_object_mut)
        {
            annotations.retain(|key, _| !internal::SENSITIVE.contains(&key.as_str()));
        }
    }
    hold.into_iter()
        .for_each(|hold| hold.apply(&mut plan, view));
    plan
}

impl<S: PartialEq + Serialize> Plan<S> {
    fn against(self, live: Option<S>) -> Plan {
        let Plan {
            mut children,
            held,
            withheld,
            pending,
            prune,
            status,
            metadata,
            finalizer,
            events,
            notices,
            failure,
            unserved,
            again,
        } = self;
        children.sort_by_key(|child| child.key.kind);
        let status = (live.as_ref() != Some(&status)).then(|| json!(status));
        Plan {
            children,
            held,
            withheld,
            pending,
            prune,
            status,
            metadata,
            finalizer,
            events,
            notices,
            failure,
            unserved,
            again,
        }
    }
}

impl Plan {
    /// A plan that has read a key with no valid value is a guess. Only its EndpointSlices are
    /// carried out.
    fn with_config_error(
        mut self,
        owner: &Object,
        error: Option<&ConfigError>,
        now: &Time,
    ) -> Plan {
        let cause = error.map(|error| {
            let effect = if error.has_fallback {
                "its last valid value holds"
            } else {
                "nothing is changed meanwhile"
            };
            Failure::new(
                if error.cause.is_some() {
                    "InvalidConfig"
                } else {
                    "ConfigMissing"
                },
                format!("{error}; {effect}"),
            )
        });
        if error.is_some_and(|error| !error.has_fallback) {
            self.children
                .retain(|child| child.key.kind == Kind::EndpointSlice);
            let Plan {
                children,
                finalizer,
                ..
            } = self;
            self = Plan {
                children,
                finalizer,
                failure: cause.clone(),
                ..Plan::default()
            };
        }
        if Kind::ROUTED.contains(&owner.key.kind) {
            self.remark(owner, CONFIGURATION_CONDITION, cause.as_ref(), now);
            let unserved = self.unserved.take();
            self.remark(owner, GATEWAY_CONDITION, unserved.as_ref(), now);
        }
        self
    }
}
