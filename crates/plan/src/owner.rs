//! Plans an object of any kind in [`Kind::OWNERS`].

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::Kind;
use salver_api::inference_service::InferenceService;
use salver_api::llm::{LlmConfig, LlmService};
use serde::Serialize;
use serde_json::json;

use crate::{Failure, Object, Obstacle, Plan, View, llm, service};

/// Fails only if `owner` is malformed. With an `obstacle`, the status says what could not be written.
pub fn plan(owner: &Object, view: &View, now: &Time, obstacle: Option<&Obstacle>) -> Result<Plan, Failure> {
    let plan = match owner.key.kind {
        Kind::InferenceService if !owner.terminating => owner.decode().map(|service: InferenceService| {
            let plan = service::plan(&service, view, now, obstacle);
            Plan { finalizer: service::is_managed(&service, view), ..plan }.against(service.status)
        }),
        Kind::LlmService => {
            owner.decode().map(|service: LlmService| llm::plan(&service, view, now, obstacle).against(service.status))
        }
        Kind::LlmConfig => {
            owner.decode().map(|config: LlmConfig| llm::config::plan(&config, view, now).against(config.status))
        }
        _ => Ok(Plan::default()),
    };
    // Being malformed must not keep an object from being deleted.
    plan.or_else(|failure| if owner.terminating { Ok(Plan::default()) } else { Err(failure) })
}

impl<S: PartialEq + Serialize> Plan<S> {
    fn against(self, live: Option<S>) -> Plan {
        let Plan { mut children, held, prune, status, finalizer, events, failure } = self;
        children.sort_by_key(|child| child.key.kind);
        let status = (live.as_ref() != Some(&status)).then(|| json!(status));
        Plan { children, held, prune, status, finalizer, events, failure }
    }
}
