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

use crate::core::extra_conditions::{BYPASS_CONDITION, CONFIGURATION_CONDITION, DIRECT_CONDITION};
use crate::core::object::canonical;
use crate::core::{Object, Obstacle, Pass, Plan, PlanFailure, View};
use crate::handover::adoption::Adoption;
use crate::rollout::Rollout;
use crate::{graph, inference_service, llm, model_cache, trained_model};

/// Fails only if `owner` is malformed. With an `obstacle`, the status says what could not be
/// written.
pub fn plan(
    owner: &Object,
    view: &View,
    now: &Time,
    obstacle: Option<&Obstacle>,
) -> Result<Plan, PlanFailure> {
    let key = &owner.key;
    let pass = Pass {
        view,
        now,
        obstacle,
    };
    let plan = match key.kind {
        Kind::InferenceService if !owner.terminating => {
            plan_routed(owner, view, |mut service: InferenceService, rollout| {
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
        Kind::LlmService => plan_routed(owner, view, |mut service: LlmService, rollout| {
            model_cache::claims::choose(&mut service.metadata, view);
            (llm::plan(&service, rollout, pass), service.status)
        }),
        Kind::LlmConfig => owner.typed().map(|config: LlmConfig| {
            llm::config::plan(&config, view, now).diff_status(config.status)
        }),
        // The other kinds have nothing to wait for when they are deleted.
        _ if owner.terminating => Ok(Plan::default()),
        Kind::TrainedModel => owner.shared::<TrainedModel>().map(|model| {
            trained_model::plan(key, &model, view, now).diff_status(model.status.clone())
        }),
        Kind::Graph => plan_routed(owner, view, |graph: Graph, rollout| {
            (graph::plan(&graph, rollout, pass), graph.status)
        }),
        Kind::ModelCache | Kind::NamespaceModelCache => {
            owner.shared::<ModelCache>().and_then(|cache| {
                let plan = match &cache.spec.pvc_ref {
                    Some(claim) => model_cache::import::plan(key, &cache, claim, pass),
                    None => model_cache::cache::plan(key, &cache, view, obstacle)?,
                };
                Ok(plan.diff_status(cache.status.clone()))
            })
        }
        Kind::NodeGroup => owner.shared::<NodeGroup>().and_then(|group| {
            Ok(model_cache::group::plan(key, &group, view, obstacle)?
                .diff_status(group.status.clone()))
        }),
        Kind::ModelNode => owner.shared::<ModelNode>().map(|node| {
            model_cache::downloads::plan(key, &node, view, obstacle)
                .diff_status(node.status.clone())
        }),
        Kind::Node => owner
            .shared()
            .and_then(|node| model_cache::node::plan(key, &node, view, obstacle)),
        _ => Ok(Plan::default()),
    };
    // A malformed object must still be deletable.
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
fn plan_routed<T: FromJson, S: PartialEq + ToJson + FromJson>(
    owner: &Object,
    view: &View,
    plan: impl FnOnce(T, Rollout) -> (Plan<S>, Option<S>),
) -> Result<Plan, PlanFailure> {
    let written: Value = owner.decode()?;
    let typed = match owner.key.kind {
        // A graph is stored as written, where a quantity may be a number.
        Kind::Graph => T::from_json(&canonical(Kind::Graph, written.clone())),
        _ => T::from_json(&written),
    };
    let typed = typed.map_err(|error| owner.malformed(error))?;
    let mut rollout = Rollout::new(&written, view);
    let adoption = Adoption::of(owner, written, view);
    if let Some(adoption) = &adoption {
        adoption.inform(&mut rollout);
    }
    let (mut plan, live_status) = plan(typed, rollout);
    // The pod webhook reads these from a pod. On any other object they would only show a credential
    // to more readers.
    for child in plan.children.iter_mut().chain(&mut plan.pending) {
        if let Some(annotations) = &mut child.metadata.annotations {
            annotations.retain(|key, _| !internal::SENSITIVE.contains(&key.as_str()));
        }
    }
    if let Some(adoption) = adoption {
        adoption.apply(&mut plan, view);
    }
    Ok(plan.diff_status(live_status))
}

impl<S: PartialEq + ToJson> Plan<S> {
    fn diff_status(self, live: Option<S>) -> Plan {
        let Plan {
            mut children,
            kept,
            deferred,
            pending,
            prune,
            status,
            metadata,
            finalizer,
            events,
            notices,
            failure,
            unserved,
            bypass,
            again,
        } = self;
        children.sort_by_key(|child| child.key.kind);
        let status = (live.as_ref() != Some(&status)).then(|| status.to_json());
        Plan {
            children,
            kept,
            deferred,
            pending,
            prune,
            status,
            metadata,
            finalizer,
            events,
            notices,
            failure,
            unserved,
            bypass,
            again,
        }
    }
}

impl Plan {
    /// A plan that read a configuration key with no valid value cannot be trusted, so only its
    /// EndpointSlices are written.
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
            PlanFailure::new(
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
                bypass,
                ..
            } = self;
            self = Plan {
                children,
                finalizer,
                bypass,
                failure: cause.clone(),
                ..Plan::default()
            };
        }
        if Kind::ROUTED.contains(&owner.key.kind) {
            self.set_extra_condition(owner, CONFIGURATION_CONDITION, cause.as_ref(), now);
            let unserved = self.unserved.take();
            self.set_extra_condition(owner, DIRECT_CONDITION, unserved.as_ref(), now);
            let bypass = self.bypass.clone();
            self.set_extra_condition(owner, BYPASS_CONDITION, bypass.as_ref(), now);
        }
        self
    }
}
