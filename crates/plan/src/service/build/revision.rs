//! `canaryTrafficPercent` in Standard mode. While it is under 100, the Deployment keeps the pod template that it has,
//! and a second one runs the newest.

use md5::{Digest, Md5};
use salver_api::inference_service::{Component, Role};
use salver_api::{Kind, gateway, keys};
use serde_json::{Value, json};

use crate::Child;
use crate::health::deployment;
use crate::llm::child_name;
use crate::service::resolve::Workload;
use crate::service::{Context, names};

/// The name of a component's second Deployment. Its `app` label must fit.
pub(in crate::service) fn name(component: &str) -> String {
    child_name(&names::app(component), gateway::CANDIDATE_SUFFIX)[names::app("").len()..].to_owned()
}

pub(in crate::service) fn is_live(cx: &Context, role: Role) -> bool {
    cx.live.owns(&cx.key(Kind::Deployment, &name(&cx.name_of(role))))
}

pub(in crate::service) fn is_held_back(spec: &Component) -> bool {
    spec.canary_traffic_percent.is_some_and(|percent| percent < 100)
}

/// Takes the Deployment of the newest spec. If that is to get only a share, it is moved to a candidate, which
/// is returned with that share.
pub(in crate::service) fn split(
    cx: &Context,
    workload: &Workload,
    stable: &mut Child,
    last_percent: Option<u32>,
) -> Option<(Child, u32)> {
    let digest = Md5::digest(stable.body["spec"]["template"].to_string());
    let newest = json!(digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect::<String>());
    stable.body["metadata"]["annotations"][gateway::REVISION] = newest.clone();

    let percent = workload.spec.canary_traffic_percent.filter(|_| is_held_back(&workload.spec));
    let (name, has_candidate) = (name(&workload.name), is_live(cx, workload.role));
    if workload.workers.is_some() || (percent.is_none() && !has_candidate) {
        return None;
    }
    // One that ran before the gateway came has no digest.
    let revision =
        |live: &Value| json!(live["metadata"]["annotations"][gateway::REVISION].as_str().unwrap_or("unknown"));
    let live: Value = cx.live.child(Kind::Deployment, &workload.name)?;
    let observed = deployment::observe(&cx.live, &workload.name, Vec::new());
    let is_behind = revision(&live) != newest;
    let has_worked = observed.ready.holds() || cx.previous.component(workload.role).is_some_and(|it| it.url.is_some());
    let mut deployment = renamed(stable, &name);
    let percent = match percent {
        // A first revision that never worked has no traffic to protect.
        Some(percent) if is_behind && (has_candidate || has_worked) => {
            stable.body["spec"]["template"] = live["spec"]["template"].clone();
            stable.body["metadata"]["annotations"][gateway::REVISION] = revision(&live);
            percent.max(0) as u32
        }
        // A promoted candidate keeps its share until the stable pods have been replaced.
        _ if (is_behind || !observed.latest.holds())
            && revision(&cx.live.child(Kind::Deployment, &name)?) == newest =>
        {
            last_percent?
        }
        _ => return None,
    };
    let share = live["spec"]["replicas"].as_u64().unwrap_or(1).saturating_mul(percent.into()).div_ceil(100);
    deployment.body["spec"]["replicas"] = json!(share.max(1));
    Some((deployment, percent))
}

fn renamed(stable: &Child, name: &str) -> Child {
    let mut child = stable.clone();
    name.clone_into(&mut child.key.name);
    for path in ["/metadata", "/spec/template/metadata"] {
        if let Some(metadata) = child.body.pointer_mut(path) {
            metadata["name"] = json!(name);
            metadata["labels"][keys::APP_LABEL] = json!(names::app(name));
        }
    }
    child.body["spec"]["selector"]["matchLabels"] = json!(super::selector(name));
    child
}
