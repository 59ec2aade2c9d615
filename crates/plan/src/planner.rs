//! Plans an object of any kind in [`Kind::OWNERS`].

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::config::ConfigError;
use salver_api::convert::{FromJson, ToJson};
use salver_api::graph::Graph;
use salver_api::inference_service::InferenceService;
use salver_api::keys::internal;
use salver_api::llm::{LlmConfig, LlmService};
use salver_api::model_cache::ModelCache;
use salver_api::model_node::{ModelNode, NodeGroup};
use salver_api::trained_model::TrainedModel;
use salver_api::{Kind, Reason};
use serde_json::Value;

use crate::core::extra_conditions::{CONFIGURATION_CONDITION, GATEWAY_CONDITION};
use crate::core::object::canonical;
use crate::core::{Failure, Object, Obstacle, Pass, Plan, View};
use crate::handover::adoption::Hold;
use crate::rollout::Rollout;
use crate::{graph, inference_service, llm, model_cache, trained_model};

/// Fails only if `owner` is malformed. With an `obstacle`, the status says what could not be
/// written.
pub fn plan(
    owner: &Object,
    view: &View,
    now: &Time,
    obstacle: Option<&Obstacle>,
) -> Result<Plan, Failure> {
    let key = &owner.key;
    let pass = Pass {
        view,
        now,
        obstacle,
    };
    let plan = match key.kind {
        Kind::InferenceService if !owner.terminating => {
            serving(owner, view, |mut service: InferenceService, rollout| {
                model_cache::claims::choose(&mut service.metadata, view);
                let plan = inference_service::plan(&service, rollout, pass);
                (
                    Plan {
                        finalizer: inference_service::is_managed(&service, view),
                        ..plan
                    },
                    service.status,
                )
            })
        }
        Kind::LlmService => serving(owner, view, |mut service: LlmService, rollout| {
            model_cache::claims::choose(&mut service.metadata, view);
            (llm::plan(&service, rollout, pass), service.status)
        }),
        Kind::LlmConfig => owner
            .typed()
            .map(|config: LlmConfig| llm::config::plan(&config, view, now).against(config.status)),
        // None of the rest has anything to wait for.
        _ if owner.terminating => Ok(Plan::default()),
        Kind::TrainedModel => owner
            .shared::<TrainedModel>()
            .map(|model| trained_model::plan(key, &model, view, now).against(model.status.clone())),
        Kind::Graph => serving(owner, view, |graph: Graph, rollout| {
            (graph::plan(&graph, rollout, pass), graph.status)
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
/// been adopted. `plan` also gives back the live status.
fn serving<T: FromJson, S: PartialEq + ToJson + FromJson>(
    owner: &Object,
    view: &View,
    plan: impl FnOnce(T, Rollout) -> (Plan<S>, Option<S>),
) -> Result<Plan, Failure> {
    let written: Value = owner.decode()?;
    let typed = match owner.key.kind {
        // A graph is stored as written, where a quantity may be a number.
        Kind::Graph => T::from_json(&canonical(Kind::Graph, written.clone())),
        _ => T::from_json(&written),
    };
    let typed = typed.map_err(|error| owner.malformed(error))?;
    let mut rollout = Rollout::new(&written, view);
    let hold = Hold::of(owner, written, view);
    if let Some(hold) = &hold {
        hold.inform(&mut rollout);
    }
    let (mut plan, live_status) = plan(typed, rollout);
    // The pod webhook reads these from a pod. On any other object they would only show a credential
    // to more readers.
    for child in plan.children.iter_mut().chain(&mut plan.pending) {
        if let Some(annotations) = &mut child.metadata.annotations {
            annotations.retain(|key, _| !internal::SENSITIVE.contains(&key.as_str()));
        }
    }
    if let Some(hold) = hold {
        hold.apply(&mut plan, view);
    }
    Ok(plan.against(live_status))
}

impl<S: PartialEq + ToJson> Plan<S> {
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
        let status = (live.as_ref() != Some(&status)).then(|| status.to_json());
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
                    Reason::InvalidConfig
                } else {
                    Reason::ConfigMissing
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
