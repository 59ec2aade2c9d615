//! `canaryTrafficPercent` in Standard mode. While it is under 100, the Deployment keeps the pod
//! template that it has, and a second one runs the newest. The service's state has a copy of that
//! template, for when the Deployment is lost.

use md5::{Digest, Md5};
use salver_api::inference_service::{Component, Role};
use salver_api::json::compact;
use salver_api::{Kind, gateway, keys};
use serde_json::{Value, json};

use crate::Child;
use crate::health::deployment;
use crate::llm::child_name;
use crate::rollout::{Record, repeatable};
use crate::service::resolve::Workload;
use crate::service::{Context, Wanted, names};
use crate::state::Stable;

/// The name of a component's second Deployment. Its `app` label must fit.
pub(in crate::service) fn name(component: &str) -> String {
    child_name(&names::app(component), gateway::CANDIDATE_SUFFIX)[names::app("").len()..].to_owned()
}

pub(in crate::service) fn is_live(cx: &Context, role: Role) -> bool {
    cx.live
        .owns(&cx.key(Kind::Deployment, &name(&cx.name_of(role))))
}

pub(in crate::service) fn is_held_back(spec: &Component) -> bool {
    spec.canary_traffic_percent
        .is_some_and(|percent| percent < 100)
}

/// The second Deployment.
pub(in crate::service) struct Candidate {
    pub deployment: Child,
    /// The newest spec's workload.
    pub workload: Workload,
    pub percent: u32,
    /// Whether none of its pods is of an earlier candidate, which may have been rejected.
    pub is_pure: bool,
}

#[derive(Default)]
pub(in crate::service) struct Split {
    /// Set if the stable version is not the newest.
    pub stable: Option<Workload>,
    pub candidate: Option<Candidate>,
}

/// Takes the Deployment of the newest spec. If that is to get only a share, it is moved to a
/// candidate.
pub(super) fn split(
    cx: &Context,
    workload: &Workload,
    stable: &mut Child,
    last_percent: Option<u32>,
    wanted: &mut Wanted,
) -> Split {
    let (name, percent) = (
        name(&workload.name),
        workload
            .spec
            .canary_traffic_percent
            .filter(|percent| *percent < 100),
    );
    if workload.workers.is_some() || (percent.is_none() && !is_live(cx, workload.role)) {
        stable.body["metadata"]["annotations"][gateway::REVISION] = json!(digest(stable));
        return Split::default();
    }
    let [live, next] =
        [&workload.name, &name].map(|name| cx.live.child::<Value>(Kind::Deployment, name));
    let planned = settle_newest(cx, stable, live.as_ref(), next.as_ref());
    let newest = stable.clone();

    let observed = deployment::observe(&cx.live, &workload.name, Vec::new());
    let stored = cx.state.stable.get(&workload.name);
    let has_worked = observed.ready.holds()
        || cx
            .previous
            .component(workload.role)
            .is_some_and(|it| it.url.is_some());
    // A first revision that never worked has no traffic to protect.
    let protected = live
        .as_ref()
        .filter(|_| has_worked || next.is_some() || stored.is_some())
        .map(|live| Stable {
            revision: Some(revision(live)),
            template: repeatable(live["spec"]["template"].clone()),
            replicas: None,
        });
    let protected = protected
        .or_else(|| stored.cloned())
        .filter(|_| percent.is_some());
    wanted
        .stable
        .extend(protected.clone().map(|it| (workload.name.clone(), it)));

    let runs_newest = |live: &Option<Value>| {
        live.as_ref()
            .is_some_and(|live| revision(live) == revision(&newest.body))
    };
    let (older, percent) = match protected
        .filter(|it| it.revision != Some(revision(&newest.body)))
        .zip(percent)
    {
        Some((older, percent)) => {
            stable.body["spec"]["template"] = older.template.clone();
            stable.body["metadata"]["annotations"][gateway::REVISION] =
                json!(older.revision.clone().unwrap_or_default());
            // Should the edit be undone, the record tells that this is the spec's version again.
            live.as_ref()
                .and_then(Record::of)
                .unwrap_or_default()
                .put(&mut stable.body);
            (
                Some(Workload::pinned(
                    workload.role,
                    &workload.name,
                    &workload.spec,
                    &older.template,
                )),
                percent.max(0) as u32,
            )
        }
        // A promoted candidate keeps its share until the stable pods have been replaced.
        None => match last_percent
            .filter(|_| runs_newest(&next) && !(runs_newest(&live) && observed.latest.holds()))
        {
            Some(percent) => (None, percent),
            None => {
                wanted.pending.extend(planned);
                return Split::default();
            }
        },
    };
    let replicas = live
        .as_ref()
        .and_then(|live| live["spec"]["replicas"].as_u64())
        .unwrap_or(1);
    let as_candidate = |mut child: Child| {
        name.clone_into(&mut child.key.name);
        rename(&mut child.body, &name);
        child.body["spec"]["replicas"] =
            json!(replicas.saturating_mul(percent.into()).div_ceil(100).max(1));
        // An earlier candidate's pods get no requests, so they need not wait for their successors.
        child.body["spec"]["strategy"] = json!({"type": "Recreate"});
        child
    };
    wanted.pending.extend(planned.map(as_candidate));
    let is_pure =
        next.is_none() || (runs_newest(&next) && !deployment::has_old_pods(&cx.live, &name));
    let candidate = Candidate {
        deployment: as_candidate(newest),
        workload: workload.clone(),
        percent,
        is_pure,
    };
    Split {
        stable: older,
        candidate: Some(candidate),
    }
}

