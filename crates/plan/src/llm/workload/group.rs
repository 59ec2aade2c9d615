//! A workload whose replicas each span several nodes: a LeaderWorkerSet.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::condition::{self, Truth};
use salver_api::extended::Extended;
use salver_api::llm::Split;
use salver_api::{Kind, Reason, gateway, keys};

use super::{Engine, PASSED_ANNOTATIONS, merged, pod_annotations, sidecar, starting_with};
use crate::core::conditions::Verdict;
use crate::core::metadata::MetadataExt;
use crate::core::pod::given;
use crate::core::resource::add_ons::{
    GroupRollingUpdate, GroupStrategy, GroupTemplate, LeaderWorkerSetSpec, SubGroupPolicy,
};
use crate::core::{Child, PodTemplate, Result, live};
use crate::health::pods;
use crate::llm::rbac::{self, Account};
use crate::llm::{Context, Outcome, names};

pub(super) fn build(engine: &Engine, cx: &Context) -> Result<Outcome> {
    cx.view.require(Kind::LeaderWorkerSet, "a worker")?;
    let spec = engine.spec;
    let name = engine.name(cx);
    let live: live::Workload = cx
        .live
        .child(Kind::LeaderWorkerSet, &name)
        .unwrap_or_default();
    let named = [&spec.template, &spec.worker]
        .into_iter()
        .flatten()
        .find_map(|pod| given(&pod.service_account_name));
    let account = Account::named_or_own(named, name.clone(), None, None, cx)?;
    let prefixes = [&PASSED_ANNOTATIONS[..], &["leaderworkerset.sigs.k8s.io"]].concat();
    let annotations = starting_with(&cx.service.metadata.annotations, &prefixes);

    let template = |member: &str, written: &Option<Extended<PodSpec>>, role| -> Result<_> {
        let Some(written) = written else {
            return Ok(None);
        };
        let mut written = written.clone();
        written.service_account_name = Some(account.name.clone());
        let pod = engine.pod(
            &written,
            live.spec.template.member(member).as_ref(),
            &account,
            cx,
        )?;
        let labels = engine.labels(&part(engine, member), role, cx);
        let annotations = merged([annotations.clone(), pod_annotations(&spec.annotations)]);
        let metadata = ObjectMeta {
            name: None,
            namespace: None,
            ..cx.metadata("", labels, annotations)
        };
        Ok(Some(PodTemplate::new(Some(&metadata), &pod)))
    };
    // Without a leader of its own, the first worker of each group takes the requests.
    let worker_role = spec.template.is_none().then_some(if engine.is_prefill {
        "prefill"
    } else {
        "decode"
    });
    let has_sub_groups = engine.is_prefill && spec.split() == Some(Split::Data);
    let group = GroupTemplate {
        size: spec.group_size(),
        restart_policy: "RecreateGroupOnPodRestart",
        leader_template: template("leader", &spec.template, Some(engine.role(cx)))?,
        worker_template: template("worker", &spec.worker, worker_role)?,
        sub_group_policy: has_sub_groups.then(|| SubGroupPolicy {
            sub_group_size: spec.group_size(),
        }),
    };
    let set = LeaderWorkerSetSpec {
        replicas: spec.replicas,
        startup_policy: "LeaderCreated",
        rollout_strategy: strategy(engine),
        leader_worker_template: PodTemplate::of_group(&group),
    };

    let mut children = Vec::new();
    if !engine.is_prefill && sidecar::needs_role(cx) {
        children.extend(account.grant(rbac::sidecar_rules(), "-kserve-mn", None, cx));
    }
    children.extend(account.child);
    let labels = engine.labels(&part(engine, "worker"), worker_role, cx);
    children.push(Child::new(cx.metadata(&name, labels, annotations), set));
    Ok(Outcome::children(engine.condition(), children).and(health(engine, &name, cx)))
}

/// The component label of a group's `leader` or `worker`.
fn part(engine: &Engine, member: &str) -> String {
    format!("{}-{member}{}", names::WORKLOAD, engine.suffix())
}

fn health(engine: &Engine, name: &str, cx: &Context) -> Outcome {
    let kind = Kind::LeaderWorkerSet;
    let live: live::Progress = cx.live.child(kind, name).unwrap_or_default();
    let problem = ["leader", "worker"].into_iter().find_map(|member| {
        let pods = pods::with_label(&cx.live, keys::PART_LABEL, &part(engine, member));
        pods.into_iter()
            .find_map(|pod| Some(pod.problem?.verdict()))
    });
    // A set is not `Available` while it lacks any group. Requests go to the others meanwhile, or
    // wait in the gateway while the first one wakes.
    let was_ready = condition::find(&cx.previous.conditions, engine.condition())
        .is_some_and(|old| old.status == Truth::True);
    let is_growing = live.metadata.annotation(gateway::SCALING).is_some()
        && (live.status.ready_replicas > Some(0) || (was_ready && problem.is_none()));
    let ready = match (live.condition("Available"), problem.clone()) {
        _ if is_growing => Verdict::plain(Truth::True),
        (Some(available), _) if available.status == Truth::True => Verdict::plain(Truth::True),
        (_, Some(problem)) => problem,
        (Some(available), None) => Verdict {
            truth: Truth::False,
            ..available.into()
        },
        (None, None) => Verdict::no(
            Reason::Progressing,
            format!("{kind} {name} has no ready group yet"),
        ),
    };
    let updating = live.condition("UpdateInProgress");
    let latest = if !live.is_current() || updating.is_some_and(|it| it.status == Truth::True) {
        let message = format!("{kind} {name} is rolling out");
        problem.unwrap_or(Verdict::new(Truth::Unknown, Reason::RollingOut, message))
    } else {
        Verdict::plain(Truth::True)
    };
    Outcome::verdict(engine.condition(), ready).with_rollout(latest)
}

fn strategy(engine: &Engine) -> GroupStrategy {
    let rollout = engine
        .spec
        .rollout_strategy
        .clone()
        .filter(|it| *it != Default::default());
    GroupStrategy {
        r#type: "RollingUpdate",
        rolling_update_configuration: rollout.map(|rollout| GroupRollingUpdate {
            max_unavailable: rollout.max_unavailable.unwrap_or(IntOrString::Int(1)),
            max_surge: rollout.max_surge.unwrap_or(IntOrString::Int(0)),
        }),
    }
}
