//! One service's readiness and replicas, and the cause of whatever is wrong with it.

use salver_api::{gateway, keys};
use salver_cluster::objects::{Conditions, ModelServiceStatus};
use salver_plan::{
    BYPASS_CONDITION, CONFIGURATION_CONDITION, DIRECT_CONDITION, HOSTS_CONDITION, Key,
    MANAGED_CONDITION,
};
use serde::Serialize;

use super::advice;
use super::member::{Body, Member};
use super::presence::{ABSENT, ABSENT_MESSAGE};
use super::tree::TreeNode;
use crate::naming::serialize_key;

/// The conditions that can be false while a service is ready.
const INFORMATIONAL: [&str; 3] = [CONFIGURATION_CONDITION, MANAGED_CONDITION, HOSTS_CONDITION];

/// One service or graph.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceStatus {
    #[serde(flatten, serialize_with = "serialize_key")]
    pub key: Key,
    pub ready: bool,
    pub replicas: Replicas,
    pub url: Option<String>,
    /// Whether its children are still as KServe made them.
    #[serde(rename = "held")]
    pub is_adopted: bool,
    /// The workloads that keep their pod templates, where Salver would now plan others.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<PendingUpdate>,
    /// Why it is not ready, why its newest spec is not the one that serves, or what else is wrong.
    pub cause: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Vec<TreeNode>>,
}

#[derive(Serialize)]
pub struct PendingUpdate {
    #[serde(flatten, serialize_with = "serialize_key")]
    pub key: Key,
    /// What the template that it keeps allows, and should not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leak: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Replicas {
    pub ready: i64,
    pub wanted: i64,
    /// Whether the next request would start a pod.
    pub asleep: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub reason: String,
    pub message: String,
    pub next_step: String,
    /// The last lines of a container that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
}

impl ServiceStatus {
    pub(super) fn new(
        key: &Key,
        status: &ModelServiceStatus,
        family: &[&Member],
        is_operator_absent: bool,
    ) -> ServiceStatus {
        let conditions = &status.conditions;
        // With no operator, a status is only what was last seen.
        let is_stale = (is_operator_absent && conditions.get("Ready").is_some())
            || conditions
                .get(MANAGED_CONDITION)
                .is_some_and(|managed| managed.is_false() && managed.reason == ABSENT);
        let cause = if is_stale {
            Some((ABSENT, ABSENT_MESSAGE))
        } else {
            reason_and_message(conditions)
        };
        let pending = family.iter().filter_map(|workload| {
            Some(PendingUpdate {
                leak: workload.pending.as_ref()?.leak.clone(),
                key: workload.key.clone(),
            })
        });
        ServiceStatus {
            key: key.clone(),
            ready: conditions.is_true("Ready") && !is_stale,
            replicas: Replicas::of(family),
            url: status.url.clone(),
            is_adopted: status.annotations.contains_key(keys::ADOPTED),
            pending: pending.collect(),
            cause: cause.map(|(reason, message)| Cause {
                next_step: advice::next_step(key, reason, message),
                reason: reason.to_owned(),
                message: message.to_owned(),
                log: Vec::new(),
            }),
            children: None,
        }
    }
}

fn reason_and_message(conditions: &Conditions) -> Option<(&str, &str)> {
    let failed = |name: &str| conditions.get(name).filter(|it| it.is_false());
    let is_ready = conditions.is_true("Ready");
    let main = if is_ready {
        failed("LatestDeploymentReady")
    } else {
        conditions.get("Ready")
    };
    let informational = INFORMATIONAL.into_iter().find_map(failed);
    let notice = [BYPASS_CONDITION, DIRECT_CONDITION]
        .into_iter()
        .find_map(|name| conditions.get(name));
    match main.or(informational).or(notice) {
        Some(condition) => Some((&condition.reason, &condition.message)),
        None if is_ready => None,
        None => Some((advice::UNSEEN, "the operator has not reported on it")),
    }
}

impl Replicas {
    fn of(family: &[&Member]) -> Replicas {
        let mut replicas = Replicas::default();
        let mut can_wake = false;
        for member in family {
            if let Body::Workload(workload) = &member.body {
                replicas.ready += workload.status.ready_replicas;
                replicas.wanted += workload.spec.replicas.unwrap_or(1);
                can_wake |= member.metadata.annotation(gateway::SCALING).is_some();
            }
        }
        replicas.asleep = can_wake && replicas.wanted == 0;
        replicas
    }
}
