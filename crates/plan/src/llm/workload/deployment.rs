//! A workload on one node, and the Deployments that the scheduler and the tokenizer share its shape
//! with.

use k8s_openapi::api::apps::v1::{DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::condition::Truth;
use salver_api::extended::Extended;
use salver_api::llm::{ObservedWorkload, Rollout};
use salver_api::{Kind, Reason, StringMap, keys};

use super::{
    Engine, PASSED_ANNOTATIONS, ROLE_LABEL, SERVING, merged, pod_annotations, sidecar,
    starting_with,
};
use crate::core::conditions::Verdict;
use crate::core::pod::{given, with_pull_policies};
use crate::core::resource::DeploymentSpec;
use crate::core::{Child, PodTemplate, Result, live};
use crate::health::{Observed, deployment, pods};
use crate::llm::rbac::{self, Account};
use crate::llm::{Context, Outcome, names};

/// A selector cannot change, so it holds only the labels that say what a pod is.
const IDENTITY: [&str; 5] = [
    keys::PART_OF_LLM.0,
    keys::NAME_LABEL,
    keys::PART_LABEL,
    SERVING.0,
    ROLE_LABEL,
];

pub(super) fn build(engine: &Engine, cx: &Context) -> Result<Outcome> {
    let name = engine.name(cx);
    let part = format!("{}{}", names::WORKLOAD, engine.suffix());
    let mut children = Vec::new();
    let live = Live::of(name.clone(), cx);
    let mut pod = engine.spec.template.clone().unwrap_or_default();
    let named = given(&pod.service_account_name);
    let account = if sidecar::is_in(&engine.spec.template) && !engine.is_prefill {
        let account = Account::named_or_own(named, name.clone(), Some(&part), None, cx)?;
        if sidecar::needs_role(cx) {
            children.extend(account.grant(rbac::sidecar_rules(), "-kserve", Some(&part), cx));
        }
        pod.service_account_name = Some(account.name.clone());
        account
    } else {
        Account::existing(named, cx)?
    };
    let annotations = starting_with(&cx.service.metadata.annotations, &PASSED_ANNOTATIONS);
    let wanted = Wanted {
        labels: engine.labels(&part, Some(engine.role(cx)), cx),
        pod_annotations: merged([
            annotations.clone(),
            pod_annotations(&engine.spec.annotations),
        ]),
        annotations,
        pod: engine.pod(&pod, live.pod(), &account, cx)?,
        replicas: engine.spec.replicas,
        strategy: engine.spec.rollout_strategy.clone().and_then(strategy),
    };
    children.extend(account.child);
    children.push(live.replaced_by(wanted, cx));
    let Observed { ready, latest, .. } = live.health(&part, cx);
    let verdict = Outcome::verdict(engine.condition(), readiness(ready)).with_rollout(latest);
    Ok(Outcome::children(engine.condition(), children).and(verdict))
}

/// An LLM's conditions are true or false, and never unknown.
fn readiness(ready: Verdict) -> Verdict {
    match ready {
        ready if ready.is_true() => Verdict::plain(Truth::True),
        waiting if waiting.reason == Reason::Starting => {
            Verdict::no(Reason::Progressing, waiting.message)
        }
        failed => Verdict {
            truth: Truth::False,
            ..failed
        },
    }
}

fn strategy(
    Rollout {
        max_unavailable,
        max_surge,
    }: Rollout,
) -> Option<DeploymentStrategy> {
    (max_unavailable.is_some() || max_surge.is_some()).then(|| DeploymentStrategy {
        type_: Some("RollingUpdate".to_owned()),
        rolling_update: Some(RollingUpdateDeployment {
            max_surge,
            max_unavailable,
        }),
    })
}

/// The labels of each running pod of the part that `labels` name.
fn labels_of_pods(labels: &StringMap, cx: &Context) -> Vec<StringMap> {
    let all = cx.live.running_pods().filter_map(|pod| pod.metadata.labels);
    all.filter(|found| found.get(keys::PART_LABEL) == labels.get(keys::PART_LABEL))
        .collect()
}

#[derive(Default)]
pub(in crate::llm) struct Wanted {
    /// For the Deployment and its pods.
    pub labels: StringMap,
    pub annotations: StringMap,
    pub pod_annotations: StringMap,
    pub pod: Extended<PodSpec>,
    /// With none, the count is left to whoever scales it.
    pub replicas: Option<i32>,
    pub strategy: Option<DeploymentStrategy>,
}

/// A Deployment of the service, which may not exist yet.
pub(in crate::llm) struct Live {
    pub name: String,
    pub object: Option<live::Workload>,
    pod: Option<PodSpec>,
}

impl Live {
    pub fn of(name: String, cx: &Context) -> Live {
        let object: Option<live::Workload> = cx.live.child(Kind::Deployment, &name);
        let pod = object.as_ref().and_then(|live| live.spec.template.pod());
        Live { name, object, pod }
    }

    pub fn pod(&self) -> Option<&PodSpec> {
        self.pod.as_ref()
    }

    /// A live selector is kept, but for the labels that the pods no longer have. The operator then
    /// deletes the Deployment and leaves its pods, so the one that is made next selects those too,
    /// and rolls them out.
    pub fn replaced_by(&self, mut wanted: Wanted, cx: &Context) -> Child {
        let mut selector = self
            .object
            .as_ref()
            .and_then(|live| live.spec.selector.clone())
            .unwrap_or_default();
        let terms = selector.match_labels.get_or_insert_with(|| {
            let mut identity = wanted.labels.clone();
            // Pods that are labelled with another service's name differ from that service's pods
            // only in their other labels, so all labels are kept.
            let is_guest = identity
                .get(keys::NAME_LABEL)
                .is_some_and(|name| name != cx.service.name());
            identity.retain(|key, _| is_guest || IDENTITY.contains(&key.as_str()));
            let (left, count) = (labels_of_pods(&wanted.labels, cx), identity.len());
            identity.retain(|key, value| left.iter().all(|labels| labels.get(key) == Some(value)));
            wanted.replicas = wanted
                .replicas
                .or((identity.len() < count).then_some(left.len() as i32));
            identity
        });
        terms.retain(|key, value| wanted.labels.get(key) == Some(value));
        let labels = wanted.labels;
        let metadata = ObjectMeta {
            name: None,
            namespace: None,
            ..cx.metadata("", labels.clone(), wanted.pod_annotations)
        };
        let template = PodTemplate::new(Some(&metadata), &wanted.pod.map(with_pull_policies));
        let spec = DeploymentSpec {
            replicas: wanted.replicas,
            selector,
            strategy: wanted.strategy,
            template,
        };
        Child::new(cx.metadata(&self.name, labels, wanted.annotations), spec)
    }

    fn health(&self, part: &str, cx: &Context) -> Observed {
        let pods = pods::with_label(&cx.live, keys::PART_LABEL, part);
        deployment::observe(&cx.live, &self.name, pods)
    }

    pub fn verdict(&self, part: &str, cx: &Context) -> Verdict {
        readiness(self.health(part, cx).ready)
    }

    pub fn observed(&self, cx: &Context) -> ObservedWorkload {
        super::observed(
            Kind::Deployment,
            self.name.clone(),
            Some(deployment::available(&cx.live, &self.name)),
        )
    }
}
