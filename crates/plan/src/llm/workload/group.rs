//! A workload whose replicas each span several nodes: a LeaderWorkerSet.

use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::condition::{self, Condition, Truth};
use salver_api::llm::{ObservedWorkload, Split};
use salver_api::{Kind, keys};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Engine, PASSED_ANNOTATIONS, has_sidecar, merged, observed, pod_annotations, starting_with,
};
use crate::conditions::Verdict;
use crate::health::pods;
use crate::llm::rbac::{self, Account};
use crate::llm::{Context, Draft, names};
use crate::pod::given;
use crate::{Child, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Live {
    spec: Value,
    status: LiveStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LiveStatus {
    conditions: Vec<Condition>,
    ready_replicas: i32,
}

pub(super) fn plan(engine: &Engine, cx: &Context, draft: &mut Draft) -> Result<ObservedWorkload> {
    let (kind, spec) = (Kind::LeaderWorkerSet, engine.spec);
    cx.view.require(kind, "a worker")?;
    let name = cx.name(&format!("-kserve-mn{}", engine.suffix()));
    let live: Live = cx.live.child(kind, &name).unwrap_or_default();
    let named = [&spec.template, &spec.worker]
        .into_iter()
        .flatten()
        .find_map(|pod| given(&pod.service_account_name));
    let account = Account::named_or_own(named, name.clone(), None, None, cx)?;
    if !engine.is_prefill && (has_sidecar(&spec.template) || has_sidecar(&spec.worker)) {
        draft.add(
            engine.condition(),
            account.grant(rbac::sidecar_rules(), "-kserve-mn", None, cx),
        );
    }

    let prefixes = [&PASSED_ANNOTATIONS[..], &["leaderworkerset.sigs.k8s.io"]].concat();
    let annotations = starting_with(&cx.service.metadata.annotations, &prefixes);
    let part = |member: &str| format!("{}-{member}{}", names::WORKLOAD, engine.suffix());
    // Without a leader of its own, the first worker of each group answers.
    let worker_role = spec.template.is_none().then_some(if engine.is_prefill {
        "prefill"
    } else {
        "decode"
    });
    let mut group =
        json!({"size": spec.group_size(), "restartPolicy": "RecreateGroupOnPodRestart"});
    for (member, written, role) in [
        ("leader", &spec.template, Some(engine.role(cx))),
        ("worker", &spec.worker, worker_role),
    ] {
        let (field, Some(written)) = (format!("{member}Template"), written) else {
            continue;
        };
        let running = PodSpec::deserialize(&live.spec["leaderWorkerTemplate"][&field]["spec"]).ok();
        let written = PodSpec {
            service_account_name: Some(account.name.clone()),
            ..written.clone()
        };
        let annotations = merged([annotations.clone(), pod_annotations(&spec.annotations)]);
        let mut metadata = cx.metadata("", engine.labels(&part(member), role, cx), annotations);
        (metadata.name, metadata.namespace) = (None, None);
        let pod = engine.pod(&written, running.as_ref(), &account, cx)?;
        group[field] = json!(PodTemplateSpec {
            metadata: Some(metadata),
            spec: Some(pod)
        });
    }
    if engine.is_prefill && spec.split() == Some(Split::Data) {
        group["subGroupPolicy"] = json!({"subGroupSize": spec.group_size()});
    }
    let mut wanted = json!({"leaderWorkerTemplate": group, "startupPolicy": "LeaderCreated", "rolloutStrategy": strategy(engine)});
    if let Some(replicas) = spec.replicas {
        wanted["replicas"] = json!(replicas);
    }
    let metadata = cx.metadata(
        &name,
        engine.labels(&part("worker"), worker_role, cx),
        annotations,
    );
    draft.add(
        engine.condition(),
        account
            .child
            .into_iter()
            .chain([Child::new(kind, metadata, "spec", wanted)]),
    );

    let trouble = |member| {
        pods::with_label(&cx.live, keys::PART_LABEL, &part(member))
            .into_iter()
            .find_map(|pod| pod.trouble)
    };
    let verdict = match condition::find(&live.status.conditions, "Available") {
        Some(available) if available.status == Truth::True => Verdict::plain(Truth::True),
        available => match (trouble("leader").or_else(|| trouble("worker")), available) {
            (Some(trouble), _) => trouble.verdict(),
            (None, Some(available)) => Verdict {
                truth: Truth::False,
                ..available.into()
            },
            (None, None) => Verdict::no(
                "Progressing",
                format!("{kind} {name} has no ready group yet"),
            ),
        },
    };
    draft.conditions.set(engine.condition(), verdict);
    Ok(observed(kind, name, Some(live.status.ready_replicas)))
}

fn strategy(engine: &Engine) -> Value {
    let mut strategy = json!({"type": "RollingUpdate"});
    if let Some(rollout) = engine
        .spec
        .rollout_strategy
        .clone()
        .filter(|rollout| *rollout != Default::default())
    {
        strategy["rollingUpdateConfiguration"] = json!({
            "maxUnavailable": rollout.max_unavailable.unwrap_or(IntOrString::Int(1)),
            "maxSurge": rollout.max_surge.unwrap_or(IntOrString::Int(0)),
        });
    }
    strategy
}
