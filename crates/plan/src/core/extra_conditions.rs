//! Conditions that a service or a graph of any kind has only while something outside it affects it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use salver_api::condition::{Condition, Truth};
use salver_api::json::each;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::core::conditions::{Conditions, Verdict};
use crate::core::{Object, Plan, PlanFailure};

/// False while a key of the configuration that the service reads is broken or missing.
pub const CONFIGURATION_CONDITION: &str = "ConfigurationValid";
/// True while a policy keeps the gateway from serving the service. That is no fault, and Argo CD
/// takes any false condition for one.
pub const DIRECT_CONDITION: &str = "DirectPathOnly";
/// True while a service that requires authentication can be reached without it.
pub const BYPASS_CONDITION: &str = "AuthenticationBypassable";
/// False while Salver does not keep the service's children as planned.
pub const MANAGED_CONDITION: &str = "ChildrenManaged";

impl Plan {
    /// Sets the condition `name` for `cause`, or with no cause removes it.
    pub fn set_extra_condition(
        &mut self,
        owner: &Object,
        name: &str,
        cause: Option<&PlanFailure>,
        now: &Time,
    ) {
        let has =
            |status: &Value| each(&status["conditions"]).any(|condition| condition["type"] == name);
        let is_there = || {
            self.status.as_ref().is_some_and(has) || owner.json().contains(&format!("\"{name}\""))
        };
        if cause.is_none() && !is_there() {
            return;
        }
        let live = owner.decode::<Value>().unwrap_or_default()["status"].take();
        let mut status = self.status.take().unwrap_or_else(|| live.clone());
        let mut extra = Conditions::default();
        let truth = if [DIRECT_CONDITION, BYPASS_CONDITION].contains(&name) {
            Truth::True
        } else {
            Truth::False
        };
        extra.set(
            name,
            cause.map(|it| Verdict::new(truth, it.reason, &it.message)),
        );
        let previous = Vec::<Condition>::deserialize(&live["conditions"]).unwrap_or_default();
        let others = each(&status["conditions"])
            .filter(|condition| condition["type"] != name)
            .cloned();
        let mut conditions = Vec::from_iter(
            others.chain(
                extra
                    .finish(&["Ready"], &previous, now)
                    .iter()
                    .map(|it| json!(it)),
            ),
        );
        conditions.sort_by(|one, other| one["type"].as_str().cmp(&other["type"].as_str()));
        status["conditions"] = json!(conditions);
        self.status = (status != live).then_some(status);
    }
}