/// Gives `planned` the revision of the spec's version. That is a live Deployment's, template and
/// all, if its inputs are the present ones: an upgrade of Salver makes no new revision. Returns
/// what is then pending.
fn settle_newest(
    cx: &Context,
    planned: &mut Child,
    live: Option<&Value>,
    next: Option<&Value>,
) -> Option<Child> {
    let next = next.cloned().map(|mut next| {
        rename(&mut next, &planned.key.name);
        next
    });
    // Beside a candidate, a stable Deployment with no record is of an older spec.
    let live = live.filter(|live| next.is_none() || Record::of(live).is_some());
    let decide = |live| {
        cx.rollout
            .decide(&planned.key, &planned.body["spec"]["template"], live)
    };
    let decisions = next
        .iter()
        .chain(live)
        .map(|live| (Some(live), decide(Some(live))));
    let (same, decision) = decisions
        .into_iter()
        .find(|(_, it)| !it.is_edited)
        .unwrap_or_else(|| (None, decide(None)));
    let id = same.map_or_else(|| digest(planned), revision);
    planned.body["metadata"]["annotations"][gateway::REVISION] = json!(id);
    decision.record.put(&mut planned.body);
    let kept = same.filter(|_| decision.record.pending)?;
    let pending = planned.clone();
    planned.body["spec"]["template"] = repeatable(kept["spec"]["template"].clone());
    Some(pending)
}

fn digest(deployment: &Child) -> String {
    let digest = Md5::digest(compact(&deployment.body["spec"]["template"]));
    digest
        .iter()
        .take(8)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// One that ran before the gateway came has none of its own.
fn revision(deployment: &Value) -> String {
    deployment["metadata"]["annotations"][gateway::REVISION]
        .as_str()
        .unwrap_or("unknown")
        .to_owned()
}

fn rename(deployment: &mut Value, name: &str) {
    for path in ["/metadata", "/spec/template/metadata"] {
        if let Some(metadata) = deployment.pointer_mut(path) {
            metadata["name"] = json!(name);
            metadata["labels"][keys::APP_LABEL] = json!(names::app(name));
        }
    }
    deployment["spec"]["selector"]["matchLabels"] = json!(super::selector(name));
}
